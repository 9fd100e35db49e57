/* The arguments of the row jobs and recurrences that gpu/records/common.h does not have. */
#pragma once

#include "backend/gpu/records/common.h"

/* A row of `turns` is the cosines of a token's angles, then their sines. */
typedef struct gpu_turns_arguments {
    gpu_value turns;
    u64 rows, frequencies; /* Doubles. */
    u32 stride, inverse;
    float magnitude;
    u32 unused;
} gpu_turns_arguments;

typedef struct gpu_rope_arguments {
    gpu_value x, y, turns;
    u32 head_size, offset, adjacent, unused;
} gpu_rope_arguments;

enum { GPU_CONVOLUTION_THREADS = 256 };

/* As a row job, it takes row r to be all of span r. As a kernel, it has a grid of channels, chunks
 * of tokens and spans. A chunk is no shorter than the state. */
typedef struct gpu_convolution_arguments {
    gpu_value x, y;
    u64 spans, weight;
    u32 state, taps, dilation, function, chunk, unused;
} gpu_convolution_arguments;

/* A group takes some columns of one head's matrix through one span. Heads of the usual shape let it
 * keep them in registers; with any other they are in shared memory. */
enum { GPU_DELTA_USUAL_KEYS = 128, GPU_DELTA_USUAL_COLUMNS = 32, GPU_DELTA_ANY_COLUMNS = 16 };

enum { GPU_DELTA_FINISHED_HEADS = 4 }; /* By a group of "delta_finish". */

typedef struct gpu_delta_arguments {
    gpu_value query, key, value, strength, decay, gate, y;
    u64 spans, decay_bias, decay_rate, decay_scale, norm;
    /* Zeros, per span and head, by which the last group of each knows that it is to norm and gate.
     * Without them, "delta_finish" does that, with a grid of heads and rows. */
    u64 counters;
    u32 state, heads, key_heads, key_size, value_size, decay_function, gate_function;
    float epsilon, query_scale;
    u32 first; /* The token of each span at which a launch of "delta" takes it up. */
} gpu_delta_arguments;

/* The grid is `groups` by rows, and each group reads GPU_SHORTLIST_SHARES shares of its row. */
enum { GPU_SHORTLIST_SHARE = 128, GPU_SHORTLIST_SHARES = 16, GPU_SHORTLIST_GROUPS = 256 };

typedef struct gpu_shortlist_arguments {
    gpu_value logits;
    u64 maxima;   /* Room for a u64 per row and share. */
    u64 counters; /* A zero per row. */
    u64 best;     /* Per row, `size` logits, each followed by its token. */
    u32 size, groups;
} gpu_shortlist_arguments;
