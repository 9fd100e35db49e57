/* Gives each token a group, which does that token's part of a list of jobs (records/jobs.h). */
#include "backend/cuda/kernels/jobs/convolution.h"
#include "backend/cuda/kernels/jobs/elements.h"
#include "backend/cuda/kernels/jobs/gather.h"
#include "backend/cuda/kernels/jobs/norm.h"
#include "backend/cuda/kernels/jobs/rope.h"
#include "backend/cuda/kernels/jobs/route.h"
#include "backend/cuda/kernels/jobs/sinkhorn.h"
#include "backend/cuda/kernels/jobs/store.h"
#include "backend/cuda/kernels/product/stage.h"

/* Jobs that do not wait for each other overlap, warp by warp. So a job uses either `held` of its
 * own warp's threads, or all of the union between two barriers. */
typedef struct rows_memory {
    union {
        sums_memory sums;
        route_memory route;
    };
    sinkhorn_memory sinkhorn;
} rows_memory;

/* Weights are the only inputs that the caches will not have. */
INLINE void fetch_weights(const gpu_row_job *job)
{
    const u32 at = thread() * 32; /* A line each. */
    if (job->kind == GPU_ROW_norm && job->arguments.norm.weight &&
        at < job->arguments.norm.weight_size)
        prefetch(job->arguments.norm.weight + at * sizeof(float));
    if (job->kind == GPU_ROW_route && job->arguments.route.bias &&
        at < job->arguments.route.x.width)
        prefetch(job->arguments.route.bias + at * sizeof(float));
    if (job->kind == GPU_ROW_gather && at * sizeof(float) < sizeof(gpu_post))
        prefetch(job->arguments.gather.post + at * sizeof(float));
}

INLINE void do_job(const gpu_row_job *job, worker w, rows_memory *s)
{
    switch (job->kind) {
    case GPU_ROW_map: map_job(&job->arguments.map, w); break;
    case GPU_ROW_binary: binary_job(&job->arguments.binary, w); break;
    case GPU_ROW_mix: mix_job(&job->arguments.mix, w); break;
    case GPU_ROW_copy: copy_job(&job->arguments.copy, w); break;
    case GPU_ROW_dot: dot_job(&job->arguments.dot, w, &s->sums); break;
    case GPU_ROW_norm: norm_job(&job->arguments.norm, w, &s->sums); break;
    case GPU_ROW_sinkhorn: sinkhorn_job(&job->arguments.sinkhorn, w, &s->sinkhorn); break;
    case GPU_ROW_route: route_job(&job->arguments.route, w, &s->route); break;
    case GPU_ROW_turns: turns_job(&job->arguments.turns, w); break;
    case GPU_ROW_rope: rope_job(&job->arguments.rope, w); break;
    case GPU_ROW_convolution: convolution_job(&job->arguments.convolution, w); break;
    case GPU_ROW_store: store_job(&job->arguments.store, w); break;
    case GPU_ROW_stage: stage_row(&job->arguments.stage, w.row, ROW_THREADS); break;
    case GPU_ROW_log: log_job(&job->arguments.log, w); break;
    case GPU_ROW_gather: gather_job(&job->arguments.gather, w); break;
    }
}

KERNEL(rows, ROW_THREADS, 2, gpu_rows_arguments, rows_memory)
{
    ROLLED (u32 i = 0; group_x() == 0 && i < a->count; i++) fetch_weights(&a->jobs[i]);
    await_inputs();
    ROLLED (u32 i = 0; i < a->count; i++) {
        const gpu_row_job *job = &a->jobs[i];
        /* Unless i is settled, nvcc keeps a second counter for this, and spills it. */
        const worker w = {group_x(), (thread() + settled(i) * (ROW_THREADS / 4)) % ROW_THREADS,
                          group_y(), a->slices, job->constant};
        if (job->waits) memory_barrier();
        if (w.row < job->rows) do_job(job, w, s);
    }
}
