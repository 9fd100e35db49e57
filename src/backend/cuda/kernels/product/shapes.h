/* The shapes and families of the products' kernels, which products.c chooses among. */
#pragma once

#include "backend/gpu/records/product.h"

enum {
    GPU_FEW_RESIDENT = 3, /* Groups on a multiprocessor. */
    GPU_FEW_SLOTS = 16,   /* Pieces of tiles in a round. Also the most tiles times items. */
    GPU_FEW_CHUNKS = 64,  /* The most items times pieces in a round. */

    /* The tiles in a group of the kernels for many tokens, and the most items in each kind. */
    GPU_TILES = 8,
    GPU_MEDIUM = 64,
    GPU_TILE_SHAPES = 2, /* Wide and narrow. */
    GPU_SMALL_FLOAT_TILES = 2,
    GPU_SMALL_FLOAT_ITEMS = 16,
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
