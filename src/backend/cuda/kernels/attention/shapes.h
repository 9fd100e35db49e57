/* The shapes of the kernels for attention, which attention.c of the host chooses among. */
#pragma once

#include "backend/gpu/records/attention.h"

/* How many queries a group takes. Those for few can also fold what they have split. */
enum { GPU_EXACT_FEW = 8, GPU_EXACT_MANY = 32 };

/* The kernels on matrix units: each one's name, its queries, its widest keys and values, and how
 * many groups share a multiprocessor. The first is for few queries, and takes the widest heads. */
#define GPU_FAST_ATTENTION(X)                                                                      \
    X(attention_fast_few, 16, 576, 576, 4)                                                         \
    X(attention_fast_64, 64, 64, 64, 3)                                                            \
    X(attention_fast_128, 64, 128, 128, 2)                                                         \
    X(attention_fast_256, 48, 256, 256, 2)                                                         \
    X(attention_fast_512, 32, 576, 512, 2)

/* A group may have the cache fetch its first segment while the kernel before is still running; or
 * all of a segment's keys as it starts on them, and then all of its values. */
enum { GPU_PREFETCH_AT_ONCE = 1, GPU_PREFETCH_IN_TURN };
