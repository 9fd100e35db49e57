/* Mail: a gather of a few rows that the kernels make by themselves, with no launch of its own.
 *
 * A letter is a value's word and a stamp, in eight bytes that are written and read as one, so no
 * fence is needed. The stamp counts the gathers of that row, and a reader waits until it is the one
 * that it expects. A box has two lines of letters for each row, which are used in turn. Nobody
 * can be two gathers ahead, since each needs letters from all.
 *
 * A gather that has a launch to itself is cut into slices, a power of two of them, since one
 * multiprocessor has too few loads and stores under way to fill a link. */
#pragma once

#include "backend/gpu/records/common.h"

enum { GPU_MAIL_ROWS = 16, GPU_MAIL_PEERS = 15, GPU_MAIL_VALUES = 4, GPU_MAIL_SLICES = 8 };

/* In the device's memory. Boxes are there too, or else all share one on the host. */
typedef struct gpu_post {
    /* Of a row's gathers so far, times GPU_MAIL_SLICES. They start as zeros, as the boxes do. */
    u32 counts[GPU_MAIL_ROWS];
    u32 line, n_outboxes;
    u32 patience, unused; /* Milliseconds, after which a reader raises the alarm. */
    u64 alarm;            /* Eight bytes on the host. Once they are not 0, nobody waits. */
    u64 inbox, outboxes[GPU_MAIL_PEERS];
} gpu_post;

/* `own` and `whole` are places in the frame. We have `count` columns of each run, from `first`. */
typedef struct gpu_mailed {
    u32 own, whole, runs, pitch, first, count;
} gpu_mailed;

typedef struct gpu_gather_arguments {
    u64 post, frames;
    u32 stride, n_values;
    gpu_mailed values[GPU_MAIL_VALUES];
} gpu_gather_arguments;
