/* The stream of commands. Nothing reaches the device until the caller finishes, the
 * staging memory fills, or the work grows long, so a decoding step is one submission. */
#include <string.h>

#include "backend/gpu/gpu.h"

/* Multiply-adds in a submission. An integrated GPU should do them in a fraction of the two seconds
 * after which the strictest drivers reset it. */
#define LONGEST_SUBMISSION ((uint64_t)1 << 37)

/* The host gets at most twice this many such submissions ahead, so that a cancelled prompt soon
 * stops. An API without queues holds it back by itself. */
enum { PACE = 8 };

/* Whether the next command may go ahead. Any barrier that is due goes before it. */
static bool begin(cria_gpu *gpu)
{
    if (!cria_gpu_works(gpu) || !gpu->barrier_due) return cria_gpu_works(gpu);
    gpu->work.barriers++;
    gpu->barrier_due = false;
    return cria_gpu_check(gpu, gpu->api->barrier(gpu->device), "run");
}

static bool submit(cria_gpu *gpu)
{
    gpu->unsubmitted = 0;
    return cria_gpu_works(gpu) && cria_gpu_check(gpu, gpu->api->submit(gpu->device), "run");
}

void cria_gpu_barrier(cria_gpu *gpu)
{
    gpu->barrier_due = true;
}

void cria_gpu_dispatch(cria_gpu *gpu, cria_kernel kernel, const void *arguments, size_t size,
                       cria_grid grid)
{
    if (!begin(gpu)) return;
    if (grid.x > gpu->largest.x || grid.y > gpu->largest.y || grid.z > gpu->largest.z)
        cria_gpu_fail(gpu, CRIA_BAD_INPUT, "a batch is too large for %s; lower -ub",
                      gpu->info.name);
    else
        cria_gpu_check(gpu,
                       gpu->api->dispatch(gpu->device, kernel, arguments, size, grid, &gpu->order),
                       "run");
}

void cria_gpu_copy(cria_gpu *gpu, cria_address to, cria_address from, uint64_t size)
{
    if (begin(gpu)) cria_gpu_check(gpu, gpu->api->copy(gpu->device, to, from, size), "run");
}

void cria_gpu_clear(cria_gpu *gpu, cria_address address, uint64_t size)
{
    if (begin(gpu)) cria_gpu_check(gpu, gpu->api->clear(gpu->device, address, size), "run");
}

void cria_gpu_count(cria_gpu *gpu, uint64_t bytes, uint64_t multiplies)
{
    gpu->work.bytes += bytes;
    gpu->work.multiplies += multiplies;
    gpu->unsubmitted += multiplies;
    if (gpu->unsubmitted < LONGEST_SUBMISSION || (gpu->order.recurs && gpu->api->reorders)) return;
    if (!submit(gpu) || !cria_gpu_has_queues(gpu) || ++gpu->long_submissions % PACE) return;
    cria_mark pace = gpu->paces[gpu->long_submissions / PACE % 2];
    cria_gpu_await(gpu, pace);
    cria_gpu_mark(gpu, CRIA_QUEUE_WORK, pace);
}

void cria_gpu_finish(cria_gpu *gpu)
{
    if (submit(gpu)) cria_gpu_check(gpu, gpu->api->wait(gpu->device), "run");
    for (int i = 0; i < gpu->n_downloads && cria_gpu_works(gpu); i++)
        memcpy(gpu->downloads[i].to, gpu->downloads[i].from, gpu->downloads[i].size);
    gpu->n_downloads = 0;
    gpu->staged = gpu->uploaded = 0;
    gpu->barrier_due = true;
}

/* Uploads are cut from the end, so that their sizes do not shift the addresses that kernels get. */
static cria_staged stage(cria_gpu *gpu, size_t size, bool at_end)
{
    if (size > CRIA_STAGING_SIZE)
        cria_gpu_fail(gpu, CRIA_BAD_MODEL, "the model's rows are too wide for %s; use -dev none",
                      gpu->info.name);
    if (size > CRIA_STAGING_SIZE - gpu->staged - gpu->uploaded ||
        gpu->n_downloads == CRIA_GPU_DOWNLOADS)
        cria_gpu_finish(gpu);
    if (!cria_gpu_works(gpu)) return (cria_staged){0};
    size = CRIA_ROUND_UP(size, CRIA_GPU_ALIGNMENT);
    *(at_end ? &gpu->uploaded : &gpu->staged) += size;
    const size_t at = at_end ? CRIA_STAGING_SIZE - gpu->uploaded : gpu->staged - size;
    return (cria_staged){(char *)gpu->staging.data + at, gpu->staging.address + at};
}

cria_staged cria_gpu_stage(cria_gpu *gpu, size_t size)
{
    return stage(gpu, size, false);
}

void cria_gpu_read_back(cria_gpu *gpu, void *to, cria_staged from, size_t size)
{
    if (from.data) gpu->downloads[gpu->n_downloads++] = (struct cria_download){to, from.data, size};
}

void cria_gpu_upload(cria_gpu *gpu, cria_address to, const void *from, size_t size)
{
    for (size_t at = 0; at < size; at += CRIA_STAGING_SIZE) {
        const size_t piece = CRIA_MIN(size - at, CRIA_STAGING_SIZE);
        const cria_staged staged = stage(gpu, piece, true);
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
        cria_gpu_read_back(gpu, (char *)to + at, staged, piece);
    }
}
