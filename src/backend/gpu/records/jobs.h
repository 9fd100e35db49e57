/* Two kernels take a list of jobs, so that many dispatches can share one launch.
 *
 * "rows" gives each token a group, which does that token's part of each job in turn. A row job
 * reads only constants, and what is its own token's. "few" does products for a few tokens side by
 * side: each job has its own groups, which follow those of the job before. */
#pragma once

#include "backend/gpu/records/gather.h"
#include "backend/gpu/records/product.h"
#include "backend/gpu/records/rows.h"

enum { GPU_ROW_THREADS = 512, GPU_ROW_STRETCH = 4096 }; /* A group's, and what they load at once. */
enum { GPU_ROW_JOBS = 16, GPU_FEW_JOBS = 8 };

/* Each is dispatched by its name, with a grid whose y is the number of rows. */
#define GPU_ROW_KINDS(X)                                                                           \
    X(map, gpu_map_arguments)                                                                      \
    X(binary, gpu_binary_arguments)                                                                \
    X(mix, gpu_mix_arguments)                                                                      \
    X(copy, gpu_copy_arguments)                                                                    \
    X(dot, gpu_dot_arguments)                                                                      \
    X(norm, gpu_norm_arguments)                                                                    \
    X(sinkhorn, gpu_sinkhorn_arguments)                                                            \
    X(route, gpu_route_arguments)                                                                  \
    X(turns, gpu_turns_arguments)                                                                  \
    X(rope, gpu_rope_arguments)                                                                    \
    X(convolution, gpu_convolution_arguments)                                                      \
    X(stage, gpu_inputs)                                                                           \
    X(store, gpu_store_arguments)                                                                  \
    X(log, gpu_log_arguments)                                                                      \
    X(gather, gpu_gather_arguments)

#define GPU_ROW_KIND(name, arguments) GPU_ROW_##name,
#define GPU_ROW_ARGUMENTS(name, arguments) arguments name;

enum { GPU_ROW_KINDS(GPU_ROW_KIND) };

typedef struct gpu_row_job {
    u32 kind, constant; /* The first of its variant's. */
    u32 rows;
    u32 waits; /* For the jobs before it, with a barrier. */
    union {
        GPU_ROW_KINDS(GPU_ROW_ARGUMENTS)
    } arguments;
} gpu_row_job;

enum { GPU_ROW_JOB_BYTES = 136 }; /* For shaders, which have no unions. */

/* The grid is rows by slices. There is more than one slice only if every job is a map, binary,
 * copy or convolution, and none waits; or if the only job is a gather. */
typedef struct gpu_rows_arguments {
    u32 count, slices;
    gpu_row_job jobs[GPU_ROW_JOBS];
} gpu_rows_arguments;

/* A job is a dispatch of any kernel whose name starts with "few", with a grid of x groups. Those
 * of one kernel may share a launch. */
typedef struct gpu_few_arguments {
    u32 count, unused, ends[GPU_FEW_JOBS]; /* The group after each job's last. */
    gpu_product jobs[GPU_FEW_JOBS];
} gpu_few_arguments;
