/* The stream of commands. Dispatches are only written down, until a submission, a copy or a
 * clearing ends their run. Those two never go into a replay, so their sizes may vary. */
#include <string.h>

#include "backend/gpu/commands.h"
#include "backend/gpu/gpu.h"

/* A batch that does not recur is submitted whenever it has grown by this many multiply-adds, so
 * that the device works while the rest is written. */
#define LONG_RUN ((uint64_t)1 << 37)

/* The host gets at most twice this many such runs ahead, so that a cancelled prompt soon stops. */
enum { PACE = 8 };

bool cria_gpu_end_run(cria_gpu *gpu)
{
    if (!cria_gpu_works(gpu) || !gpu->run->n_commands) return cria_gpu_works(gpu);
    cria_gpu_run *run = gpu->run;
    const int code =
        gpu->profile.ops ? cria_gpu_time_run(gpu) : cria_gpu_start_run(gpu->api, gpu->device, run);
    run->n_commands = 0;
    run->command_bytes = 0;
    return cria_gpu_check(gpu, code, "run");
}

bool cria_gpu_submit(cria_gpu *gpu)
{
    gpu->unsubmitted = 0;
    return cria_gpu_end_run(gpu) && cria_gpu_check(gpu, gpu->api->submit(gpu->device), "run");
}

void cria_gpu_barrier(cria_gpu *gpu)
{
    if (gpu->run) gpu->run->level++;
}

void cria_gpu_write_command(cria_gpu_run *run, cria_kernel kernel, const void *arguments,
                            size_t size, cria_grid grid, const cria_gpu_order *order)
{
    if (!run->n_commands) run->level = 0;
    else if (kernel->form == CRIA_GPU_ALONE || kernel->form != run->latest->kernel->form)
        run->level++;

    cria_gpu_command *command = (cria_gpu_command *)(run->commands + run->command_bytes / 8);
    *command = (cria_gpu_command){kernel,
                                  {(uint32_t)grid.x, (uint32_t)grid.y, (uint32_t)grid.z},
                                  (uint32_t)size,
                                  run->level,
                                  *order};
    command->arguments[(size - 1) / 8] = 0;
    memcpy(command->arguments, arguments, size);
    run->latest = command;
    run->command_bytes += sizeof *command + CRIA_ROUND_UP(size, 8);
    run->members[run->n_commands++] = (cria_gpu_member){command};
}

void cria_gpu_dispatch(cria_gpu *gpu, cria_kernel kernel, const void *arguments, size_t size,
                       cria_grid grid)
{
    if (!cria_gpu_works(gpu) || !grid.x || !grid.y || !grid.z) return;
    cria_gpu_run *run = gpu->run;
    if (grid.x > gpu->largest.x || grid.y > gpu->largest.y || grid.z > gpu->largest.z)
        cria_gpu_fail(gpu, CRIA_BAD_INPUT, "a batch is too large for %s; lower -ub",
                      gpu->info.name);
    if (kernel->form == CRIA_GPU_ROWS) cria_gpu_compile_rows(gpu);
    if (run->n_commands == CRIA_GPU_COMMANDS ||
        sizeof(cria_gpu_command) + size > sizeof run->commands - run->command_bytes)
        cria_gpu_end_run(gpu);
    if (cria_gpu_works(gpu))
        cria_gpu_write_command(run, kernel, arguments, size, grid, &gpu->order);
}

void cria_gpu_copy(cria_gpu *gpu, cria_address to, cria_address from, uint64_t size)
{
    if (cria_gpu_end_run(gpu))
        cria_gpu_check(gpu, gpu->api->copy(gpu->device, to, from, size), "run");
}

void cria_gpu_clear(cria_gpu *gpu, cria_address address, uint64_t size)
{
    if (cria_gpu_end_run(gpu))
        cria_gpu_check(gpu, gpu->api->clear(gpu->device, address, size), "run");
}

void cria_gpu_count(cria_gpu *gpu, uint64_t bytes, uint64_t multiplies)
{
    if (!cria_gpu_works(gpu) || !gpu->run->n_commands) return;
    cria_gpu_member *latest = &gpu->run->members[gpu->run->n_commands - 1];
    latest->bytes += bytes;
    latest->multiplies += multiplies;
    gpu->unsubmitted += multiplies;
    if (gpu->unsubmitted < LONG_RUN || gpu->order.recurs) return;
    if (!cria_gpu_submit(gpu) || ++gpu->long_runs % PACE) return;
    cria_mark pace = gpu->paces[gpu->long_runs / PACE % 2];
    cria_gpu_await(gpu, pace);
    cria_gpu_mark(gpu, CRIA_QUEUE_WORK, pace);
}
