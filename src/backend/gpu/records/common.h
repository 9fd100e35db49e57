/* What the host tells the kernels. Both include this folder, so the two cannot disagree: it is C
 * and C++, and cmake/records.cmake makes GLSL of it. A u64 is a device address unless it says
 * otherwise, and 0 where something is absent. Padding is named `unused`, and so zeroed: an API may
 * compare arguments byte by byte. */
#pragma once

#include <stdint.h>

typedef uint32_t u32;
typedef uint64_t u64;

#define GPU_UNIT 32u      /* Values that are unpacked together. */
#define GPU_TILE 16u      /* Rows that are interleaved, one to a lane. */
#define GPU_BAND 1024u    /* Rows of a matrix that lie together in memory. */
#define GPU_SEGMENT 128u  /* Rows of state that attention weighs together. */
#define GPU_EXPERTS 2048u /* The most that a router can rank in shared memory. */

/* Each type's name, GGUF id, units in a block and bytes in a block, and where its body lies: the
 * first byte, and how many quads of 16 bytes. layout.c says what becomes of them. */
#define GPU_CACHE_TYPES(X)                                                                         \
    X(F32, 0, 1, 128, 0, 8)                                                                        \
    X(F16, 1, 1, 64, 0, 4)                                                                         \
    X(BF16, 30, 1, 64, 0, 4)                                                                       \
    X(Q4_0, 2, 1, 18, 2, 1)                                                                        \
    X(Q4_1, 3, 1, 20, 4, 1)                                                                        \
    X(Q5_0, 6, 1, 22, 6, 1)                                                                        \
    X(Q5_1, 7, 1, 24, 8, 1)                                                                        \
    X(Q8_0, 8, 1, 34, 2, 2)                                                                        \
    X(IQ4_NL, 20, 1, 18, 2, 1)
#define GPU_WEIGHT_TYPES(X)                                                                        \
    GPU_CACHE_TYPES(X)                                                                             \
    X(I32, 26, 1, 128, 0, 8)                                                                       \
    X(Q1_0, 41, 4, 18, 2, 1)                                                                       \
    X(Q2_0, 42, 2, 18, 2, 1)                                                                       \
    X(Q2_K, 10, 8, 84, 0, 5)                                                                       \
    X(Q3_K, 11, 8, 110, 0, 6)                                                                      \
    X(Q4_K, 12, 8, 144, 0, 9)                                                                      \
    X(Q5_K, 13, 8, 176, 0, 11)                                                                     \
    X(Q6_K, 14, 8, 210, 0, 13)                                                                     \
    X(IQ4_XS, 23, 8, 136, 8, 8)                                                                    \
    X(TQ1_0, 34, 8, 54, 0, 3)                                                                      \
    X(TQ2_0, 35, 8, 66, 0, 4)                                                                      \
    X(IQ1_S, 19, 8, 50, 2, 3)                                                                      \
    X(IQ1_M, 29, 8, 56, 0, 3)                                                                      \
    X(IQ2_XXS, 16, 8, 66, 2, 4)                                                                    \
    X(IQ2_XS, 17, 8, 74, 2, 4)                                                                     \
    X(IQ2_S, 22, 8, 82, 2, 5)                                                                      \
    X(IQ3_XXS, 18, 8, 98, 2, 6)                                                                    \
    X(IQ3_S, 21, 8, 110, 2, 4)                                                                     \
    X(MXFP4, 39, 1, 17, 1, 1)                                                                      \
    X(NVFP4, 40, 2, 36, 4, 2)                                                                      \
    X(Q4_0_ROCMFP4, 100, 1, 18, 0, 1)                                                              \
    X(Q4_0_ROCMFP4_FAST, 101, 1, 17, 0, 1)                                                         \
    X(Q4_0_ROCMI4, 108, 1, 17, 0, 1)                                                               \
    X(Q2_0_ROCMFPX, 107, 1, 10, 0, 0)                                                              \
    X(Q3_0_ROCMFPX, 104, 1, 14, 0, 0)                                                              \
    X(Q6_0_ROCMFPX, 102, 1, 26, 0, 0)                                                              \
    X(Q8_0_ROCMFPX, 103, 1, 33, 0, 2)

