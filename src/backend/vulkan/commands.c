/* Records copies, launches and replays. Each goes into the open submission if that will not take
 * too long with it, and otherwise into the next. One that is too long by itself is cut up. */
#include <string.h>

#include "backend/vulkan/device.h"

enum {
    ARGUMENT_ALIGNMENT = 64,
    LONGEST_COPY = 64 << 20,
    FULL_GRID = 8, /* Groups for each multiprocessor. A smaller slice leaves them partly idle. */
};

/* A replay may come to take this many times the aim, so that one near it is not made anew. */
static const double LENIENCE = 1.5;

/* For the sake of a full grid a slice may take this many seconds, but no more. */
static const double LONGEST_SLICE = 0.4;

static VkAccessFlags accesses(VkPipelineStageFlags stages, bool reads)
{
    const VkAccessFlags shader =
                            VK_ACCESS_SHADER_WRITE_BIT | (reads ? VK_ACCESS_SHADER_READ_BIT : 0),
                        copy = VK_ACCESS_TRANSFER_WRITE_BIT |
                               (reads ? VK_ACCESS_TRANSFER_READ_BIT : 0);
    return (stages & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT ? shader : 0) |
           (stages & VK_PIPELINE_STAGE_TRANSFER_BIT ? copy : 0) |
           (stages & VK_PIPELINE_STAGE_HOST_BIT ? VK_ACCESS_HOST_READ_BIT : 0);
}

void cria_vulkan_barrier(const cria_gpu_device *d, VkCommandBuffer commands,
                         VkPipelineStageFlags from, VkPipelineStageFlags to)
{
    const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, accesses(from, false),
                                     accesses(to, true)};
    d->vk.CmdPipelineBarrier(commands, from, to, 0, 1, &barrier, 0, NULL, 0, NULL);
}

static cria_vulkan_queue *work_queue(cria_gpu_device *d)
{
    return &d->stream.queues[CRIA_QUEUE_WORK];
}

/* Opens a submission that has room for these, or else is empty. */
static int make_room(cria_gpu_device *d, cria_vulkan_queue *q, const cria_speed *speed, double load,
                     size_t arguments)
{
    const cria_vulkan_recording *r = &q->open;
    if (r->bill.count && (load > cria_bill_room(&r->bill, speed) || arguments > r->room))
        CRIA_GPU_TRY(cria_vulkan_end(d, q));
    return cria_vulkan_begin(d, q);
}

/* Without `from`, it clears. */
static int copy_piece(cria_gpu_device *d, cria_vulkan_queue *q, cria_address to, cria_address from,
                      uint64_t size)
{
    CRIA_GPU_TRY(make_room(d, q, &q->copies, cria_load(0, size, 0), 0));
    cria_bill_add(&q->open.bill, &q->copies, cria_load(0, size, 0));
    VkCommandBuffer commands = q->open.commands;
    const cria_vulkan_place target = cria_vulkan_locate(d, to);
    cria_vulkan_barrier(d, commands, q->stages, VK_PIPELINE_STAGE_TRANSFER_BIT);
    if (from) {
        const cria_vulkan_place source = cria_vulkan_locate(d, from);
        const VkBufferCopy region = {source.offset, target.offset, size};
        d->vk.CmdCopyBuffer(commands, source.buffer, target.buffer, 1, &region);
    } else {
        d->vk.CmdFillBuffer(commands, target.buffer, target.offset, size, 0);
    }
    return VK_SUCCESS;
}

int cria_vulkan_copy_on(cria_gpu_device *d, cria_vulkan_queue *q, cria_address to,
                        cria_address from, uint64_t size)
{
    for (uint64_t at = 0; at < size; at += LONGEST_COPY)
        CRIA_GPU_TRY(
            copy_piece(d, q, to + at, from ? from + at : 0, CRIA_MIN(size - at, LONGEST_COPY)));
    return VK_SUCCESS;
}

int cria_vulkan_copy(cria_gpu_device *d, cria_address to, cria_address from, uint64_t size)
{
    return cria_vulkan_copy_on(d, work_queue(d), to, from, size);
}

