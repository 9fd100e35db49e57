/* Chooses a device's queues, and makes and destroys what belongs to them. */
#include "backend/vulkan/device.h"

enum { MOST_FAMILIES = 32 };

typedef struct families {
    VkQueueFamilyProperties list[MOST_FAMILIES];
    uint32_t count, taken[MOST_FAMILIES];
} families;

/* Returns `count` if there is none. */
static uint32_t find_family(const families *f, VkQueueFlags with, VkQueueFlags without)
{
    uint32_t i = 0;
    while (i < f->count &&
           ((f->list[i].queueFlags & (with | without)) != with || !f->list[i].timestampValidBits))
        i++;
    return i;
}

/* The family's next queue, or else its last again. */
static void take(families *f, uint32_t family, cria_vulkan_queue *q)
{
    const VkQueueFamilyProperties *p = &f->list[family];
    f->taken[family] += f->taken[family] < p->queueCount;
    q->family = family;
    q->index = f->taken[family] - 1;
    q->timestamp_bits = p->timestampValidBits;
    q->stages = VK_PIPELINE_STAGE_TRANSFER_BIT |
                (p->queueFlags & VK_QUEUE_COMPUTE_BIT ? VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT : 0);
}

/* A queue without graphics leaves the desktop free to draw, and one that only copies has an engine
 * of its own. Those of video engines copy too, but slowly. */
uint32_t cria_vulkan_choose_queues(cria_gpu_device *d, VkPhysicalDevice physical,
                                   VkDeviceQueueCreateInfo *out)
{
    static const float priorities[CRIA_VULKAN_QUEUES] = {1, 1, 1};
    const VkQueueFlags copying =
        VK_QUEUE_TRANSFER_BIT | VK_QUEUE_SPARSE_BINDING_BIT | VK_QUEUE_PROTECTED_BIT;
    families f = {.count = MOST_FAMILIES};
    d->vk.GetPhysicalDeviceQueueFamilyProperties(physical, &f.count, f.list);
    uint32_t work = find_family(&f, VK_QUEUE_COMPUTE_BIT, VK_QUEUE_GRAPHICS_BIT);
    if (work == f.count) work = find_family(&f, VK_QUEUE_COMPUTE_BIT, 0);
    if (work == f.count) return 0;
    uint32_t copies = find_family(&f, VK_QUEUE_TRANSFER_BIT, ~copying);
    if (copies == f.count) copies = work;

    take(&f, work, &d->stream.queues[CRIA_QUEUE_WORK]);
    take(&f, copies, &d->stream.queues[CRIA_QUEUE_UPLOADS]);
    take(&f, f.taken[work] < f.list[work].queueCount ? work : copies,
         &d->stream.queues[CRIA_QUEUE_READS]);
    uint32_t count = 0;
    for (uint32_t i = 0; i < f.count; i++)
        if (f.taken[i])
            out[count++] = (VkDeviceQueueCreateInfo){
                VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueFamilyIndex = i,
                .queueCount = f.taken[i], .pQueuePriorities = priorities};
    return count;
}

static int open_queue(cria_gpu_device *d, cria_vulkan_queue *q)
{
    const VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                          .queueFamilyIndex = q->family};
    const VkSemaphoreTypeCreateInfo type = {VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
                                            .semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE};
    const VkSemaphoreCreateInfo timeline = {VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &type};
    const VkQueryPoolCreateInfo timestamps = {VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                              .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                              .queryCount = 2 * CRIA_VULKAN_RING};
    q->copies = cria_copy_speed();
    d->vk.GetDeviceQueue(d->device, q->family, q->index, &q->queue);
    CRIA_GPU_TRY(d->vk.CreateCommandPool(d->device, &pool, NULL, &q->pool));
    CRIA_GPU_TRY(d->vk.CreateSemaphore(d->device, &timeline, NULL, &q->timeline));
    return d->vk.CreateQueryPool(d->device, &timestamps, NULL, &q->timestamps);
}

int cria_vulkan_open_stream(cria_gpu_device *d)
{
    cria_vulkan_stream *s = &d->stream;
    for (int i = 0; i < CRIA_VULKAN_QUEUES; i++) CRIA_GPU_TRY(open_queue(d, &s->queues[i]));
    CRIA_GPU_TRY(cria_vulkan_allocate_arguments(
        d, CRIA_VULKAN_RING * CRIA_VULKAN_ARGUMENTS + CRIA_VULKAN_REPLAY_ARGUMENTS, &s->arguments));
    return cria_vulkan_allocate_staging(d, (size_t)(CRIA_VULKAN_BOUNCES + 1) * CRIA_VULKAN_BOUNCE,
                                        &s->bounces);
}

void cria_vulkan_close_stream(cria_gpu_device *d)
{
    cria_vulkan_stream *s = &d->stream;
    d->vk.DeviceWaitIdle(d->device);
    for (cria_vulkan_queue *q = s->queues; q < s->queues + CRIA_VULKAN_QUEUES; q++) {
        d->vk.DestroyCommandPool(d->device, q->pool, NULL);
        d->vk.DestroySemaphore(d->device, q->timeline, NULL);
        d->vk.DestroyQueryPool(d->device, q->timestamps, NULL);
    }
    for (cria_mark mark; (mark = s->marks); cria_free(mark)) s->marks = mark->next;
}
