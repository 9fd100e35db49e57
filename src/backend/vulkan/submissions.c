/* A queue's ring of submissions. Each is opened, filled, submitted, and at last retired. */
#include "backend/vulkan/device.h"
#include "base/os/clock.h"

/* In seconds. Some drivers notice that a device is lost only when a wait returns. */
static const double LONGEST_SLEEP = 0.5;

/* How long before and after a wait is expected to end the host stays awake. */
static const double VIGIL = 5e-4;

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
        const uint64_t most = UINT64_MAX >> (64 - q->timestamp_bits);
        const uint64_t ticks = (stamps[1] - stamps[0]) & most;
        const double tick = 1e-9 * d->traits.properties.limits.timestampPeriod;
        q->ring[slot].seconds = ticks > most / 2 ? 0 : (double)ticks * tick; /* It went back. */
        return VK_SUCCESS;
    }
    return VK_ERROR_DEVICE_LOST;
}

static VkResult wait_for(cria_gpu_device *d, const cria_vulkan_queue *q, uint64_t count,
                         double seconds)
{
    const VkSemaphoreWaitInfo info = {VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, .semaphoreCount = 1,
                                      .pSemaphores = &q->timeline, .pValues = &count};
    return d->vk.WaitSemaphores(d->device, &info, (uint64_t)(1e9 * seconds));
}

/* The GPU idles while a sleeping core is woken. A decoding step takes as long as the one before, so
 * the host polls around that time. A software device needs the core itself. */
static VkResult wait_until_done(cria_gpu_device *d, cria_vulkan_queue *q, uint64_t count)
{
    VkResult result = wait_for(d, q, count, 0);
    if (result != VK_TIMEOUT) return result;
    const double began = cria_clock(), expected = began + q->waited;
    while (result == VK_TIMEOUT) {
        const double left = expected - cria_clock();
        const bool is_past = left < -VIGIL || d->info.kind == CRIA_DEVICE_SOFTWARE;
        const double sleep = is_past ? LONGEST_SLEEP : CRIA_MAX(left - VIGIL, 0);
        result = wait_for(d, q, count, CRIA_MIN(sleep, LONGEST_SLEEP));
    }
    q->waited = cria_clock() - began;
    return result;
}

/* It reads the timestamps too, so that no result of a dropped submission is ever used. */
int cria_vulkan_await(cria_gpu_device *d, cria_vulkan_point point)
{
    cria_vulkan_queue *q = queue_of(d, point);
    const uint64_t count = point / CRIA_VULKAN_QUEUES;
    int result = wait_until_done(d, q, count);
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

/* Commands that were dropped leave a hole, so nothing may follow them. */
static int note(cria_vulkan_queue *q, int result)
{
    if (!result) return VK_SUCCESS;
    q->open = (cria_vulkan_recording){0};
    return q->failure = result;
}

static int record_once(cria_gpu_device *d, cria_vulkan_queue *q, VkCommandBuffer *commands)
{
    const int result =
        cria_vulkan_record(d, commands, q, VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT);
    q->open.commands = *commands;
    return note(q, result);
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
    if (q->open.commands || q->failure) return q->failure;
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
    CRIA_GPU_TRY(note(q, d->vk.EndCommandBuffer(q->open.commands)));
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
    if (!commands) return q->failure;
    cria_vulkan_barrier(d, commands, q->stages, VK_PIPELINE_STAGE_HOST_BIT);
    stamp(d, q, 2 * slot + 1);
    q->ring[slot].bill = q->open.bill;
    q->ring[slot].filling = q->open.filling;
    q->open = (cria_vulkan_recording){0};
    CRIA_GPU_TRY(note(q, d->vk.EndCommandBuffer(commands)));
    CRIA_GPU_TRY(note(q, submit(d, q, &q->ring[slot])));
    q->submitted++;
    q->replay = NULL;
    q->follows = 0;
    return VK_SUCCESS;
}

int cria_vulkan_drain(cria_gpu_device *d, cria_vulkan_queue *q)
{
    const int ended = cria_vulkan_end(d, q), retired = cria_vulkan_retire(d, q, q->submitted);
    return note(q, ended ? ended : retired);
}