/* A row of 32-bit words for each token. A constant has a stride of 0. */
typedef struct gpu_value {
    u64 address;
    u32 stride, width;
} gpu_value;

/* One token of the batch. */
typedef struct gpu_row {
    u64 pages[4]; /* Per table, its sequence's list of the pages' addresses. */
    u64 log;      /* Its own line of the log, if it is tentative. */
    u32 position;
    u32 run; /* How many rows, from this one on, are consecutive tokens. */
} gpu_row;

/* Token t of a span is row `early` + t if t < `split`, and otherwise `late` + t - `split`. */
typedef struct gpu_span {
    u64 before, after, snapshot; /* Fixed blocks. A tentative span has no `after`. */
    u32 count, snapshot_at, split, early, late, unused;
} gpu_span;

/* Where a state's rows lie in their pages. Sizes are in bytes. */
typedef struct gpu_rows {
    u32 table, offset, part_size, tile_size, height, per_page, width, stride;
} gpu_rows;

/* A stack of matrices. `bands` lists the address of every band of every matrix. */
typedef struct gpu_matrix {
    u64 bands, codebook, scale, bias;
    u32 rows, units, tile_size, count;
} gpu_matrix;

typedef struct gpu_gating {
    u32 function;
    float limit_before, limit_after, limit_up, up_offset;
} gpu_gating;

typedef struct gpu_logged {
    gpu_value of[6];
} gpu_logged;

/* The arguments of each kernel. */

typedef struct gpu_map_arguments {
    gpu_value x, y;
    u32 function;
    float before, after, offset;
} gpu_map_arguments;

typedef struct gpu_binary_arguments {
    gpu_value x, other, y;
    u32 multiplies, repeat;
} gpu_binary_arguments;

typedef struct gpu_mix_arguments {
    gpu_value x, factors, y;
    u32 inputs, outputs, transposed;
    u32 unused;
} gpu_mix_arguments;

typedef struct gpu_copy_arguments {
    gpu_value x, y;
    u32 pieces, size, x_step, y_step;
} gpu_copy_arguments;

typedef struct gpu_dot_arguments {
    gpu_value x, other, y;
} gpu_dot_arguments;

typedef struct gpu_sinkhorn_arguments {
    gpu_value x, y;
    u32 iterations;
    float epsilon;
} gpu_sinkhorn_arguments;

typedef struct gpu_embed_arguments {
    gpu_value ids, y;
    gpu_matrix table;
    u32 width;
    float scale;
    u32 type;
    u32 unused;
} gpu_embed_arguments;

typedef struct gpu_norm_arguments {
    gpu_value x, y;
    u64 weight, bias;
    u32 kind, group, weight_size;
    float epsilon;
} gpu_norm_arguments;

typedef struct gpu_route_arguments {
    gpu_value x, given_ids, ids, weights;
    u64 bias, expert_scale;
    u32 function, groups, groups_used, groups_by_best, normalise;
    float scale;
} gpu_route_arguments;

/* An item is one input of a product: a token, a piece of a token, or a token's choice of expert. */
typedef struct gpu_sort_arguments {
    gpu_value ids;
    u64 row_groups, members;
    u32 items, experts, size, capacity;
} gpu_sort_arguments;

typedef struct gpu_store_arguments {
    gpu_value x;
    u64 rows;
    gpu_rows state;
    u32 parts;
    u32 unused;
} gpu_store_arguments;

typedef struct gpu_compress_arguments {
    gpu_value y;
    u64 rows, bias;
    gpu_rows values, scores;
    u32 ratio, overlap;
} gpu_compress_arguments;

typedef struct gpu_log_arguments {
    gpu_logged inputs;
    u64 rows;
    u32 offset, restores;
} gpu_log_arguments;

typedef struct gpu_ngram_arguments {
    gpu_value x, y;
    u64 spans, multiplier, size, offset;
    u32 state, order, heads, boundary;
} gpu_ngram_arguments;
