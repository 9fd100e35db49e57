/* Products of stacked matrices with a batch's items. records/product.h explains the words.
 *
 * Up to 8 tokens, and choices that are no more than the experts, go through the kernel "few". So
 * does any batch of a type that must be plain. Otherwise float matrices go through "floats", and
 * the others through "tiles". Both have a wide kernel, which a device's choice of shape 1 forbids,
 * and a narrow one, for small row groups and for grids that would not fill the GPU. */
#pragma once

#include "backend/gpu/backend.h"
#include "backend/gpu/records/product.h"

typedef struct cria_gpu_product {
    gpu_product job; /* All that does not depend on the batch. */
    cria_kernel stage, few, wide, narrow;
    cria_kernel stage_some; /* For inputs that are made a few row groups at a time. */
    u32 widest, narrowest;  /* The most items in a row group of the last two, or else of `few`. */
} cria_gpu_product;

/* Which matrix each item meets. A token has `per_token` items: its parts, or its choices. */
typedef struct gpu_items {
    u32 per_token;
    gpu_value ids;                    /* Its choices, if the matrices are experts. */
    cria_address row_groups, members; /* If those have been sorted by expert, */
    u32 n_row_groups, width;          /* into at most so many row groups of at most so many. */
    u32 n_listed, n_matrices; /* If not 0, those hold only so many choices, of so many experts. */
} gpu_items;

/* `up` is optional, and has the type of `matrix`. With `exact`, floats keep the CPU's bits. */
void cria_gpu_product_prepare(cria_gpu_backend *g, cria_gpu_product *p, const cria_matrix *matrix,
                              const cria_matrix *up, bool exact);

/* Gives `count` products of the same `per_token` inputs room to stage them. */
void cria_gpu_products_cut(cria_gpu_backend *g, cria_gpu_product *products, int count,
                           u32 per_token, uint64_t *used);

/* Stages those inputs, unless the products do that themselves. */
void cria_gpu_products_stage(cria_gpu_backend *g, const cria_gpu_product *products, int count,
                             const gpu_items *items, gpu_value x);

void cria_gpu_product_run(cria_gpu_backend *g, const cria_gpu_product *p, const gpu_items *items,
                          gpu_value x, gpu_value y);
