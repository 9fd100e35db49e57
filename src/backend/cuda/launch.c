/* Gives the driver the launches that merge.c made. */
#include <string.h>

#include "backend/cuda/device.h"
#include "backend/gpu/records/jobs.h"

/* A row of more values than this takes one group longer than a launch of its own would. */
enum { WIDE = 16384 };

/* Programmatic dependent launch: its attribute, and the first driver that can capture it. */
enum { OVERLAP_ATTRIBUTE = 6, OVERLAP_SM = 90, OVERLAP_DRIVER = 12030 };

_Static_assert(sizeof(gpu_rows_arguments) <= 4000 && sizeof(gpu_few_arguments) <= 4000,
               "a kernel's arguments are limited");

typedef union job_list {
    gpu_rows_arguments rows;
    gpu_few_arguments few;
} job_list;

/* gpu/op/ gives two kinds other grids. */
uint32_t cria_cuda_rows_of(const cuda_command *c)
{
    if (c->kernel->kind == GPU_ROW_sinkhorn)
        return ((const gpu_sinkhorn_arguments *)c->arguments)->n_rows;
    return c->grid[c->kernel->kind == GPU_ROW_route ? 0 : 1];
}

/* These kinds have the grid of cria_gpu_across. */
uint32_t cria_cuda_slices_of(const cuda_command *c)
{
    const uint32_t kind = c->kernel->kind, width = 64 * c->grid[0];
    const bool divides = kind == GPU_ROW_map || kind == GPU_ROW_binary || kind == GPU_ROW_copy;
    if (kind == GPU_ROW_convolution) return CRIA_CEIL_DIV(width, GPU_ROW_THREADS);
    return divides && width > WIDE ? CRIA_CEIL_DIV(width, GPU_ROW_STRETCH) : 1;
}

static void list_rows(gpu_rows_arguments *a, const cuda_member *m, unsigned *grid)
{
    *a = (gpu_rows_arguments){0};
    grid[0] = grid[2] = 1;
    for (; m; m = m->next) {
        const cuda_command *c = m->command;
        gpu_row_job *job = &a->jobs[a->count++];
        *job = (gpu_row_job){c->kernel->kind, c->kernel->constant, cria_cuda_rows_of(c), m->waits};
        memcpy(&job->arguments, c->arguments, c->size);
        grid[0] = CRIA_MAX(grid[0], job->rows);
        grid[1] = a->slices = CRIA_MAX(a->slices, cria_cuda_slices_of(c));
        if (job->kind == GPU_ROW_gather && a->count == 1 && !m->next)
            grid[1] = a->slices = c->grid[0];
    }
}

static void list_few(gpu_few_arguments *a, const cuda_member *m, unsigned *grid)
{
    *a = (gpu_few_arguments){0};
    for (grid[0] = 0; m; m = m->next) {
        memcpy(&a->jobs[a->count], m->command->arguments, sizeof *a->jobs);
        a->ends[a->count++] = grid[0] += m->command->grid[0];
    }
}

static int launch(cria_gpu_device *d, void *stream, const cuda_member *first, bool overlaps)
{
    const cuda_command *c = first->command;
    const struct cria_gpu_code *kernel = c->kernel;
    cuda_attribute overlap = {OVERLAP_ATTRIBUTE, {1}};
    cuda_configuration how = {{c->grid[0], c->grid[1], c->grid[2]},
                              {kernel->threads, 1, 1},
                              kernel->shared,
                              stream,
                              &overlap,
                              1};
    job_list jobs;
    void *arguments = kernel->form == CUDA_ALONE ? (void *)c->arguments : &jobs;
    if (kernel->form == CUDA_ROWS) list_rows(&jobs.rows, first, how.grid);
    if (kernel->form == CUDA_FEW) list_few(&jobs.few, first, how.grid);
    if (overlaps) return d->cu.launch_with(&how, kernel->function, &arguments, NULL);
    return d->cu.launch(kernel->function, how.grid[0], how.grid[1], how.grid[2], kernel->threads, 1,
                        1, kernel->shared, stream, &arguments, NULL);
}

/* The first launch may follow a copy of weights, which a kernel reads without waiting. */
int cria_cuda_launch_all(cria_gpu_device *d, void *stream)
{
    const bool can_overlap = d->cu.vendor == CRIA_NVIDIA && d->architecture >= OVERLAP_SM &&
                             d->cu.version >= OVERLAP_DRIVER;
    for (int i = 0; i < d->n_launches; i++)
        CUDA_TRY(launch(d, stream, d->launches[i].first, can_overlap && i > 0));
    return 0;
}
