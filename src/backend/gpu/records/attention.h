/* The arguments of the kernels for attention and its indexer. */
#pragma once

#include "backend/gpu/records/common.h"

/* A unit of a row is `quads` of body, and `halves` of two bytes each that lie apart. */
typedef struct gpu_state {
    gpu_rows rows;
    u32 type, units, quads, halves;
} gpu_state;

typedef struct gpu_source {
    gpu_value selection;
    gpu_state keys, values; /* Zeros if there is no such source. */
    u32 window;
    u32 unused;
} gpu_source;

/* A tile is up to `tile_heads` heads of one part, for up to `tile_tokens` consecutive tokens. The
 * grid is a part's tiles, by parts, by `sharers`.
 *
 * If there are `pieces`, a launch is one wave: `count` of each tile's segments from number `first`
 * on, which its sharers take in turn. With `counters` the last of them folds the wave, and
 * otherwise "attention_fold" does, with a grid whose z shares out a tile's queries and their units.
 */
typedef struct gpu_attention_arguments {
    gpu_value queries, y;
    u64 rows, spans, sinks;
    u64 pieces;   /* For each query, `count` results of whole units, in the kernels' own order. */
    u64 masses;   /* [query][count] */
    u64 carried;  /* [query][2] masses, from one wave to the next. */
    u64 counters; /* For each tile. They start and end as zeros. */
    gpu_source sources[2];
    gpu_value gate;                /* Optional: a factor for each result, or for each head. */
    u32 n_spans, first_row, early; /* Whether the rows are those that want no outputs. */
    u32 heads, group, value_size, tile_heads, tile_tokens;
    u32 last_tokens; /* The number of the last run of `tile_tokens`. */
    u32 first, count, sharers;
    u32 prefetch; /* Its meaning is up to the API. */
    float scale;
} gpu_attention_arguments;

/* The grid's x is `tokens` for each block of 128 rows. */
typedef struct gpu_score_arguments {
    gpu_value queries, weights;
    gpu_value ranks; /* Integers that order as the scores do. */
    u64 rows;
    gpu_state keys;
    u32 tokens, heads, count;
    u32 unused;
} gpu_score_arguments;

/* One round of a tournament, whose grid is heats by tokens. Of each `heat` entries the best `count`
 * go on, in their order. The first round has no `ids`, and the last has no `next_ranks`. */
typedef struct gpu_best_arguments {
    gpu_value ranks, ids, next_ranks, next_ids;
    u64 rows;
    u32 round, heat, count, stride, expand;
    u32 unused;
} gpu_best_arguments;
