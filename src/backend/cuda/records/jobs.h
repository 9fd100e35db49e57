/* Two kernels take a list of jobs, so that many dispatches can share one launch.
 *
 * "rows" gives each token a group, which does that token's part of each job in turn. A row job
 * reads only constants, and what is its own token's. "few" does products for a few tokens side by
 * side: each job has its own groups, which follow those of the job before. */
#pragma once

#include "backend/cuda/records/gather.h"
#include "backend/cuda/records/product.h"
#include "backend/cuda/records/rows.h"

enum {
    CUDA_ROW_THREADS = 512,
    CUDA_ROW_STRETCH = 4096
}; /* A group's, and what they load at once. */
enum { CUDA_ROW_JOBS = 16, CUDA_FEW_JOBS = 8 };

/* Each is dispatched by its name, with a grid whose y is the number of rows. */
#define CUDA_ROW_KINDS(X)                                                                          \
    X(map, gpu_map_arguments)                                                                      \
    X(binary, gpu_binary_arguments)                                                                \
    X(mix, gpu_mix_arguments)                                                                      \
    X(copy, gpu_copy_arguments)                                                                    \
    X(dot, gpu_dot_arguments)                                                                      \
    X(norm, gpu_norm_arguments)                                                                    \
    X(sinkhorn, gpu_sinkhorn_arguments)                                                            \
    X(route, gpu_route_arguments)                                                                  \
    X(turns, cuda_turns_arguments)                                                                 \
    X(rope, cuda_rope_arguments)                                                                   \
    X(convolution, cuda_convolution_arguments)                                                     \
    X(stage, cuda_inputs)                                                                          \
    X(store, gpu_store_arguments)                                                                  \
    X(log, gpu_log_arguments)                                                                      \
    X(gather, cuda_gather_arguments)

#define CUDA_ROW_KIND(name, arguments) CUDA_ROW_##name,
#define CUDA_ROW_ARGUMENTS(name, arguments) arguments name;

enum { CUDA_ROW_KINDS(CUDA_ROW_KIND) };

typedef struct cuda_row_job {
    u32 kind, constant; /* The first of its variant's. */
    u32 rows;
    u32 waits; /* For the jobs before it, with a barrier. */
    union {
        CUDA_ROW_KINDS(CUDA_ROW_ARGUMENTS)
    } arguments;
} cuda_row_job;

/* The grid is rows by slices. There is more than one slice only if every job is a map, binary,
 * copy or convolution, and none waits; or if the only job is a gather. */
typedef struct cuda_rows_arguments {
    u32 count, slices;
    cuda_row_job jobs[CUDA_ROW_JOBS];
} cuda_rows_arguments;

/* A job is a dispatch of any kernel whose name starts with "few", with a grid of x groups. Those
 * of one kernel may share a launch. */
typedef struct cuda_few_arguments {
    u32 count, unused, ends[CUDA_FEW_JOBS]; /* The group after each job's last. */
    cuda_product jobs[CUDA_FEW_JOBS];
} cuda_few_arguments;
