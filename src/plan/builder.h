/* Builds a plan: one function per op of plan/op.h, which checks shapes and returns the new value.
 *
 * Errors are sticky. After the first, every function does nothing and returns 0, so a caller
 * writes its formulas straight down and looks at `status` once, at the end. */
#pragma once

#include "plan/plan.h"

typedef struct cria_builder {
    cria_plan *plan;
    int layer, draft; /* Given to the ops that follow. */
    cria_status status;
    cria_error *err;
    size_t op_capacity, value_capacity, state_capacity;
} cria_builder;

/* Empties `plan`. The caller frees it, whatever the outcome. */
void cria_builder_start(cria_builder *b, cria_plan *plan, cria_error *err);

/* Unless `condition` holds, fails with CRIA_BAD_MODEL. Returns whether all is still well. */
bool cria_require(cria_builder *b, bool condition, const char *format, ...) CRIA_PRINTF(3);

/* Zeroed memory that lives as long as the plan. NULL after any failure. */
void *cria_builder_alloc(cria_builder *b, size_t count, size_t size);
/* The same, filled with each of `count` values, `times` over. */
const float *cria_repeat(cria_builder *b, const float *values, int count, int times);

/* Values and state. */

int cria_width(const cria_builder *b, cria_value x); /* 1 for no value, so it is safe to divide. */
cria_value cria_slice(cria_builder *b, cria_value x, int offset, int width);
cria_value cria_constant(cria_builder *b, const float *row, int width); /* Borrows `row`. */
cria_value cria_filled(cria_builder *b, float number, int width);
cria_state cria_declare(cria_builder *b, cria_state_info info); /* A stride of 0 means 1. */

/* Some rows of each matrix in a stack, with their biases: one part of a fused tensor. */
cria_matrix cria_matrix_rows(cria_builder *b, cria_matrix whole, int first, int rows);

/* Ops. */

cria_value cria_embed(cria_builder *b, cria_value ids, const cria_tensor *table, float scale);

/* A `group` of 0 is the whole row, and a `weight_size` of 0 is one group. */
cria_value cria_norm(cria_builder *b, cria_value x, cria_norm_op norm);

cria_value cria_linear(cria_builder *b, cria_value x, cria_matrix matrix);
cria_value cria_linear_grouped(cria_builder *b, cria_value x, cria_matrix matrix, int groups);
/* One op for up to CRIA_OP_OUTPUTS products. A matrix with no tensor gives no value. */
void cria_linear_many(cria_builder *b, cria_value x, const cria_matrix *matrices, int count,
                      cria_value *out);

typedef struct cria_choice {
    cria_value ids, weights;
} cria_choice;

/* Picks `used` experts, or takes the optional `ids`. A `scale` of 0 means 1. */
cria_choice cria_route(cria_builder *b, cria_value logits, int used, cria_value ids,
                       cria_route_op route);
cria_value cria_ffn(cria_builder *b, cria_value x, cria_ffn_op ffn);
cria_value cria_experts(cria_builder *b, cria_value x, cria_ffn_op ffn, cria_choice choice);

/* Returns x itself when `dims` is 0. A `stride` or `magnitude` of 0 means 1. */
cria_value cria_rope(cria_builder *b, cria_value x, cria_rope_op rope);

/* Declares rows as wide as x, in one part unless `info` has more, and stores x in them. */
cria_state cria_remember(cria_builder *b, cria_value x, cria_state_info info);

/* The two selections, one per source, are optional. */
cria_value cria_attention(cria_builder *b, cria_value queries, cria_attention_op attention,
                          cria_value first_selection, cria_value second_selection);

/* `weights` is optional. */
cria_value cria_select(cria_builder *b, cria_value queries, cria_value weights,
                       cria_select_op select);

/* Declares the two states of `compress`, stores `values` and the optional `scores`, and pools. */
cria_value cria_compress(cria_builder *b, cria_value values, cria_value scores,
                         cria_compress_op compress);

cria_value cria_sinkhorn(cria_builder *b, cria_value x, cria_sinkhorn_op sinkhorn);

/* Each of the three recurrences declares its own state. */
cria_value cria_convolve(cria_builder *b, cria_value x, cria_convolution_op convolution);
cria_value cria_delta(cria_builder *b, const cria_value in[CRIA_DELTA_INPUTS], cria_delta_op delta);
cria_value cria_ngram(cria_builder *b, cria_value tokens, cria_ngram_op ngram);
/* x as it was for the token before, or zeros: a convolution. */
cria_value cria_delay(cria_builder *b, cria_value x);

cria_value cria_map(cria_builder *b, cria_value x, cria_map_op map);
cria_value cria_apply(cria_builder *b, cria_function function, cria_value x);
cria_value cria_scale(cria_builder *b, cria_value x, float factor);

/* A narrower y repeats along the row: y0 y1 y0 y1. */
cria_value cria_add(cria_builder *b, cria_value x, cria_value y);
cria_value cria_multiply(cria_builder *b, cria_value x, cria_value y);
/* Each value of y scales one of as many equal pieces of x: y0 y0 y1 y1. */
cria_value cria_multiply_pieces(cria_builder *b, cria_value x, cria_value y);

cria_value cria_mix(cria_builder *b, cria_value x, cria_value coefficients, cria_mix_op mix);
cria_value cria_join(cria_builder *b, const cria_value *values, int count, int pieces);
/* Undoes a join of two values: out[0] gets the first `width` columns of each piece. */
void cria_split(cria_builder *b, cria_value x, int pieces, int width, cria_value out[2]);
cria_value cria_dot(cria_builder *b, cria_value x, cria_value y, int pieces);

/* For the function of a new op. */

/* cria_require for shapes; the message names the op and the layer. */
bool cria_fits(cria_builder *b, cria_op_kind kind, bool condition);
bool cria_is_float(const cria_builder *b, cria_value x); /* Both are false for no value. */
bool cria_is_int(const cria_builder *b, cria_value x);
cria_value cria_new_value(cria_builder *b, int64_t width, bool is_int);
cria_value cria_emit(cria_builder *b, cria_op op); /* Appends `op`, and returns its out[0]. */
