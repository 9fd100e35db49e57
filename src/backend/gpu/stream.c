/* The stream of commands. Nothing reaches the device until a batch is started, the
 * staging memory fills, or the work grows long, so a decoding step is one submission. */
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

bool cria_gpu_submit(cria_gpu *gpu)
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
    if (!cria_gpu_submit(gpu) || !cria_gpu_has_queues(gpu) || ++gpu->long_submissions % PACE)
        return;
    cria_mark pace = gpu->paces[gpu->long_submissions / PACE % 2];
    cria_gpu_await(gpu, pace);
    cria_gpu_mark(gpu, CRIA_QUEUE_WORK, pace);
}
