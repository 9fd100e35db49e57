/* The Vulkan back end, as its ops see it. Errors are those of gpu/gpu.h: sticky. */
#pragma once

#include "backend/frames.h"
#include "backend/gpu/records.h"
#include "backend/vulkan/gpu.h"

extern const cria_shader cria_shader_attention, cria_shader_attention_fold, cria_shader_binary,
    cria_shader_compress, cria_shader_convolution, cria_shader_copy, cria_shader_delta,
    cria_shader_dot, cria_shader_embed, cria_shader_log, cria_shader_lots, cria_shader_map,
    cria_shader_mix, cria_shader_ngram, cria_shader_norm, cria_shader_product_few,
    cria_shader_product_few_dot, cria_shader_product_many, cria_shader_product_many_dot,
    cria_shader_product_matrices, cria_shader_rope, cria_shader_route, cria_shader_select_best,
    cria_shader_select_score, cria_shader_sinkhorn, cria_shader_stage, cria_shader_store;

enum { CRIA_LOGIT_ROWS = 64 }; /* The output head runs for this many tokens at a time. */

/* One op, prepared. What the numbers mean is up to its kind. */
typedef struct cria_vk_step {
    const cria_op *op;
    cria_need need;
    bool overlaps; /* With the steps before it, so that it needs no barrier. */
    cria_kernel kernels[3];
    cria_address data[5];
    struct cria_vk_product *products;
    vk_matrix table;
    uint32_t log_offset; /* Of a recurrence's inputs in a line of the log, in words. */
} cria_vk_step;

/* Where a state lives inside its block. Fixed state has only `rows.offset`. */
typedef struct cria_vk_place {
    const cria_type_info *type;
    vk_rows rows;
} cria_vk_place;

typedef struct cria_vk_block {
    cria_address address; /* 0 while the handle is free. */
    int kind;
} cria_vk_block;

typedef struct cria_vk_extent {
    cria_address start, end;
} cria_vk_extent;

typedef struct cria_vk_weights {
    cria_matrix matrix;
    vk_matrix record;
} cria_vk_weights;

typedef struct cria_runner {
    cria_backend backend;
    const cria_plan *plan;
    cria_backend_options options;
    cria_gpu gpu;
    cria_arena arena;
    cria_frames layout;
    cria_vk_step *steps;
    vk_value *values;
    cria_vk_place *places;
    cria_kernel copy, log;
    uint32_t log_width; /* Words in a token's line. */

    cria_vk_weights *weights;
    size_t n_weights, weight_capacity;
    cria_address codebooks[CRIA_TYPE_LIMIT];

    cria_address frames, logits, scratch;
    uint64_t scratch_size;

    /* Blocks are cut from slabs. `used` lists them by address. */
    cria_vk_block *blocks;
    cria_vk_extent *slabs, *used;
    size_t block_capacity, n_slabs, slab_capacity, reserved_slabs, n_used, used_capacity;

    /* The batch that is running. Tokens that want outputs take the first rows, so every op runs
     * for rows 0 to n - 1. `tables` is made on the host, and copied to `tables_address`. */
    uint8_t *tables;
    int32_t *tokens;
    size_t tables_size, tables_used;
    cria_address tables_address, rows, spans;
    int n_all, n_wanted, n_spans, longest_span, last_position;
    bool tentative;        /* Some span is. */
    int first_row, n_rows; /* Those that the current op runs for. */
    cria_op_profile work;
} cria_runner;

/* An op kind. `prepare` compiles, uploads and reserves; `record` adds commands for the current
 * rows, and must not allocate. */
typedef struct cria_vk_op {
    void (*prepare)(cria_runner *r, cria_vk_step *step);
    void (*record)(cria_runner *r, const cria_vk_step *step);
    bool light; /* It has no barrier within it, uses no scratch and reads no state. */
} cria_vk_op;

