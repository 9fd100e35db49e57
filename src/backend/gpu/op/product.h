/* Products of stacked matrices with a batch's items. shaders/product.glsl has their arithmetic. */
#pragma once

#include "backend/gpu/runner.h"

typedef struct cria_vk_product {
    vk_matrix matrix;
    cria_address records;
    uint32_t columns, matrices; /* 2 for gate and up together. */
    uint32_t span;              /* Units of an input that share a scale; 0 for floats. */
    uint32_t many;              /* Items in a lot of the kernel for many. */
    cria_kernel stage, for_one, for_few, for_many;
    cria_address staged; /* Its input, in the scratch. Another product of the op may share it. */
    bool stages;
} cria_vk_product;

/* Which matrix each item meets. A token has `per_token` items: its pieces, or its choices. */
typedef struct cria_vk_items {
    uint32_t per_token;
    vk_value ids;               /* Its choices, if the matrices are experts. */
    cria_address lots, members; /* If those have been sorted by expert, */
    uint32_t lot_size, n_lots;  /* into at most this many lots. */
} cria_vk_items;

enum {
    CRIA_FEW = 8,           /* Items in a lot of the kernel for few, */
    CRIA_FEW_UNTIL = 16,    /* which serves batches of up to this many tokens. */
    CRIA_MANY_TOKENS = 64,  /* Items in a lot of the kernel for many, */
    CRIA_MANY_CHOICES = 32, /* or for an expert. */
};

/* Q2_K, with two scales and two offsets to a unit, would spill registers in the larger lot. */
static inline uint32_t cria_vk_large_lot(const cria_type_info *type, bool experts)
{
    return experts || type->type == CRIA_Q2_K ? CRIA_MANY_CHOICES : CRIA_MANY_TOKENS;
}

cria_variant cria_vk_product_variant(const cria_gpu *gpu, const cria_type_info *type,
                                     uint32_t matrices, uint32_t lot);

/* `up` is optional, and has the type of `matrix`. */
void cria_vk_product_prepare(cria_runner *r, cria_vk_product *p, const cria_matrix *matrix,
                             const cria_matrix *up, bool experts);

/* Gives each of `count` products, all of one x in `pieces` pieces, room for its input. */
void cria_vk_products_cut(cria_runner *r, cria_vk_product *products, int count, uint32_t pieces,
                          uint64_t *used);

/* Readies those inputs, and ends with a barrier. */
void cria_vk_products_stage(cria_runner *r, const cria_vk_product *products, int count, vk_value x,
                            uint32_t pieces);

/* Completes `a`, in which the caller gives y, how many items share an input, and any gating. */
void cria_vk_multiply(cria_runner *r, const cria_vk_product *p, const cria_vk_items *items,
                      vk_product_arguments a);
