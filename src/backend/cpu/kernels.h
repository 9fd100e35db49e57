/* The kernels of one instruction-set level. Every level gives the same bits as the scalar one.
 * Unless it says otherwise, a kernel takes any length and alignment, and its output may be an
 * input. */
#pragma once

#include "plan/function.h"
#include "quant/quant.h"

enum {
    CRIA_CHUNK = 256,          /* Activations quantized together. */
    CRIA_MAX_TILE = 32,        /* Weight rows in the widest level's tile. */
    CRIA_PRODUCT_TOKENS = 512, /* In one tile job. */
    CRIA_SUM_LANES = 16,       /* A float sum has this many virtual lanes, then a fixed tree. */
};

/* Up to 256 activations of one token, as integers within ±127. */
typedef struct cria_chunk {
    int8_t code[CRIA_CHUNK];
    int32_t sums[CRIA_MAX_GROUPS]; /* Sums of codes, in whatever shape the level's kernel wants. */
    float scale[CRIA_CHUNK / 32];  /* One per 32 values; for a super form, one in all. */
    int8_t wide[2][CRIA_CHUNK]; /* The even codes and the odd ones in 16 bits, if a kernel asks. */
} cria_chunk;

/* One tile of weight rows times some tokens. */
typedef struct cria_tile_job {
    const cria_type_info *type;
    const uint8_t *tile; /* Packed as weights.c describes. */
    int columns, tokens;
    const void *const *x; /* Per token, its floats or its first chunk. */
    size_t step;          /* From one of a token's chunks to the next, in chunks. */
    float *const *y;      /* Per token. The tile's results go to y[token] + at. */
    size_t at;
    float *partial; /* Room for tokens * CRIA_MAX_TILE floats, aligned to 64 bytes. */
    size_t gap;     /* Bytes from the tile's first strip to its second. */
} cria_tile_job;

/* How one level multiplies by one weight type. */
typedef struct cria_product {
    /* Takes a multiple of 32 values, at most a chunk. NULL if the type takes floats. Types with the
     * same function and bias can share chunks. */
    void (*quantize)(cria_chunk *out, const float *x, int count, int bias);
    int bias;
    int head; /* Bytes of a block that come before its 32-bit words. */
    void (*multiply)(const cria_tile_job *job);
} cria_product;

/* A matrix of F32, F16 or BF16 whose lines start `step` values apart. */
typedef struct cria_floats {
    const void *data;
    cria_type type;
    size_t step;
} cria_floats;

/* A part of a softmax: its largest logit, and the sum of exp(logit - max). */
typedef struct cria_mass {
    float max, sum;
} cria_mass;

/* One token's inputs to one head of a delta net. The first four have a value per row of the state,
 * and the next two one per column. */
typedef struct cria_delta_token {
    const float *query, *key, *decay;
    const float *decayed_key; /* key * decay */
    const float *value;
    float *out;
    float strength;
} cria_delta_token;

typedef struct cria_kernels {
    const char *name;
    int lanes; /* Rows that a packed strip interleaves. */
    int tile;  /* Rows in a tile, which is one or two strips. Divides CRIA_MAX_TILE. */
    cria_product product[CRIA_TYPE_LIMIT];

    /* y[r][at + j] = the sum of a[r][k] * b[k][j] over k = 0 to depth - 1 in that order, by FMA,
     * for `rows` rows and the 32 columns j. */
    void (*dots)(float *const *y, size_t at, const float *const *a, int rows, cria_floats b,
                 int depth);
    /* out[k * 32 + r] = x[r * stride + k] for 32 rows; `count` is a multiple of 16. */
    void (*transpose)(float *out, const float *x, size_t stride, int count);
    /* For `lanes` rows of 32-bit words: word 0 of each, then word 1 of each, and so on. */
    void (*interleave)(uint8_t *out, const uint8_t *rows, size_t row_size, int words);
    void (*decode)(const cria_type_info *type, const void *data, float *out, size_t count);
    void (*encode)(const cria_type_info *type, const float *x, void *out, size_t count);

    float (*dot)(const float *a, const float *b, int count);
    /* One group. `weight` and `bias` may be NULL. */
    void (*norm)(float *y, const float *x, int count, cria_norm_kind kind, float epsilon,
                 const float *weight, const float *bias);
    /* x[i] = exp(x[i] * scale - max) for begin <= i < end, and 0 for the other i below `size`,
     * which is a multiple of 16. */
    cria_mass (*weigh)(float *x, int size, int begin, int end, float scale);
    /* Merges one more part of a softmax, and its weighted values x, into `total` and y. */
    void (*fold)(float *y, cria_mass *total, const float *x, cria_mass part, int count);

    void (*map)(float *y, const float *x, int count, const cria_map_op *how);
    void (*gate)(float *y, const float *gate, const float *up, int count, const cria_gating *how);
    void (*add)(float *y, const float *a, const float *b, int count);
    void (*multiply)(float *y, const float *a, const float *b, int count);
    void (*scale)(float *y, const float *x, float factor, int count);
    void (*add_scaled)(float *y, const float *x, float factor,
                       int count); /* y = fma(x, factor, y) */
    /* Turns `pairs` pairs of x in place, by `turn`: their cosines, then their sines. */
    void (*rotate)(float *x, const float *turn, int pairs, bool adjacent);

    /* y[i] = function(the sum over j of x[j][i] * weight[j * stride + i], in that order). */
    void (*convolve)(float *y, const float *const *x, int taps, const float *weight, size_t stride,
                     int count, cria_function function);
    /* Advances one head's matrix, in the layout of vector/recurrences.c, over at least one token.
     */
    void (*delta)(float *state, int rows, int columns, const cria_delta_token *tokens, int count);
} cria_kernels;
