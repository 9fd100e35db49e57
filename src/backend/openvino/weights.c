#include "backend/openvino/weights.h"

#include "backend/openvino/nodes.h"

/* `shape` begins with the stack, which a single matrix does without. */
static ir_node constant(cria_ir *ir, int index, ir_type type, ir_list shape, size_t offset)
{
    if (index != OV_WHOLE_STACK) {
        shape.count--;
        for (int i = 0; i < shape.count; i++) shape.at[i] = shape.at[i + 1];
    }
    return cria_ir_constant_at(ir, type, shape, offset);
}

static ov_weights constants(const cria_ov_target *target, cria_ir *ir, const cria_matrix *matrix,
                            int index)
{
    ov_weights out = {cria_ov_layout(target, matrix, index)};
    const ov_layout *l = &out.layout;
    const int count = matrix->count, groups = l->group ? l->columns / l->group : 0;
    const size_t at =
        cria_ir_reserve(ir, (ir_piece){.size = l->size, .matrix = matrix, .index = index});
    out.codes = constant(ir, index, l->codes,
                         groups ? IR_LIST(count, l->rows, groups, l->group)
                                : IR_LIST(count, l->rows, l->columns),
                         at);
    if (groups)
        out.scales =
            constant(ir, index, l->scales, IR_LIST(count, l->rows, groups, 1), at + l->scales_at);
    if (l->has_offsets)
        out.offsets =
            constant(ir, index, l->scales, IR_LIST(count, l->rows, groups), at + l->offsets_at);
    return out;
}

ov_weights cria_ov_stack(const cria_ov_target *target, cria_ir *ir, const cria_matrix *matrix)
{
    return constants(target, ir, matrix, OV_WHOLE_STACK);
}

static ir_node widen(ir_node x, ir_type type)
{
    return type == IR_F32 ? x : cria_ir_convert(x, IR_F32);
}

static ir_node decode(const ov_weights *w, ir_list shape)
{
    if (!w->scales.ir) return widen(w->codes, w->layout.codes);
    const ir_node scaled = ir_multiply(cria_ir_convert(w->codes, w->layout.scales), w->scales);
    return widen(ir_reshape(scaled, shape), w->layout.scales);
}

ir_node cria_ov_decode(const ov_weights *weights)
{
    return decode(weights, IR_LIST(-1, weights->layout.rows, weights->layout.columns));
}

ir_node cria_ov_group_sums(const ov_weights *weights, ir_node x)
{
    const int group = weights->layout.group, groups = weights->layout.columns / group;
    return ir_reshape(ir_reduce("ReduceSum", ir_reshape(x, IR_LIST(-1, groups, group)), 2),
                      IR_LIST(-1, groups));
}

ir_node cria_ov_product(const cria_ov_target *target, ir_node x, const cria_matrix *matrix,
                        int index)
{
    const ov_weights w = constants(target, x.ir, matrix, index);
    ir_node y = ir_matmul(x, decode(&w, IR_LIST(matrix->rows, matrix->columns)), true);
    if (w.offsets.ir)
        y = ir_add(y,
                   ir_matmul(cria_ov_group_sums(&w, x), widen(w.offsets, w.layout.scales), true));
    y = ir_scale(y, matrix->scale ? matrix->scale[index] : 1);
    if (!matrix->bias) return y;
    return ir_add(y, ir_vector(x.ir, matrix->bias + (size_t)index * matrix->rows, matrix->rows));
}
