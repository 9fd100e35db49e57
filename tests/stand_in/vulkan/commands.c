/* Command buffers, which are lists here, and running them. */
#include <unistd.h>

#include "shim.h"

enum { COPIED_BYTES = 16 }; /* In a nanosecond of the device's clock. */

typedef struct place {
    buffer *buffer;
    VkDeviceSize offset;
} place;

typedef struct command {
    enum { LAUNCH, COPY, FILL, UPDATE, ORDER, STAMP, FORGET, EXECUTE } kind;
    launch launch;
    place to, from;
    VkDeviceSize size;
    uint32_t values[4];
    void *data;
} command;

typedef struct VkCommandBuffer_T {
    LIST(command) commands;
    launch bound;
    int family, serial, held, runs;
    VkCommandBufferUsageFlags usage;
} recording;

struct VkCommandPool_T {
    int family;
    LIST(recording *) recordings;
};

CALL(VkResult, CreateCommandPool)
(VkDevice handle, const VkCommandPoolCreateInfo *info, const VkAllocationCallbacks *callbacks,
 VkCommandPool *out)
{
    *out = NEW(struct VkCommandPool_T, (int)info->queueFamilyIndex);
    return VK_SUCCESS;
}

CALL(VkResult, AllocateCommandBuffers)
(VkDevice handle, const VkCommandBufferAllocateInfo *info, VkCommandBuffer *out)
{
    for (uint32_t i = 0; i < info->commandBufferCount; i++)
        out[i] = APPEND(info->commandPool->recordings,
                        NEW(recording, .family = info->commandPool->family));
    return VK_SUCCESS;
}

CALL(VkResult, ResetCommandBuffer)(VkCommandBuffer r, VkCommandBufferResetFlags flags)
{
    LOCKED;
    if (r->held) complain("a command buffer is reset before it has run");
    EACH (c, r->commands)
        if (c->kind == UPDATE) free(c->data);
    free(r->commands.at);
    *r = (recording){.family = r->family, .held = r->held};
    return VK_SUCCESS;
}

CALL(void, FreeCommandBuffers)
(VkDevice handle, VkCommandPool pool, uint32_t count, const VkCommandBuffer *list)
{
    for (uint32_t i = 0; i < count; i++)
        if (list[i]) shim_vkResetCommandBuffer(list[i], 0);
}

CALL(VkResult, ResetCommandPool)(VkDevice handle, VkCommandPool pool, VkCommandPoolResetFlags flags)
{
    shim_vkFreeCommandBuffers(handle, pool, (uint32_t)pool->recordings.count, pool->recordings.at);
    return VK_SUCCESS;
}

CALL(void, DestroyCommandPool)
(VkDevice handle, VkCommandPool pool, const VkAllocationCallbacks *callbacks)
{
    if (pool) shim_vkResetCommandPool(handle, pool, 0);
}

CALL(VkResult, BeginCommandBuffer)(VkCommandBuffer r, const VkCommandBufferBeginInfo *info)
{
    shim_vkResetCommandBuffer(r, 0);
    r->usage = info->flags;
    return VK_SUCCESS;
}

CALL(VkResult, EndCommandBuffer)(VkCommandBuffer r)
{
    static _Atomic int serial;
    r->serial = ++serial;
    return VK_SUCCESS;
}

CALL(void, CmdBindPipeline)(VkCommandBuffer r, VkPipelineBindPoint point, VkPipeline p)
{
    r->bound.pipeline = p;
}

CALL(void, CmdPushConstants)
(VkCommandBuffer r, VkPipelineLayout layout, VkShaderStageFlags stages, uint32_t offset,
 uint32_t size, const void *values)
{
    r->bound.layout = layout;
    r->bound.pushed_size = offset + size;
    memcpy(r->bound.pushed + offset, values, size);
}

CALL(void, CmdDispatch)(VkCommandBuffer r, uint32_t x, uint32_t y, uint32_t z)
{
    memcpy(r->bound.grid, (uint32_t[]){x, y, z}, sizeof r->bound.grid);
    APPEND(r->commands, (command){LAUNCH, r->bound});
}

CALL(void, CmdCopyBuffer)
(VkCommandBuffer r, VkBuffer from, VkBuffer to, uint32_t count, const VkBufferCopy *regions)
{
    for (const VkBufferCopy *g = regions; g < regions + count; g++)
        APPEND(r->commands,
               (command){COPY, .to = {to, g->dstOffset}, {from, g->srcOffset}, g->size});
}

CALL(void, CmdFillBuffer)
(VkCommandBuffer r, VkBuffer to, VkDeviceSize offset, VkDeviceSize size, uint32_t word)
{
    if (size == VK_WHOLE_SIZE) size = (to->size - offset) / 4 * 4;
    APPEND(r->commands, (command){FILL, .to = {to, offset}, .size = size, {word}});
}

