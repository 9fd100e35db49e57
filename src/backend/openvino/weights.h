/* A model's matrices, in the forms that OpenVINO's plug-ins keep compressed. */
#pragma once

#include "backend/openvino/layout.h"

/* scale * (x Wᵀ) + bias, for matrix `index` of the stack. x is [rows, columns]. */
ir_node cria_ov_product(const cria_ov_target *target, ir_node x, const cria_matrix *matrix,
                        int index);

/* The constants of a whole stack: weight = code * scale + offset. The stack is the first axis of
 * each, so a Gather may choose from them. A part that the type lacks has no `ir`. */
typedef struct ov_weights {
    ov_layout layout;
    ir_node codes;   /* [count, rows, groups, group], or floats of [count, rows, columns]. */
    ir_node scales;  /* [count, rows, groups, 1] */
    ir_node offsets; /* [count, rows, groups] */
} ov_weights;

ov_weights cria_ov_stack(const cria_ov_target *target, cria_ir *ir, const cria_matrix *matrix);

/* code * scale, as f32 of [count, rows, columns], in the pattern that plug-ins fold into a product.
 * If there are offsets, add their product with the sums of x's groups. */
ir_node cria_ov_decode(const ov_weights *weights);

/* From [tokens, columns] to [tokens, groups]. */
ir_node cria_ov_group_sums(const ov_weights *weights, ir_node x);
