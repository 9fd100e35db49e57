#include "backend/openvino/weights.h"

#include "backend/openvino/nodes.h"

/* The CPU's plug-in expands 16-bit weights to f32, unless it takes the graph for a language
 * model's. It goes by these two ops, so the graph gets a tiny, separate one of each. */
static void pose_as_language_model(cria_ir *ir)
{
    const ir_node zero = cria_ir_constant(ir, IR_F32, IR_LIST(1, 1, 1, 1), &(float){0});
    const ir_node state = cria_ir_op(
        "ReadValue", &zero, 1, 1, "variable_id='v' variable_type='f32' variable_shape='1,1,1,1'");
    const ir_node same =
        cria_ir_op("ScaledDotProductAttention", IR_NODES(state, state, state), 1, "causal='false'");
    cria_ir_op("Assign", &same, 1, 1, "variable_id='v'");
    ir->has_variable = true;
}

static ir_node floats(cria_ir *ir, ir_type type, ir_list shape, size_t at)
{
    const ir_node values = cria_ir_constant_at(ir, type, shape, at);
    return type == IR_F32 ? values : cria_ir_decompress(values);
}

/* The strip that begins at column `first`, as f32, but for its offsets. */
static ir_node strip(cria_ir *ir, const ov_layout *l, size_t at, int first)
{
    const int width = ov_strip_width(l, first);
    const int64_t before = ov_weights_before(l, first, 0);
    const size_t codes_at = at + ov_codes_size(l, before);
    const ir_list flat = IR_LIST(l->rows, width);
    if (!l->group) return floats(ir, l->codes, flat, codes_at);

    const int groups = width / l->group;
    ir_list shape = groups > 1 ? IR_LIST(l->rows, groups, l->group) : flat;
    ir_node w = cria_ir_convert(cria_ir_constant_at(ir, l->codes, shape, codes_at), l->scales);
    shape.at[shape.count - 1] = 1;
    w = ir_multiply(w, cria_ir_constant_at(ir, l->scales, shape,
                                           at + l->scales_at + ov_scales_size(l, before)));
    if (groups > 1) w = ir_reshape(w, flat);
    return l->scales == IR_F32 ? w : cria_ir_convert(w, IR_F32);
}

/* As zero points, offsets would keep the CPU's plug-in from multiplying integers, and make its sums
 * depend on the number of rows. So they meet x's groups apart. A mean cannot overflow an f16. */
static ir_node offset_product(ir_node x, const ov_layout *l, size_t at)
{
    const int groups = l->columns / l->group;
    const ir_node means = ir_reduce("ReduceMean", ir_reshape(x, IR_LIST(0, groups, l->group)), 2);
    return ir_matmul(ir_reshape(means, IR_LIST(0, groups)),
                     floats(x.ir, l->scales, IR_LIST(l->rows, groups), at + l->offsets_at), true);
}

ir_node cria_ov_product(const cria_ov_target *target, ir_node x, const cria_matrix *matrix,
                        int index, int layer)
{
    cria_ir *ir = x.ir;
    const ov_layout l = cria_ov_layout(target, matrix, layer);
    const size_t at = cria_ir_reserve(
        ir, (ir_piece){.size = l.size, .matrix = matrix, .index = index, .layer = layer});
    if (l.verbatim && l.codes != IR_F32 && !ir->has_variable) pose_as_language_model(ir);

    ir_node y = l.has_offsets ? offset_product(x, &l, at) : (ir_node){0};
    for (int first = 0; first < l.columns; first += l.strip) {
        const int width = ov_strip_width(&l, first);
        const ir_node part = ir_matmul(width < l.columns ? ir_slice(x, 1, first, first + width) : x,
                                       strip(ir, &l, at, first), true);
        y = y.ir ? ir_add(y, part) : part;
    }
    if (l.rows > matrix->rows) y = ir_slice(y, 1, 0, matrix->rows);
    if (l.verbatim && matrix->scale) y = ir_scale(y, matrix->scale[index]);
    if (!matrix->bias) return y;
    return ir_add(y, ir_vector(ir, matrix->bias + (size_t)index * matrix->rows, matrix->rows));
}
