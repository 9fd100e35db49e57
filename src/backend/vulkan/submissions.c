/* A queue's ring of submissions. Each is opened, filled, submitted, and at last retired. */
#include "backend/vulkan/device.h"
#include "base/os/clock.h"

/* Nanoseconds. Some drivers notice that a device is lost only when a wait returns. */
enum { ONE_WAIT = 500000000 };

enum { TIMESTAMP_TRIES = 250 }; /* A millisecond apart. */

static cria_vulkan_queue *queue_of(cria_gpu_device *d, cria_vulkan_point point)
{
    return &d->stream.queues[point % CRIA_VULKAN_QUEUES];
}

static cria_vulkan_point point_at(const cria_gpu_device *d, const cria_vulkan_queue *q,
                                  uint64_t count)
{
    return count * CRIA_VULKAN_QUEUES + (uint64_t)(q - d->stream.queues);
}

cria_vulkan_point cria_vulkan_latest(const cria_gpu_device *d, const cria_vulkan_queue *q)
{
    return point_at(d, q, q->submitted);
}

int cria_vulkan_reached(cria_gpu_device *d, cria_vulkan_point point, bool *out)
{
    uint64_t done = 0;
    CRIA_GPU_TRY(d->vk.GetSemaphoreCounterValue(d->device, queue_of(d, point)->timeline, &done));
    *out = done >= point / CRIA_VULKAN_QUEUES;
    return VK_SUCCESS;
}

/* A system that drops a submission may still call it done. Its timestamps then never come. */
static int read_seconds(cria_gpu_device *d, cria_vulkan_queue *q, uint32_t slot)
{
    uint64_t stamps[2];
    for (int i = 0; i < TIMESTAMP_TRIES; i++, cria_sleep(1e-3)) {
        const VkResult result =
            d->vk.GetQueryPoolResults(d->device, q->timestamps, 2 * slot, 2, sizeof stamps, stamps,
                                      sizeof *stamps, VK_QUERY_RESULT_64_BIT);
        if (result == VK_NOT_READY) continue;
        CRIA_GPU_TRY(result);
        const uint64_t ticks = (stamps[1] - stamps[0]) & UINT64_MAX >> (64 - q->timestamp_bits);
        q->ring[slot].seconds = 1e-9 * (double)ticks * d->traits.properties.limits.timestampPeriod;
        return VK_SUCCESS;
    }
    return VK_ERROR_DEVICE_LOST;
}

/* It reads the timestamps too, so that no result of a dropped submission is ever used. */
int cria_vulkan_await(cria_gpu_device *d, cria_vulkan_point point)
{
    cria_vulkan_queue *q = queue_of(d, point);
    const uint64_t count = point / CRIA_VULKAN_QUEUES;
    const VkSemaphoreWaitInfo info = {VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, .semaphoreCount = 1,
                                      .pSemaphores = &q->timeline, .pValues = &count};
    int result = VK_TIMEOUT;
    while (result == VK_TIMEOUT) result = d->vk.WaitSemaphores(d->device, &info, ONE_WAIT);
    cria_mutex_lock(&d->stream.queueing);
    for (; !result && q->timed < count; q->timed += !result)
        result = read_seconds(d, q, q->timed % CRIA_VULKAN_RING);
    cria_mutex_unlock(&d->stream.queueing);
    return result;
}

int cria_vulkan_retire(cria_gpu_device *d, cria_vulkan_queue *q, uint64_t count)
{
    if (q->retired < count) CRIA_GPU_TRY(cria_vulkan_await(d, point_at(d, q, count)));
    while (q->retired < count) {
        const struct cria_submission *s = &q->ring[q->retired++ % CRIA_VULKAN_RING];
        q->busy += CRIA_MAX(s->seconds, s->filling);
        if (d->info.kind != CRIA_DEVICE_SOFTWARE) cria_bill_settle(&s->bill, s->seconds);
        if (q == &d->stream.queues[CRIA_QUEUE_READS]) continue; /* This may be another thread. */
        for (cria_mark mark = d->stream.marks; mark; mark = mark->next)
            if (mark->point == point_at(d, q, q->retired)) mark->busy = q->busy;
    }
    return VK_SUCCESS;
}

int cria_vulkan_record(cria_gpu_device *d, VkCommandBuffer *commands, const cria_vulkan_queue *q,
                       VkCommandBufferUsageFlags usage)
{
    const VkCommandBufferAllocateInfo one = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                             .commandPool = q->pool, .commandBufferCount = 1};
    const VkCommandBufferBeginInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                           .flags = usage};
    if (!*commands) CRIA_GPU_TRY(d->vk.AllocateCommandBuffers(d->device, &one, commands));
    return d->vk.BeginCommandBuffer(*commands, &info);
}

