/* What a row job is given. A job is a chain of trips to memory, so a thread makes several loads
 * before it uses one. They are of single floats, which need no alignment, and a warp's are still as
 * many bytes as a multiprocessor can take. */
#pragma once

#include "backend/cuda/kernels/common/sums.h"
#include "backend/gpu/records/jobs.h"

enum { ROW_THREADS = GPU_ROW_THREADS, ROW_WARPS = ROW_THREADS / 32 };

typedef struct worker {
    u32 row;
    u32 id; /* thread(), turned by some warps, so that small jobs run side by side. */
    u32 slice, slices;
    u32 constant; /* The job's. */
} worker;