extern const cria_vk_op *const cria_vk_ops[CRIA_OP_KINDS];

static inline vk_value cria_vk_from_row(vk_value value, int row)
{
    value.address += (uint64_t)row * value.stride * sizeof(float);
    return value;
}

/* From the current op's first row on. All zeros for no value. */
static inline vk_value cria_vk_value(const cria_runner *r, cria_value value)
{
    return cria_vk_from_row(r->values[value], r->layout.homes[value].in_logits ? 0 : r->first_row);
}

static inline cria_address cria_vk_rows(const cria_runner *r)
{
    return r->rows + (uint64_t)r->first_row * sizeof(vk_row);
}

static inline uint32_t cria_vk_width(const cria_runner *r, cria_value value)
{
    return r->values[value].width;
}

static inline cria_address cria_vk_floats(cria_runner *r, const float *data, size_t count)
{
    return cria_gpu_constant(&r->gpu, data, count * sizeof *data);
}

/* Cuts scratch memory. `*used` starts at 0 in each op, since nothing lasts from one to the next. */
static inline cria_address cria_vk_cut(cria_runner *r, uint64_t *used, uint64_t size)
{
    const uint64_t at = *used;
    *used += CRIA_ROUND_UP(size, 256);
    r->scratch_size = CRIA_MAX(r->scratch_size, *used);
    return r->scratch + at;
}

/* For shaders that give an invocation each of `width` things in each current row. */
static inline cria_grid cria_vk_across(const cria_runner *r, uint64_t width)
{
    return (cria_grid){CRIA_CEIL_DIV(width, 64), (uint64_t)r->n_rows, 1};
}

static inline void cria_vk_count(cria_runner *r, uint64_t bytes, uint64_t multiplies)
{
    r->work.bytes += bytes;
    r->work.multiplies += multiplies;
    cria_gpu_count_work(&r->gpu, multiplies);
}

#define CRIA_KERNEL(r, name, ...)                                                                  \
    cria_gpu_kernel(&(r)->gpu, (cria_variant){&cria_shader_##name, {__VA_ARGS__}})
#define CRIA_DISPATCH(r, kernel, arguments, ...)                                                   \
    cria_gpu_dispatch(&(r)->gpu, kernel, &(arguments), sizeof(arguments), __VA_ARGS__)

/* layout.c */
uint32_t cria_vk_tile_size(const cria_type_info *type, int columns, int height);
vk_matrix cria_vk_matrix(cria_runner *r, const cria_matrix *matrix); /* Uploads it, once. */

/* blocks.c */
void cria_vk_place_states(cria_runner *r);
void cria_vk_reserve_blocks(cria_runner *r, uint64_t size);
cria_status cria_vk_block_new(cria_backend *backend, int kind, cria_block *out, cria_error *err);
void cria_vk_block_free(cria_backend *backend, cria_block block);
void cria_vk_block_copy(cria_backend *backend, cria_block to, cria_block from);
void cria_vk_block_export(cria_backend *backend, cria_block block, void *bytes);
void cria_vk_block_import(cria_backend *backend, cria_block block, const void *bytes);

/* batch.c. Rows in the host's memory are in the order of the batch. */
size_t cria_vk_tables_size(const cria_runner *r);
cria_status cria_vk_lay_out_batch(cria_runner *r, const cria_batch *batch, cria_error *err);
void cria_vk_put_rows(cria_runner *r, vk_value to, const void *from, bool all);
void cria_vk_get_rows(cria_runner *r, void *to, vk_value from, bool all);

/* run.c */
cria_status cria_vk_run(cria_backend *backend, const cria_batch *batch, cria_error *err);
void cria_vk_replay(cria_backend *backend, cria_block fixed, cria_block log, int count);

/* op/recurrence.c: saves a recurrence's inputs in the tentative spans' logs, or restores them. */
void cria_vk_log(cria_runner *r, const cria_vk_step *step, bool restores);