static int record_once(cria_gpu_device *d, cria_vulkan_queue *q, VkCommandBuffer *commands)
{
    CRIA_GPU_TRY(cria_vulkan_record(d, commands, q, VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT));
    q->open.commands = *commands;
    return VK_SUCCESS;
}

/* It is written once all before it is done. */
static void stamp(cria_gpu_device *d, const cria_vulkan_queue *q, uint32_t query)
{
    d->vk.CmdWriteTimestamp(q->open.commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, q->timestamps,
                            query);
}

int cria_vulkan_begin(cria_gpu_device *d, cria_vulkan_queue *q)
{
    const uint32_t slot = q->submitted % CRIA_VULKAN_RING;
    const size_t at = (size_t)slot * CRIA_VULKAN_ARGUMENTS;
    const cria_staged all = d->stream.arguments;
    uint64_t done = 0;
    if (q->open.commands) return VK_SUCCESS;
    CRIA_GPU_TRY(d->vk.GetSemaphoreCounterValue(d->device, q->timeline, &done));
    done = CRIA_MIN(done, q->submitted); /* That of a lost device may be anything. */
    CRIA_GPU_TRY(cria_vulkan_retire(d, q, done + (q->submitted - done == CRIA_VULKAN_RING)));
    d->vk.ResetQueryPool(d->device, q->timestamps, 2 * slot, 2);
    q->open = (cria_vulkan_recording){.arguments = {(char *)all.data + at, all.address + at},
                                      .room = CRIA_VULKAN_ARGUMENTS};
    CRIA_GPU_TRY(record_once(d, q, &q->ring[slot].head));
    stamp(d, q, 2 * slot);
    return VK_SUCCESS;
}

int cria_vulkan_insert(cria_gpu_device *d, cria_vulkan_queue *q, VkCommandBuffer replay)
{
    VkCommandBuffer head = q->open.commands;
    q->open.commands = NULL;
    CRIA_GPU_TRY(d->vk.EndCommandBuffer(head));
    q->replay = replay;
    return record_once(d, q, &q->ring[q->submitted % CRIA_VULKAN_RING].tail);
}

static int submit(cria_gpu_device *d, const cria_vulkan_queue *q, const struct cria_submission *s)
{
    const VkTimelineSemaphoreSubmitInfo values = {
        VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
        .waitSemaphoreValueCount = q->follows != 0,
        .pWaitSemaphoreValues = &(uint64_t){q->follows / CRIA_VULKAN_QUEUES},
        .signalSemaphoreValueCount = 1,
        .pSignalSemaphoreValues = &(uint64_t){q->submitted + 1},
    };
    const VkSubmitInfo info = {
        VK_STRUCTURE_TYPE_SUBMIT_INFO,
        &values,
        .waitSemaphoreCount = q->follows != 0,
        .pWaitSemaphores = &queue_of(d, q->follows)->timeline,
        .pWaitDstStageMask = &(VkPipelineStageFlags){VK_PIPELINE_STAGE_ALL_COMMANDS_BIT},
        .commandBufferCount = q->replay ? 3 : 1,
        .pCommandBuffers = (VkCommandBuffer[]){s->head, q->replay, s->tail},
        .signalSemaphoreCount = 1,
        .pSignalSemaphores = &q->timeline,
    };
    cria_mutex_lock(&d->stream.queueing);
    const VkResult result = d->vk.QueueSubmit(q->queue, 1, &info, VK_NULL_HANDLE);
    cria_mutex_unlock(&d->stream.queueing);
    return result;
}

int cria_vulkan_end(cria_gpu_device *d, cria_vulkan_queue *q)
{
    const uint32_t slot = q->submitted % CRIA_VULKAN_RING;
    VkCommandBuffer commands = q->open.commands;
    if (!commands) return VK_SUCCESS;
    cria_vulkan_barrier(d, commands, q->stages, VK_PIPELINE_STAGE_HOST_BIT);
    stamp(d, q, 2 * slot + 1);
    q->ring[slot].bill = q->open.bill;
    q->ring[slot].filling = q->open.filling;
    q->open = (cria_vulkan_recording){0};
    CRIA_GPU_TRY(d->vk.EndCommandBuffer(commands));
    CRIA_GPU_TRY(submit(d, q, &q->ring[slot]));
    q->submitted++;
    q->replay = NULL;
    q->follows = 0;
    return VK_SUCCESS;
}

int cria_vulkan_drain(cria_gpu_device *d, cria_vulkan_queue *q)
{
    CRIA_GPU_TRY(cria_vulkan_end(d, q));
    return cria_vulkan_retire(d, q, q->submitted);
}
