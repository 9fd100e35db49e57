/* The arguments of the products' kernels, and the sizes that the host must know.
 *
 * An item is one input of a product: a token, a part of a token, or a token's choice of expert. A
 * row group is some items that meet the same matrix. A piece is 128 columns, or 64 of a matrix of
 * 16-bit floats; where they do not come out even, the first piece is padded in front. */
#pragma once

#include "backend/gpu/records/common.h"

enum {
    GPU_PEAK_MULTIPLIES = 1 << 23, /* By a group of a kernel that only measures the device. */
    GPU_EMBED_THREADS = 128,
    GPU_CHUNK_BYTES = 192, /* A piece of an input, staged in device memory. */
    GPU_FEW_ITEMS = 8,     /* The most in a row group of the kernel "few", */
    GPU_WIDEST = 128,      /* and of any kernel. */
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
    u32 tiles, ahead;             /* In a group; and the rounds that a few job prefetches. */
} gpu_product;
