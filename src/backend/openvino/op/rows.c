/* The small ops that turn one token's values into another. */
#include "backend/openvino/translate.h"

/* log(1 + e) would lose a small e, which a delta net then multiplies by up to hundreds. So this is
 * the series of 2 atanh(e / (2 + e)), for e = exp(-|x|). */
static ir_node softplus(ir_node x)
{
    const ir_node e = ir_unary("Exp", ir_scale(ir_unary("Abs", x), -1));
    const ir_node z = ir_binary("Divide", e, ir_shift(e, 2)), square = ir_multiply(z, z);
    ir_node sum = ir_number(x.ir, 2.0f / 11);
    for (int power = 9; power > 0; power -= 2)
        sum = ir_shift(ir_multiply(square, sum), 2 / (float)power);
    return ir_add(ir_multiply(sum, z), ir_unary("Relu", x));
}

ir_node cria_ov_apply(cria_function function, ir_node x)
{
    switch (function) {
    case CRIA_FN_IDENTITY: break;
    case CRIA_FN_SIGMOID: return ir_unary("Sigmoid", x);
    case CRIA_FN_SILU: return ir_unary("Swish", x);
    case CRIA_FN_SWISH: return cria_ir_op("Swish", IR_NODES(x, ir_number(x.ir, 1.702f)), 1, " ");
    case CRIA_FN_GELU: return cria_ir_op("Gelu", &x, 1, 1, "approximation_mode='tanh'");
    case CRIA_FN_TANH: return ir_unary("Tanh", x);
    case CRIA_FN_RELU: return ir_unary("Relu", x);
    case CRIA_FN_EXP: return ir_unary("Exp", x);
    case CRIA_FN_SOFTPLUS: return softplus(x);
    case CRIA_FN_SQRT: return ir_unary("Sqrt", x);
    case CRIA_FN_SIGNED_SQRT:
        return ir_multiply(ir_unary("Sign", x),
                           ir_unary("Sqrt", ir_at_least(ir_unary("Abs", x), 1e-6f)));
    case CRIA_FN_RECIPROCAL: return ir_with("Power", x, -1);
    }
    return x;
}

ir_node cria_ov_gate(const cria_gating *gating, ir_node gate, ir_node up)
{
    if (gating->limit_before != 0) gate = ir_at_most(gate, gating->limit_before);
    gate = cria_ov_apply(gating->function, gate);
    if (gating->limit_after != 0) gate = ir_at_most(gate, gating->limit_after);
    if (gating->limit_up != 0) up = ir_clamp(up, gating->limit_up);
    return ir_multiply(gate, ir_shift(up, gating->up_offset));
}

/* Plug-ins know the RMS norm in this form, and give it a kernel whose squares cannot overflow. */
ir_node cria_ov_normalise(ir_node x, cria_norm_kind kind, float epsilon)
{
    if (kind == CRIA_NORM_LAYER) x = ir_subtract(x, ir_reduce("ReduceMean", x, -1));
    const ir_node squares =
        ir_reduce(kind == CRIA_NORM_L2 ? "ReduceSum" : "ReduceMean", ir_with("Power", x, 2), -1);
    return ir_multiply(x, ir_with("Power", ir_unary("Sqrt", ir_shift(squares, epsilon)), -1));
}

/* An input, as [rows, pieces, the rest]. */
static ir_node in_pieces(ov_translation *t, cria_value value, int pieces)
{
    return ir_reshape(cria_ov_value(t, value), IR_LIST(0, pieces, ov_width(t->ov, value) / pieces));
}

static void set_flat(ov_translation *t, cria_value value, ir_node y)
{
    t->values[value] = ir_reshape(y, IR_LIST(0, ov_width(t->ov, value)));
}

