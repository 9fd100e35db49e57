/* Gives the launches that merge.c made their grids and lists of jobs. */
#include <string.h>

#include "backend/gpu/commands.h"

/* A row of more stretches than this takes one group longer than a launch of its own would. */
enum { WIDE = 4 };

_Static_assert(sizeof(gpu_rows_arguments) <= CRIA_GPU_ARGUMENT_BYTES &&
                   sizeof(gpu_few_arguments) <= CRIA_GPU_ARGUMENT_BYTES,
               "a kernel's arguments are limited");

/* These kinds have the grid of cria_gpu_across. */
uint32_t cria_gpu_slices_of(const cria_gpu_run *run, const cria_gpu_command *c)
{
    const uint32_t kind = c->kernel->kind, width = 64 * c->grid[0];
    const uint32_t stretch = GPU_ROW_STRETCH / GPU_ROW_THREADS * run->row_threads;
    const bool divides = kind == GPU_ROW_map || kind == GPU_ROW_binary || kind == GPU_ROW_copy;
    if (kind == GPU_ROW_convolution) return CRIA_CEIL_DIV(width, run->row_threads);
    return divides && width > WIDE * stretch ? CRIA_CEIL_DIV(width, stretch) : 1;
}

static void list_rows(cria_gpu_run *run, const cria_gpu_member *m, cria_launch *launch)
{
    gpu_rows_arguments *a = &run->jobs.rows;
    uint32_t *grid = launch->grid;
    *a = (gpu_rows_arguments){0};
    grid[0] = grid[2] = 1;
    for (; m; m = m->next) {
        const cria_gpu_command *c = m->command;
        gpu_row_job *job = &a->jobs[a->count++];
        *job =
            (gpu_row_job){c->kernel->kind, c->kernel->variant.constants[0], c->grid[1], m->waits};
        memcpy(&job->arguments, c->arguments, c->size);
        grid[0] = CRIA_MAX(grid[0], job->rows);
        grid[1] = a->slices = CRIA_MAX(a->slices, cria_gpu_slices_of(run, c));
        if (job->kind == GPU_ROW_gather && a->count == 1 && !m->next)
            grid[1] = a->slices = c->grid[0];
    }
    launch->code = run->rows;
    launch->arguments = a;
    launch->size = (size_t)((char *)(a->jobs + a->count) - (char *)a);
}

static void list_few(cria_gpu_run *run, const cria_gpu_member *m, cria_launch *launch)
{
    gpu_few_arguments *a = &run->jobs.few;
    *a = (gpu_few_arguments){0};
    for (launch->grid[0] = 0; m; m = m->next) {
        memcpy(&a->jobs[a->count], m->command->arguments, sizeof *a->jobs);
        a->ends[a->count++] = launch->grid[0] += m->command->grid[0];
    }
    launch->arguments = a;
    launch->size = (size_t)((char *)(a->jobs + a->count) - (char *)a);
}

cria_launch cria_gpu_launch(cria_gpu_run *run, int number)
{
    const cria_gpu_member *first = run->launches[number].first;
    const cria_gpu_command *c = first->command;
    cria_launch launch = {c->kernel->code,
                          c->arguments,
                          c->size,
                          {c->grid[0], c->grid[1], c->grid[2]},
                          run->launches[number].waits};
    if (c->kernel->form == CRIA_GPU_ROWS) list_rows(run, first, &launch);
    if (c->kernel->form == CRIA_GPU_FEW) list_few(run, first, &launch);
    for (const cria_gpu_member *m = first; m; m = m->next) {
        launch.bytes += m->bytes;
        launch.multiplies += m->multiplies;
    }
    return launch;
}
