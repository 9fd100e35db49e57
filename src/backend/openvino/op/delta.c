/* The gated delta net, in closed form over a tile. S is a head's matrix at the tile's start. Token
 * i has the strength s[i]; what decay leaves by then is f[i] of S, and F[i][j] of token j's part:
 *
 *     error[i] = value[i] - f[i] Sᵀ key[i]
 *     U        = (I + A)⁻¹ diag(s), where A[i][j] = s[i] key[i] · key[j] for j < i
 *     y        = f Q S + (F ∘ (lower(Q Kᵀ) U)) errors
 *     next S   = f[last] S + Kᵀ U (F[last] errors)
 *
 * A token's term for any later one is exactly zero, so that those change none of its bits. Tensors
 * are [1, heads, positions, width]. */
#include "backend/openvino/op/delta_state.h"

#include <math.h>

#include "base/limits.h"

#define UNIT_EPSILON 1e-6f
#define LEAST_LOG (-28.0f) /* Of a decay. Less would make products denormal, and so slow. */

typedef struct net {
    ov_translation *t;
    const cria_op *op;
    ir_node matrices; /* S */
    /* The step's queries and then its keys. A product with both reads S once, and never has a
     * single row, for which the CPU's plug-in would add in another order. */
    ir_node both;
    /* Of the whole tile. `decays` are logarithms, in one row for each head. `inverse` is U. */
    ir_node keys, errors, decays, inverse;
} net;

/* 1 at a row's own place in the tile, and before it. */
static void give_seen(ov_port *port, const ov_step *step)
{
    float *seen = port->data;
    for (int row = 0; row < step->rows; row++)
        for (int i = 0; i < OV_TILE; i++)
            *seen++ = (float)(i <= step->position % OV_TILE + ov_token_of(step, row));
}

static void give_one(ov_port *port, const ov_step *step)
{
    (void)step;
    if (port->sizes.at[0]) *(float *)port->data = 1;
}

/* Is 1 where i > j, and the highest bit in which they differ is one of `bits`. Without any, it is
 * the identity. */
static ir_node lower_blocks(cria_ir *ir, int bits)
{
    float mask[OV_TILE][OV_TILE] = {0};
    for (int i = 0; i < OV_TILE; i++) {
        mask[i][i] = (float)!bits;
        for (int j = 0; j < i; j++)
            mask[i][j] = (float)((bits & 1 << (31 - __builtin_clz((unsigned)(i ^ j)))) != 0);
    }
    return cria_ir_constant(ir, IR_F32, IR_LIST(OV_TILE, OV_TILE), mask);
}

/* (I + what `a` has below its diagonal)⁻¹, from the inverses of ever larger blocks on that
 * diagonal. A series in powers of `a` would overflow when keys repeat. */
static ir_node invert(ir_node a)
{
    ir_node x = ir_subtract(lower_blocks(a.ir, 0), ir_multiply(a, lower_blocks(a.ir, 1)));
    for (int size = 2; size < OV_TILE; size *= 2) {
        const ir_node joins = ir_multiply(a, lower_blocks(a.ir, size));
        x = ir_subtract(x, ir_matmul(ir_matmul(x, joins, false), x, false));
    }
    return x;
}

typedef struct halves {
    ir_node first, second;
} halves;

static halves halve(ir_node x, int64_t axis)
{
    const ir_node along = cria_ir_constant(x.ir, IR_I64, (ir_list){0}, &axis);
    const ir_node first = cria_ir_op("Split", IR_NODES(x, along), 2, "num_splits='2'");
    return (halves){first, {x.ir, first.layer, first.port + 1}};
}

static ir_node input(const net *n, int which)
{
    return cria_ov_value(n->t, n->op->in[which]);
}

/* As [1, rows, heads, value_size]. */
static ir_node in_heads(const net *n, int which)
{
    const cria_delta_op *how = &n->op->delta;
    return ir_reshape(input(n, which), IR_LIST(1, -1, how->heads, how->value_size));
}

static ir_node swap_axes(ir_node x)
{
    return ir_transpose(x, IR_LIST(0, 2, 1, 3));
}

/* As an RMS norm with weights, whose kernel sums its squares in f32. */
static ir_node to_unit_length(const cria_delta_op *how, ir_node x)
{
    float weights[CRIA_MAX_DELTA_SIZE];
    for (int i = 0; i < how->key_size; i++) weights[i] = 1 / sqrtf((float)how->key_size);
    x = ir_reshape(x, IR_LIST(1, -1, how->key_heads, how->key_size));
    x = cria_ov_normalise(x, CRIA_NORM_RMS, UNIT_EPSILON / (float)how->key_size);
    return swap_axes(ir_multiply(x, ir_vector(x.ir, weights, how->key_size)));
}

/* From a key head's, to that of each head that shares it. */
static ir_node for_heads(const net *n, ir_node x)
{
    const int times = n->op->delta.heads / n->op->delta.key_heads;
    if (times == 1) return x;
    return cria_ir_op("Tile", IR_NODES(x, ir_integers(x.ir, IR_LIST(1, times, 1, 1))), 1, " ");
}