/* A norm undoes its input's factor, and its weights take in the output's. */
static void norm(ov_translation *t, const cria_op *op)
{
    const cria_norm_op *how = &op->norm;
    const float in = ov_factor(t->ov, op->in[0]), out = ov_factor(t->ov, op->out[0]);
    ir_node y = ir_reshape(cria_ov_held(t, op->in[0]),
                           IR_LIST(0, ov_width(t->ov, op->in[0]) / how->group, how->group));
    y = cria_ov_normalise(y, how->kind, how->epsilon * in * in);
    if (how->weight_size > how->group) y = ir_reshape(y, IR_LIST(0, -1, how->weight_size));
    y = how->weight ? ir_multiply(y, ir_scale(ir_vector(t->ir, how->weight, how->weight_size), out))
                    : ir_scale(y, out);
    if (how->bias) y = ir_add(y, ir_scale(ir_vector(t->ir, how->bias, how->weight_size), out));
    set_flat(t, op->out[0], y);
}

static ir_node held_as(ov_translation *t, cria_value value, float factor)
{
    return ir_scale(cria_ov_held(t, value), factor / ov_factor(t->ov, value));
}

static void map(ov_translation *t, const cria_op *op)
{
    const cria_map_op *how = &op->map;
    const ir_node y =
        cria_ov_apply(how->function, ir_scale(cria_ov_value(t, op->in[0]), how->before));
    t->values[op->out[0]] = ir_shift(ir_scale(y, how->after), how->offset);
}

static void binary(ov_translation *t, const cria_op *op)
{
    const char *name = op->kind == CRIA_OP_ADD ? "Add" : "Multiply";
    const int width = ov_width(t->ov, op->in[0]), other = ov_width(t->ov, op->in[1]);
    const int repeat = CRIA_MAX(op->binary.repeat, 1);
    const float factor = ov_factor(t->ov, op->out[0]);
    const ir_node a = held_as(t, op->in[0], factor), b = held_as(t, op->in[1], factor);
    if (other == 1 || other == width) t->values[op->out[0]] = ir_binary(name, a, b);
    else
        set_flat(t, op->out[0],
                 ir_binary(name, ir_reshape(a, IR_LIST(0, width / other / repeat, other, repeat)),
                           ir_reshape(b, IR_LIST(0, 1, other, 1))));
}

static void mix(ov_translation *t, const cria_op *op)
{
    const cria_mix_op *how = &op->mix;
    ir_node factors = in_pieces(t, op->in[1], how->transposed ? how->inputs : how->outputs);
    if (how->transposed) factors = ir_transpose(factors, IR_LIST(0, 2, 1));
    set_flat(t, op->out[0], ir_matmul(factors, in_pieces(t, op->in[0], how->inputs), false));
}

static void join(ov_translation *t, const cria_op *op)
{
    ir_node parts[CRIA_OP_INPUTS];
    int count = 0;
    for (; count < CRIA_OP_INPUTS && op->in[count]; count++)
        parts[count] = in_pieces(t, op->in[count], op->pieces);
    set_flat(t, op->out[0], ir_concat(parts, count, 2));
}

static void split(ov_translation *t, const cria_op *op)
{
    const ir_node x = in_pieces(t, op->in[0], op->pieces);
    const int start = ov_width(t->ov, op->out[0]) / op->pieces;
    set_flat(t, op->out[0], ir_slice(x, 2, 0, start));
    set_flat(t, op->out[1], ir_slice(x, 2, start, IR_END));
}

static void dot(ov_translation *t, const cria_op *op)
{
    const int pieces = ov_width(t->ov, op->out[0]);
    const ir_node a = in_pieces(t, op->in[0], pieces), b = in_pieces(t, op->in[1], pieces);
    set_flat(t, op->out[0], ir_reduce("ReduceSum", ir_multiply(a, b), 2));
}

const cria_ov_op cria_ov_norm = {norm}, cria_ov_map = {map}, cria_ov_binary = {binary},
                 cria_ov_mix = {mix}, cria_ov_join = {join}, cria_ov_split = {split},
                 cria_ov_dot = {dot};
