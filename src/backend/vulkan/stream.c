/* Records commands and submits them. Nothing reaches the device until the caller finishes, the
 * staging memory fills, or the work grows long, so a decoding step is one submission. */
#include <string.h>

#include "backend/vulkan/gpu.h"

/* Multiply-adds in a submission. An integrated GPU should do them in a fraction of the two seconds
 * after which the strictest drivers reset it. */
#define LONGEST_SUBMISSION ((uint64_t)1 << 37)

#define STAGES (VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT)
#define WRITES (VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT)
#define READS (VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT)

static void wait_for(cria_gpu *gpu, int i)
{
    if (!gpu->running[i] || !cria_gpu_works(gpu)) return;
    gpu->running[i] = false;
    if (cria_gpu_check(
            gpu, gpu->vk.WaitForFences(gpu->device, 1, &gpu->fences[i], true, UINT64_MAX), "run"))
        cria_gpu_check(gpu, gpu->vk.ResetFences(gpu->device, 1, &gpu->fences[i]), "run");
}

static void add_barrier(cria_gpu *gpu, VkPipelineStageFlags stages, VkAccessFlags access)
{
    const VkMemoryBarrier barrier = {VK_STRUCTURE_TYPE_MEMORY_BARRIER, NULL, WRITES, access};
    gpu->vk.CmdPipelineBarrier(gpu->commands[gpu->current], STAGES, stages, 0, 1, &barrier, 0, NULL,
                               0, NULL);
}

/* The buffer for the next command, or NULL after a failure. */
static VkCommandBuffer begin(cria_gpu *gpu)
{
    VkCommandBuffer commands = gpu->commands[gpu->current];
    const VkCommandBufferBeginInfo info = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                           .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
    wait_for(gpu, gpu->current);
    if (cria_gpu_works(gpu) && !gpu->recording)
        gpu->recording = cria_gpu_check(gpu, gpu->vk.BeginCommandBuffer(commands, &info), "run");
    if (!cria_gpu_works(gpu)) return NULL;
    if (gpu->barrier_due) add_barrier(gpu, STAGES, READS | WRITES);
    gpu->barriers += gpu->barrier_due;
    gpu->barrier_due = false;
    return commands;
}

static void submit(cria_gpu *gpu)
{
    const int i = gpu->current;
    const VkSubmitInfo info = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1,
                               .pCommandBuffers = &gpu->commands[i]};
    gpu->work = 0;
    if (!gpu->recording || !cria_gpu_works(gpu)) return;
    add_barrier(gpu, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    gpu->running[i] =
        cria_gpu_check(gpu, gpu->vk.EndCommandBuffer(gpu->commands[i]), "run") &&
        cria_gpu_check(gpu, gpu->vk.QueueSubmit(gpu->queue, 1, &info, gpu->fences[i]), "run");
    gpu->recording = false;
    gpu->current = !i;
}

void cria_gpu_barrier(cria_gpu *gpu)
{
    gpu->barrier_due = true;
}

void cria_gpu_dispatch(cria_gpu *gpu, cria_kernel kernel, const void *arguments, size_t size,
                       cria_grid grid)
{
    const uint32_t *most = gpu->properties.limits.maxComputeWorkGroupCount;
    if (grid.x > most[0] || grid.y > most[1] || grid.z > most[2])
        cria_gpu_fail(gpu, CRIA_BAD_INPUT, "a batch is too large for %s; lower -ub",
                      gpu->info.name);
    VkCommandBuffer commands = begin(gpu);
    if (!commands) return;
    gpu->vk.CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, kernel);
    gpu->vk.CmdPushConstants(commands, gpu->layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, (uint32_t)size,
                             arguments);
    gpu->vk.CmdDispatch(commands, (uint32_t)grid.x, (uint32_t)grid.y, (uint32_t)grid.z);
}

void cria_gpu_copy(cria_gpu *gpu, cria_address to, cria_address from, uint64_t size)
{
    VkCommandBuffer commands = begin(gpu);
    if (!commands) return;
    const cria_allocation *source = cria_gpu_locate(gpu, from), *target = cria_gpu_locate(gpu, to);
    const VkBufferCopy region = {from - source->address, to - target->address, size};
    gpu->vk.CmdCopyBuffer(commands, source->buffer, target->buffer, 1, &region);
}

void cria_gpu_clear(cria_gpu *gpu, cria_address address, uint64_t size)
{
    VkCommandBuffer commands = begin(gpu);
    if (!commands) return;
    const cria_allocation *a = cria_gpu_locate(gpu, address);
    gpu->vk.CmdFillBuffer(commands, a->buffer, address - a->address, size, 0);
}

void cria_gpu_count_work(cria_gpu *gpu, uint64_t multiplies)
{
    gpu->work += multiplies;
    if (gpu->work >= LONGEST_SUBMISSION) submit(gpu);
}

void cria_gpu_finish(cria_gpu *gpu)
{
    submit(gpu);
    for (int i = 0; i < 2; i++) wait_for(gpu, i);
    for (int i = 0; i < gpu->n_downloads && cria_gpu_works(gpu); i++)
        memcpy(gpu->downloads[i].to, gpu->downloads[i].from, gpu->downloads[i].size);
    gpu->n_downloads = 0;
    gpu->staged = 0;
    gpu->barrier_due = true;
}

cria_staged cria_gpu_stage(cria_gpu *gpu, size_t size)
{
    if (size > CRIA_STAGING_SIZE)
        cria_gpu_fail(gpu, CRIA_BAD_MODEL,
                      "the model's rows are too wide for Vulkan; use -dev none");
    if (size > CRIA_STAGING_SIZE - gpu->staged || gpu->n_downloads == CRIA_GPU_DOWNLOADS)
        cria_gpu_finish(gpu);
    if (!cria_gpu_works(gpu)) return (cria_staged){0};
    const size_t at = gpu->staged;
    gpu->staged += CRIA_ROUND_UP(size, 256);
    return (cria_staged){(char *)gpu->staging.data + at, gpu->staging.address + at};
}

void cria_gpu_collect(cria_gpu *gpu, void *to, cria_staged from, size_t size)
{
    if (from.data) gpu->downloads[gpu->n_downloads++] = (struct cria_download){to, from.data, size};
}

void cria_gpu_upload(cria_gpu *gpu, cria_address to, const void *from, size_t size)
{
    for (size_t at = 0; at < size; at += CRIA_STAGING_SIZE) {
        const size_t piece = CRIA_MIN(size - at, CRIA_STAGING_SIZE);
        const cria_staged staged = cria_gpu_stage(gpu, piece);
        if (!staged.data) return;
        memcpy(staged.data, (const char *)from + at, piece);
        cria_gpu_copy(gpu, to + at, staged.address, piece);
    }
}

void cria_gpu_download(cria_gpu *gpu, void *to, cria_address from, size_t size)
{
    for (size_t at = 0; at < size; at += CRIA_STAGING_SIZE) {
        const size_t piece = CRIA_MIN(size - at, CRIA_STAGING_SIZE);
        const cria_staged staged = cria_gpu_stage(gpu, piece);
        cria_gpu_copy(gpu, staged.address, from + at, piece);
        cria_gpu_collect(gpu, (char *)to + at, staged, piece);
    }
}