static ir_node log_decays(const cria_delta_op *how, ir_node x)
{
    const ir_list shape = IR_LIST(1, how->heads, 1, 1);
    x = ir_add(x, cria_ir_constant(x.ir, IR_F32, shape, how->decay_bias));
    x = ir_multiply(x, cria_ir_constant(x.ir, IR_F32, shape, how->decay_rate));
    x = cria_ov_apply(how->decay_function, x);
    x = ir_multiply(x, cria_ir_constant(x.ir, IR_F32, shape, how->decay_scale));
    return ir_at_least(x, LEAST_LOG);
}

/* What each row's decays leave of S, and of each token's part. The sums are of just those terms,
 * since a difference of running sums would lose the small ones. */
static ir_node left_of_start(ir_node decays)
{
    return ir_unary("Exp", ir_at_least(ir_reduce("ReduceSum", decays, 3), LEAST_LOG));
}

static ir_node left_of_tokens(ir_node decays)
{
    const ir_node sums = ir_matmul(decays, lower_blocks(decays.ir, OV_TILE - 1), false);
    return ir_unary("Exp", ir_at_least(sums, LEAST_LOG));
}

/* Adds all but the errors of the step's tokens to the tile. */
static void add_tokens(net *n)
{
    const cria_delta_op *how = &n->op->delta;
    n->both = to_unit_length(
        how, ir_concat(IR_NODES(input(n, CRIA_DELTA_QUERY), input(n, CRIA_DELTA_KEY)), 0));
    n->keys = cria_ov_delta_keep(n->t, n->op, OV_DELTA_KEYS, halve(n->both, 2).second);

    ir_node x = ir_concat(IR_NODES(input(n, CRIA_DELTA_DECAY), input(n, CRIA_DELTA_STRENGTH)), 1);
    x = ir_reshape(x, IR_LIST(1, 1, -1, 2 * (int64_t)how->heads));
    x = cria_ov_delta_keep(n->t, n->op, OV_DELTA_LOGITS, x);
    const halves logits = halve(ir_transpose(x, IR_LIST(0, 3, 1, 2)), 1);
    n->decays = log_decays(how, logits.first);

    const ir_node strengths = ir_unary("Sigmoid", logits.second);
    const ir_node a = ir_multiply(for_heads(n, ir_matmul(n->keys, n->keys, true)),
                                  ir_reshape(strengths, IR_LIST(1, how->heads, OV_TILE, 1)));
    n->inverse = ir_multiply(invert(a), strengths);
}

/* Adds their errors, and returns y. */
static ir_node recall(net *n)
{
    const ir_node seen =
        cria_ov_input(n->t, (ov_port){give_seen, IR_F32, IR_LIST(OV_ROWS, OV_TILE)});
    const ir_node decays = ir_multiply(n->decays, seen), left = left_of_start(decays);
    const halves held = halve(ir_matmul(for_heads(n, n->both), n->matrices, false), 2);
    const ir_node errors =
        ir_subtract(swap_axes(in_heads(n, CRIA_DELTA_VALUE)), ir_multiply(held.second, left));
    n->errors = cria_ov_delta_keep(n->t, n->op, OV_DELTA_ERRORS, errors);

    const ir_node scores = ir_multiply(halve(ir_matmul(n->both, n->keys, true), 2).first, seen);
    const ir_node weights =
        ir_multiply(ir_matmul(for_heads(n, scores), n->inverse, false), left_of_tokens(decays));
    return ir_add(ir_matmul(weights, n->errors, false), ir_multiply(held.first, left));
}

/* All of this has OV_ENDS as its first size, and so costs nothing in most of a reply's steps. */
static ir_node next_matrices(const net *n)
{
    const ir_node one = cria_ov_input(n->t, (ov_port){give_one, IR_F32, IR_LIST(OV_ENDS, 1, 1, 1)});
    const ir_node decays = ir_multiply(n->decays, one);
    const ir_node updates =
        ir_matmul(ir_multiply(n->inverse, left_of_tokens(decays)), n->errors, false);
    const ir_node keys = ir_transpose(ir_multiply(n->keys, one), IR_LIST(0, 1, 3, 2));
    return ir_add(ir_matmul(for_heads(n, keys), updates, false),
                  ir_multiply(n->matrices, left_of_start(decays)));
}

/* The queries' scale would only take the norm's squares below an f16's range, so its epsilon is
 * scaled instead. */
static void delta(ov_translation *t, const cria_op *op)
{
    const cria_delta_op *how = &op->delta;
    net n = {t, op, cria_ov_delta_matrices(t, op)};
    add_tokens(&n);
    ir_node y = swap_axes(recall(&n));
    cria_ov_delta_set_next(t, op, next_matrices(&n));

    y = cria_ov_normalise(y, CRIA_NORM_RMS, how->epsilon * (float)how->key_size);
    y = ir_multiply(y, ir_vector(t->ir, how->norm, how->value_size));
    y = ir_multiply(y, cria_ov_apply(how->gate_function, in_heads(&n, CRIA_DELTA_GATE)));
    t->values[op->out[0]] = ir_reshape(y, IR_LIST(-1, how->heads * how->value_size));
}

static const char *refuse(const cria_plan *plan, const cria_op *op,
                          const cria_backend_options *options)
{
    (void)options;
    const bool by_head = plan->values[op->in[CRIA_DELTA_DECAY]].width == op->delta.heads;
    return by_head ? NULL : "a delta net whose channels decay apart";
}

const cria_ov_op cria_ov_delta = {delta, refuse, cria_ov_delta_measure, cria_ov_delta_replay};
