/* The ops that multiply every token by the same matrices. */
#include "backend/openvino/translate.h"
#include "backend/openvino/weights.h"

static ir_node multiply_groups(ov_translation *t, const cria_op *op, ir_node x,
                               const cria_matrix *matrix)
{
    const int groups = op->linear.groups;
    if (groups <= 1) return cria_ov_product(t->target, x, matrix, 0, op->layer);
    if (matrix->count == 1) {
        x = ir_reshape(x, IR_LIST(-1, matrix->columns));
        return ir_reshape(cria_ov_product(t->target, x, matrix, 0, op->layer),
                          IR_LIST(-1, groups * matrix->rows));
    }
    ir_node *pieces = cria_arena_alloc(&t->ir->arena, (size_t)groups, sizeof *pieces);
    t->ir->failed |= !pieces;
    for (int g = 0; pieces && g < groups; g++)
        pieces[g] = cria_ov_product(t->target,
                                    ir_slice(x, 1, g * matrix->columns, (g + 1) * matrix->columns),
                                    matrix, g, op->layer);
    return pieces ? ir_concat(pieces, groups, 1) : x;
}

static void linear(ov_translation *t, const cria_op *op)
{
    const ir_node x = cria_ov_value(t, op->in[0]);
    for (int m = 0; m < CRIA_OP_OUTPUTS; m++)
        if (op->out[m]) t->values[op->out[m]] = multiply_groups(t, op, x, &op->linear.matrix[m]);
}

static void ffn(ov_translation *t, const cria_op *op)
{
    const cria_ffn_op *how = &op->ffn;
    const ir_node x = cria_ov_value(t, op->in[0]);
    const ir_node gate = cria_ov_product(t->target, x, &how->gate, 0, op->layer);
    const ir_node up = cria_ov_product(t->target, x, &how->up, 0, op->layer);
    t->values[op->out[0]] =
        cria_ov_product(t->target, cria_ov_gate(&how->gating, gate, up), &how->down, 0, op->layer);
}

const cria_ov_op cria_ov_linear = {linear}, cria_ov_ffn = {ffn};