CALL(void, CmdUpdateBuffer)
(VkCommandBuffer r, VkBuffer to, VkDeviceSize offset, VkDeviceSize size, const void *data)
{
    APPEND(r->commands,
           (command){UPDATE, .to = {to, offset}, .size = size, .data = duplicate(data, size)});
}

CALL(void, CmdPipelineBarrier)
(VkCommandBuffer r, VkPipelineStageFlags from, VkPipelineStageFlags to, VkDependencyFlags flags,
 uint32_t count, const VkMemoryBarrier *memory, uint32_t n_buffers,
 const VkBufferMemoryBarrier *buffers, uint32_t n_images, const VkImageMemoryBarrier *images)
{
    if (count > 1 || n_buffers || n_images) complain("it knows only barriers for all memory");
    if (r->family == FAMILIES - 1 && (from | to) & VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT)
        complain("a barrier names shaders on a queue that only copies");
    APPEND(r->commands, (command){ORDER, .values = {from, count ? memory->srcAccessMask : 0, to,
                                                    count ? memory->dstAccessMask : 0}});
}

CALL(void, CmdExecuteCommands)(VkCommandBuffer r, uint32_t count, const VkCommandBuffer *list)
{
    for (uint32_t i = 0; i < count; i++) APPEND(r->commands, (command){EXECUTE, .data = list[i]});
}

CALL(void, CmdWriteTimestamp)
(VkCommandBuffer r, VkPipelineStageFlagBits stage, VkQueryPool pool, uint32_t query)
{
    APPEND(r->commands, (command){STAMP, .data = pool->times + query});
}

CALL(void, CmdResetQueryPool)(VkCommandBuffer r, VkQueryPool pool, uint32_t first, uint32_t count)
{
    if (r->family == FAMILIES - 1) complain("queries are reset on a queue that only copies");
    APPEND(r->commands, (command){FORGET, .size = 8 * count, .data = pool->times + first});
}

void hold(VkCommandBuffer r, int change)
{
    const bool once = r->usage & VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT,
               together = r->usage & VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT;
    if (change > 0 && (!r->serial || (r->runs++ && once) || (r->held && !together)))
        complain("a command buffer is submitted that is unfinished, spent, or yet to run");
    r->held += change;
    EACH (c, r->commands)
        if (c->kind == EXECUTE) hold(c->data, change);
}

static char *reach(const queue *q, place p, VkDeviceSize size, const char *how)
{
    if (!size || p.offset + size > p.buffer->size) {
        complain("a transfer is empty, or outside its buffer");
        abort();
    }
    note_use(p.buffer, q);
    trace(q->device, "%s %lu %lu", how, p.buffer->address + p.offset, size);
    return (char *)(uintptr_t)(p.buffer->address + p.offset);
}

static void transfer(const queue *q, const command *c)
{
    trace(q->device, "%s %lu", c->kind == FILL ? "fill" : "copy", c->size);
    char *to = reach(q, c->to, c->size, "write");
    const char *from = c->kind == COPY ? reach(q, c->from, c->size, "read") : c->data;
    if (c->kind != COPY && (c->to.offset | c->size) % 4) complain("a fill is not of whole words");
    if (from && from < to + c->size && to < from + c->size) complain("a copy overlaps itself");
    q->device->clock += (double)c->size / COPIED_BYTES;
    if (control("LISTINGS")) return;
    if (from) memmove(to, from, c->size);
    else
        for (size_t at = 0; at < c->size; at += 4) memcpy(to + at, c->values, 4);
}

static bool loses_device(void)
{
    static int count;
    return ++count == number("LOSE_AT") ||
           (control("LOSE_WITH") && access(control("LOSE_WITH"), F_OK) == 0);
}

static void run(const queue *q, const command *c)
{
    device *d = q->device;
    switch (c->kind) {
    case LAUNCH:
        if (q->family == FAMILIES - 1) complain("a dispatch is on a queue that only copies");
        if (!(d->lost = loses_device())) run_launch(q, &c->launch);
        break;
    case ORDER:
        trace(d, "barrier %u %u %u %u", c->values[0], c->values[1], c->values[2], c->values[3]);
        break;
    case STAMP:
        if (*(uint64_t *)c->data) complain("a timestamp is written again without a reset");
        *(uint64_t *)c->data = (uint64_t)++d->clock;
        break;
    case FORGET: memset(c->data, 0, c->size); break;
    case EXECUTE: run_commands(q, c->data); break;
    default: transfer(q, c);
    }
}

void run_commands(const queue *q, VkCommandBuffer r)
{
    if (r->family != q->family) complain("a command buffer is for another family of queues");
    trace(q->device, "recording %d", r->serial);
    EACH (c, r->commands)
        if (!q->device->lost) run(q, c);
}