int cria_vulkan_clear(cria_gpu_device *d, cria_address address, uint64_t size)
{
    return cria_vulkan_copy_on(d, work_queue(d), address, 0, size);
}

static uint64_t count_groups(const cria_launch *launch)
{
    return (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
}

static double load_of(const cria_launch *launch)
{
    return cria_load(launch->multiplies, launch->bytes, count_groups(launch));
}

static size_t room_for(const cria_launch *launch)
{
    return CRIA_ROUND_UP(launch->size, ARGUMENT_ALIGNMENT);
}

/* The largest box of at most `left` groups that starts at group `at` and has no gap, if they are
 * counted along x first. Returns how many it has. */
static uint64_t find_box(const cria_gpu_device *d, const cria_launch *launch, uint64_t at,
                         uint64_t left, uint32_t first[3], uint32_t size[3])
{
    const uint32_t *most = d->traits.properties.limits.maxComputeWorkGroupCount;
    bool is_whole = true; /* Along the axes so far. */
    for (int i = 0; i < 3; i++) {
        const uint32_t length = launch->grid[i];
        first[i] = (uint32_t)(at % length);
        size[i] = is_whole ? (uint32_t)CRIA_MIN(left, CRIA_MIN(length - first[i], most[i])) : 1;
        is_whole &= size[i] == length;
        at /= length;
        left /= length;
    }
    return (uint64_t)size[0] * size[1] * size[2];
}

/* Groups `at` to `end` of a launch. Only the first of a run can follow a copy. */
static void record_groups(const cria_gpu_device *d, cria_vulkan_recording *r,
                          const cria_launch *launch, bool is_first, uint64_t at, uint64_t end)
{
    const VkPipelineStageFlags shaders = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT;
    const size_t room = room_for(launch);
    cria_vulkan_push push = {r->arguments.address};
    memcpy(r->arguments.data, launch->arguments, launch->size);
    r->arguments = (cria_staged){(char *)r->arguments.data + room, r->arguments.address + room};
    r->room -= room;
    if (launch->waits && at == 0)
        cria_vulkan_barrier(d, r->commands,
                            shaders | (is_first ? VK_PIPELINE_STAGE_TRANSFER_BIT : 0), shaders);
    d->vk.CmdBindPipeline(r->commands, VK_PIPELINE_BIND_POINT_COMPUTE, launch->code->pipeline);
    while (at < end) {
        uint32_t size[3];
        at += find_box(d, launch, at, end - at, push.first, size);
        d->vk.CmdPushConstants(r->commands, d->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof push,
                               &push);
        d->vk.CmdDispatch(r->commands, size[0], size[1], size[2]);
    }
}

/* In groups of that load. With fewer than one for each multiprocessor, it would take as long. */
static double smallest_slice(const cria_gpu_device *d, const cria_speed *speed, double each)
{
    const double all = CRIA_MAX(d->info.multiprocessors, 1);
    return CRIA_MAX(CRIA_MIN(FULL_GRID * all, LONGEST_SLICE * speed->per_second / each), all);
}

static int launch_in_slices(cria_gpu_device *d, const cria_launch *launch, bool is_first)
{
    cria_vulkan_queue *q = work_queue(d);
    cria_speed *speed = &launch->code->speed;
    const uint64_t groups = count_groups(launch);
    const double each = load_of(launch) / (double)groups;
    for (uint64_t at = 0, count; at < groups; at += count) {
        const double left = (double)(groups - at);
        CRIA_GPU_TRY(make_room(d, q, speed, left * each, room_for(launch)));
        const double least = smallest_slice(d, speed, each);
        count =
            (uint64_t)CRIA_MIN(left, CRIA_MAX(cria_bill_room(&q->open.bill, speed) / each, least));
        cria_bill_add(&q->open.bill, speed, (double)count * each);
        record_groups(d, &q->open, launch, is_first, at, at + count);
    }
    return VK_SUCCESS;
}

int cria_vulkan_launch(cria_gpu_device *d, cria_gpu_run *run, int first, int end)
{
    for (int i = first; i < end; i++) {
        const cria_launch launch = cria_gpu_launch(run, i);
        CRIA_GPU_TRY(launch_in_slices(d, &launch, i == 0));
    }
    return VK_SUCCESS;
}

/* Gives `r` its memory for arguments. Earlier replays that had it may still be under way. */
static int take_arguments(cria_gpu_device *d, cria_vulkan_recording *r)
{
    cria_vulkan_stream *s = &d->stream;
    if (r->room > CRIA_VULKAN_REPLAY_ARGUMENTS - s->replay_arguments) {
        CRIA_GPU_TRY(cria_vulkan_wait(d));
        s->replay_arguments = 0;
        s->generation++;
    }
    const size_t at = (size_t)CRIA_VULKAN_RING * CRIA_VULKAN_ARGUMENTS + s->replay_arguments;
    r->arguments = (cria_staged){(char *)s->arguments.data + at, s->arguments.address + at};
    s->replay_arguments += r->room;
    return VK_SUCCESS;
}

/* A run that needs several submissions is refused. It takes far longer than its recording. */
bool cria_vulkan_capture(cria_gpu_device *d, int replay, cria_gpu_run *run, int count)
{
    struct cria_vulkan_replay *kept = &d->stream.replays[replay];
    cria_vulkan_recording r = {0};
    for (int i = 0; i < count; i++) {
        const cria_launch launch = cria_gpu_launch(run, i);
        r.room += room_for(&launch);
        if (!cria_bill_add(&r.bill, &launch.code->speed, load_of(&launch))) return false;
    }
    if (cria_bill_seconds(&r.bill) > CRIA_SUBMISSION_SECONDS ||
        r.room > CRIA_VULKAN_REPLAY_ARGUMENTS || take_arguments(d, &r) ||
        cria_vulkan_record(d, &kept->commands, work_queue(d),
                           VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT))
        return false;
    r.commands = kept->commands;
    for (int i = 0; i < count; i++) {
        const cria_launch launch = cria_gpu_launch(run, i);
        record_groups(d, &r, &launch, i == 0, 0, count_groups(&launch));
    }
    *kept = (struct cria_vulkan_replay){r.commands, d->stream.generation, r.bill};
    return d->vk.EndCommandBuffer(r.commands) == VK_SUCCESS;
}

bool cria_vulkan_is_stale(const cria_gpu_device *d, int replay)
{
    const struct cria_vulkan_replay *kept = &d->stream.replays[replay];
    return kept->generation != d->stream.generation ||
           cria_bill_seconds(&kept->bill) > LENIENCE * CRIA_SUBMISSION_SECONDS;
}

int cria_vulkan_replay(cria_gpu_device *d, int replay)
{
    const struct cria_vulkan_replay *kept = &d->stream.replays[replay];
    const cria_bill *bill = &kept->bill;
    cria_vulkan_queue *q = work_queue(d);
    if (q->replay || q->open.bill.count + bill->count > CRIA_BILL_ITEMS ||
        cria_bill_seconds(&q->open.bill) + cria_bill_seconds(bill) >
            LENIENCE * CRIA_SUBMISSION_SECONDS)
        CRIA_GPU_TRY(cria_vulkan_end(d, q));
    CRIA_GPU_TRY(cria_vulkan_begin(d, q));
    for (int i = 0; i < bill->count; i++)
        cria_bill_add(&q->open.bill, bill->items[i].speed, bill->items[i].load);
    return cria_vulkan_insert(d, q, kept->commands);
}

int cria_vulkan_forget(cria_gpu_device *d, int replay)
{
    VkCommandBuffer *commands = &d->stream.replays[replay].commands;
    CRIA_GPU_TRY(cria_vulkan_wait(d));
    d->vk.FreeCommandBuffers(d->device, work_queue(d)->pool, 1, commands);
    *commands = NULL;
    return VK_SUCCESS;
}

int cria_vulkan_submit(cria_gpu_device *d)
{
    return cria_vulkan_end(d, work_queue(d));
}

int cria_vulkan_wait(cria_gpu_device *d)
{
    return cria_vulkan_drain(d, work_queue(d));
}
