/* OpenVINO's ops, as they would be written in an array language. Operands broadcast as NumPy's. */
#pragma once

#include "backend/openvino/ir.h"

#define IR_NODES(...) (ir_node[]){__VA_ARGS__}, CRIA_COUNT(((ir_node[]){__VA_ARGS__}))

static inline ir_node ir_number(cria_ir *ir, float value)
{
    return cria_ir_constant(ir, IR_F32, (ir_list){0}, &value);
}

static inline ir_node ir_vector(cria_ir *ir, const float *values, int count)
{
    return cria_ir_constant(ir, IR_F32, IR_LIST(count), values);
}

static inline ir_node ir_integers(cria_ir *ir, ir_list list)
{
    return cria_ir_constant(ir, IR_I64, IR_LIST(list.count), list.at);
}

static inline ir_node ir_unary(const char *name, ir_node x)
{
    return cria_ir_op(name, &x, 1, 1, " ");
}

static inline ir_node ir_binary(const char *name, ir_node a, ir_node b)
{
    return cria_ir_op(name, IR_NODES(a, b), 1, "auto_broadcast='numpy'");
}

static inline ir_node ir_add(ir_node a, ir_node b)
{
    return ir_binary("Add", a, b);
}

static inline ir_node ir_subtract(ir_node a, ir_node b)
{
    return ir_binary("Subtract", a, b);
}

static inline ir_node ir_multiply(ir_node a, ir_node b)
{
    return ir_binary("Multiply", a, b);
}

static inline ir_node ir_with(const char *name, ir_node x, float number)
{
    return ir_binary(name, x, ir_number(x.ir, number));
}

static inline ir_node ir_scale(ir_node x, float factor)
{
    return factor == 1 ? x : ir_with("Multiply", x, factor);
}

static inline ir_node ir_shift(ir_node x, float term)
{
    return term == 0 ? x : ir_with("Add", x, term);
}

/* In this order, the CPU's plug-in lets NaN through. */
static inline ir_node ir_at_least(ir_node x, float least)
{
    return ir_binary("Maximum", ir_number(x.ir, least), x);
}

static inline ir_node ir_at_most(ir_node x, float most)
{
    return ir_binary("Minimum", ir_number(x.ir, most), x);
}

/* It joins these two into an op that does not, so x - x brings the NaN back. */
static inline ir_node ir_clamp(ir_node x, float limit)
{
    return ir_add(ir_at_least(ir_at_most(x, limit), -limit), ir_subtract(x, x));
}

/* A size of 0 is x's own on that axis, and one of -1 is what remains. */
static inline ir_node ir_reshape(ir_node x, ir_list shape)
{
    return cria_ir_op("Reshape", IR_NODES(x, ir_integers(x.ir, shape)), 1, "special_zero='true'");
}

static inline ir_node ir_transpose(ir_node x, ir_list axes)
{
    return cria_ir_op("Transpose", IR_NODES(x, ir_integers(x.ir, axes)), 1, " ");
}

/* a b, or a bᵀ */
static inline ir_node ir_matmul(ir_node a, ir_node b, bool transposed)
{
    return cria_ir_op("MatMul", IR_NODES(a, b), 1, "transpose_a='false' transpose_b='%s'",
                      transposed ? "true" : "false");
}

/* Keeps the axis. */
static inline ir_node ir_reduce(const char *name, ir_node x, int axis)
{
    return cria_ir_op(name, IR_NODES(x, ir_integers(x.ir, IR_LIST(axis))), 1, "keep_dims='true'");
}

static inline ir_node ir_concat(const ir_node *parts, int count, int axis)
{
    return cria_ir_op("Concat", parts, count, 1, "axis='%d'", axis);
}

#define IR_END INT32_MAX

/* A negative bound counts from the end. */
static inline ir_node ir_slice(ir_node x, int axis, int64_t first, int64_t end)
{
    return cria_ir_op("Slice",
                      IR_NODES(x, ir_integers(x.ir, IR_LIST(first)),
                               ir_integers(x.ir, IR_LIST(end)), ir_integers(x.ir, IR_LIST(1)),
                               ir_integers(x.ir, IR_LIST(axis))),
                      1, " ");
}
