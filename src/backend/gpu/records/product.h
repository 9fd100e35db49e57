/* The arguments of the products' kernels, and the sizes that the host must know.
 *
 * An item is one input of a product: a token, a part of a token, or a token's choice of expert. A
 * row group is some items that meet the same matrix. A piece is 128 columns, or 64 of a matrix of
 * 16-bit floats; where they do not come out even, the first piece is padded in front. */
#pragma once

#include "backend/gpu/records/common.h"

enum {
    GPU_EMBED_THREADS = 128,
    GPU_CHUNK_BYTES = 192, /* A piece of an input, staged in device memory. */

    GPU_FEW_ITEMS = 8,
    GPU_FEW_RESIDENT = 3, /* Groups on a multiprocessor. */
    GPU_FEW_SLOTS = 16,   /* Pieces of tiles in a round. Also the most tiles times items. */
    GPU_FEW_CHUNKS = 64,  /* The most items times pieces in a round. */

    /* The tiles in a group of the kernels for many tokens, and the most items in each kind. */
    GPU_TILES = 8,
    GPU_WIDEST = 128,
    GPU_MEDIUM = 64,
    GPU_TILE_SHAPES = 2, /* Wide and narrow. */
    GPU_SMALL_FLOAT_TILES = 2,
    GPU_SMALL_FLOAT_ITEMS = 16,
};

/* A form says how a matrix is multiplied. The last two are added to the others. */
enum {
    GPU_FORM_PLAIN,
    GPU_FORM_SUPER,
    GPU_FORM_FLOATS, /* A chain of FMAs. Its inputs are never staged. */
    GPU_FORM_F16,    /* By the matrix units, */
    GPU_FORM_BF16,   /* as is this. */
    GPU_STAGING = 7,
    GPU_FORM_SPLIT = 8, /* Each half of a unit has its own scale or sub-scale. */
    GPU_FORM_OFFSET = 16,
};

/* The items of the two shapes. A narrow one leaves registers for several groups on a
 * multiprocessor. `sm` is NVIDIA's architecture, or 0. From 80 on, copies to shared memory take no
 * registers, and from 86 on, neither do conversions; a light type can then be given more work. */
#define GPU_IS_ROOMY(sm, light) ((sm) >= 86 && (light))
#define GPU_WIDE(sm) ((sm) >= 80 ? GPU_WIDEST : GPU_MEDIUM)
#define GPU_NARROW(sm, light) (GPU_IS_ROOMY(sm, light) ? GPU_MEDIUM : 32)
#define GPU_TILES_FOR(items) ((items) < GPU_MEDIUM ? GPU_TILES / 2 : GPU_TILES)

/* The types with kernels "tiles_NAME_wide" and "tiles_NAME_narrow": the name, type and form, and
 * whether the type is light on registers. */
#define GPU_POPULAR_TYPES(X)                                                                       \
    X(q8_0, Q8_0, GPU_FORM_PLAIN, 1)                                                               \
    X(q4_0, Q4_0, GPU_FORM_PLAIN, 1)                                                               \
    X(q5_0, Q5_0, GPU_FORM_PLAIN, 0)                                                               \
    X(iq4_nl, IQ4_NL, GPU_FORM_PLAIN, 1)                                                           \
    X(mxfp4, MXFP4, GPU_FORM_PLAIN, 1)                                                             \
    X(iq4_xs, IQ4_XS, GPU_FORM_SUPER, 0)                                                           \
    X(q3_k, Q3_K, GPU_FORM_SUPER | GPU_FORM_SPLIT, 0)                                              \
    X(q4_k, Q4_K, GPU_FORM_SUPER | GPU_FORM_OFFSET, 0)                                             \
    X(q5_k, Q5_K, GPU_FORM_SUPER | GPU_FORM_OFFSET, 0)                                             \
    X(q6_k, Q6_K, GPU_FORM_SUPER | GPU_FORM_SPLIT, 0)                                              \
    X(f16, F16, GPU_FORM_F16, 1)                                                                   \
    X(bf16, BF16, GPU_FORM_BF16, 1)

/* The others share a kernel "tiles_NAME" for each form, which is of medium width. */
#define GPU_RARE_FORMS(X)                                                                          \
    X(plain, GPU_FORM_PLAIN)                                                                       \
    X(plain_split, GPU_FORM_PLAIN | GPU_FORM_SPLIT)                                                \
    X(plain_offset, GPU_FORM_PLAIN | GPU_FORM_OFFSET)                                              \
    X(super, GPU_FORM_SUPER)                                                                       \
    X(super_split, GPU_FORM_SUPER | GPU_FORM_SPLIT)                                                \
    X(super_split_offset, GPU_FORM_SUPER | GPU_FORM_SPLIT | GPU_FORM_OFFSET)

/* A token has `per_token` inputs, side by side. These are also the row job "stage"'s arguments. */
typedef struct gpu_inputs {
    gpu_value x;
    u64 staged; /* 0 if the product reads x itself. */
    u32 form, columns, pieces, per_token;
} gpu_inputs;

/* Where a tile's pieces are, in bytes. Padding is placed as if it were stored. */
typedef struct gpu_pieces {
    u32 bodies, rests; /* From one piece to the next. */
    u32 lead;          /* The bodies start so far before the tile, */
    int first_rest;    /* and the rests so far into it. */
    u32 rest_pitch;    /* From row to row. */
    u32 padding;       /* In quarters of the first piece. */
} gpu_pieces;

/* The grid is one line, along which the row groups change fastest. */
typedef struct gpu_product {
    gpu_matrix matrices[2]; /* The second is `up`, if the first is a gate of the same type. */
    gpu_pieces pieces;
    gpu_inputs inputs;
    gpu_value y, ids;
    u64 row_groups, members; /* As the kernel "sort" left them. Otherwise a choice is alone. */
    gpu_gating gating;
    u32 type, paired, follows_up; /* A gate that follows `up` finds its results in y. */
    u32 tokens, per_token;        /* Items; a token's choices may share one input. */
    u32 n_row_groups, width;      /* The most items in one. */
    u32 tiles, ahead;             /* For a few job: in a group, and the rounds to prefetch. */
} gpu_product;
