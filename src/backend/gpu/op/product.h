/* Products of stacked matrices with a batch's items. records/product.h explains the words.
 *
 * Up to 8 tokens, and choices that are no more than the experts, go through the kernel "few". So
 * does any batch of a type that must be plain. Otherwise float matrices go through "floats", and
 * the others through "tiles". Both have a wide shape, and a narrow one for small row groups and for
 * grids that would not fill the GPU. The API says what those are. */
#pragma once

#include "backend/gpu/backend.h"
#include "backend/gpu/records/product.h"

/* A group of the kernel multiplies so many tiles by at most so many items. */
typedef struct cria_gpu_shape {
    cria_kernel kernel;
    u32 items, tiles;
} cria_gpu_shape;

typedef struct cria_gpu_product {
    gpu_product job; /* All that does not depend on the batch. */
    cria_kernel stage, few;
    cria_kernel stage_some;      /* For inputs that are made a few row groups at a time. */
    cria_gpu_shape wide, narrow; /* Without kernels, they have the items of `few`. */
    bool needs_staging;          /* Its `few` cannot stage its own inputs. */
} cria_gpu_product;

/* An API's part. The two that prepare also run while a plan is measured, with no device open. */
typedef struct cria_product_calls {
    bool (*multiplies_halves)(const cria_device *device, cria_type type); /* On matrix units. */
    void (*prepare_few)(cria_gpu_backend *g, cria_gpu_product *p);
    void (*prepare_many)(cria_gpu_backend *g, cria_gpu_product *p); /* May leave all to `few`. */
    void (*shape_few)(const cria_device *device, gpu_product *job); /* Sets `tiles` and `ahead`. */
} cria_product_calls;

static inline uint64_t cria_gpu_product_groups(const gpu_product *job)
{
    return (uint64_t)job->n_row_groups *
           CRIA_CEIL_DIV(job->matrices[0].rows, job->tiles * GPU_TILE >> job->paired);
}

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
