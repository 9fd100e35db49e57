/* The stream. Dispatches are only written down, until a submission, a copy or a clearing starts
 * them. Those two go to the device at once, and never into a graph, so their sizes may vary. */
#include <string.h>

#include "backend/cuda/device.h"

/* Arguments are hashed, so no record may have padding, whose bytes could be anything. */
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"
#include "backend/gpu/records/attention.h"
#include "backend/gpu/records/jobs.h"
#pragma GCC diagnostic pop

int cria_cuda_submit(cria_gpu_device *d)
{
    CUDA_TRY(cria_cuda_use(d));
    const int code = d->n_commands ? cria_cuda_start(d) : 0;
    d->n_commands = 0;
    d->command_bytes = 0;
    return code;
}

int cria_cuda_barrier(cria_gpu_device *d)
{
    d->level++;
    return 0;
}

int cria_cuda_dispatch(cria_gpu_device *d, cria_kernel kernel, const void *arguments, size_t size,
                       cria_grid grid, const cria_gpu_order *order)
{
    const size_t room = sizeof(cuda_command) + CRIA_ROUND_UP(size, 8);
    if (!grid.x || !grid.y || !grid.z) return 0;
    if (d->n_commands == CUDA_COMMANDS || room > sizeof d->commands - d->command_bytes)
        CUDA_TRY(cria_cuda_submit(d));
    if (!d->n_commands) d->level = 0;
    else if (kernel->form == CUDA_ALONE || kernel->form != d->latest->kernel->form) d->level++;

    cuda_command *command = (cuda_command *)(d->commands + d->command_bytes / 8);
    *command = (cuda_command){kernel,
                              {(uint32_t)grid.x, (uint32_t)grid.y, (uint32_t)grid.z},
                              (uint32_t)size,
                              d->level,
                              *order};
    command->arguments[(size - 1) / 8] = 0;
    memcpy(command->arguments, arguments, size);
    d->latest = command;
    d->command_bytes += room;
    d->n_commands++;
    return 0;
}

int cria_cuda_copy(cria_gpu_device *d, cria_address to, cria_address from, uint64_t size)
{
    CUDA_TRY(cria_cuda_submit(d));
    return cria_cuda_copy_on(d, d->stream, to, from, size);
}

int cria_cuda_clear(cria_gpu_device *d, cria_address address, uint64_t size)
{
    CUDA_TRY(cria_cuda_submit(d));
    return d->cu.fill(address, 0, size, d->stream);
}

int cria_cuda_wait(cria_gpu_device *d)
{
    if (!d->stream) return 0;
    CUDA_TRY(cria_cuda_use(d));
    return d->cu.wait(d->stream);
}
