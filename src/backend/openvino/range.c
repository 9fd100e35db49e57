/* Gemma 3 adds norms with huge weights to its residual stream, which reaches about 800,000. An f16
 * ends at 65,504. Only sums and norms read that stream, so a device that computes in f16 can hold
 * it smaller throughout. */
#include "backend/openvino/openvino.h"

#define SMALLER 0x1p-5f

static const cria_op *writer_of(const cria_op *reader, const cria_op *first, cria_value value)
{
    for (const cria_op *op = reader; op-- > first;)
        if (op->out[0] == value) return op;
    return NULL;
}

/* Only a norm, a sum and the host can give a value another factor than 1. */
static void shrink_sum(cria_openvino *ov, const cria_op *sum)
{
    const cria_op *writers[2];
    bool adds_norm = false;
    for (int i = 0; i < 2; i++) {
        writers[i] = writer_of(sum, ov->plan->ops, sum->in[i]);
        adds_norm |= writers[i] && writers[i]->kind == CRIA_OP_NORM;
    }
    if (!adds_norm) return;
    ov->factors[sum->out[0]] = SMALLER;
    for (int i = 0; i < 2; i++)
        if (writers[i] && (writers[i]->kind == CRIA_OP_NORM || cria_ov_is_for_host(writers[i])))
            ov->factors[sum->in[i]] = SMALLER;
}

cria_status cria_ov_choose_factors(cria_openvino *ov, cria_error *err)
{
    const cria_plan *plan = ov->plan;
    ov->factors = cria_arena_alloc(&ov->arena, (size_t)plan->n_values, sizeof *ov->factors);
    if (!ov->factors) return cria_fail_memory(err);
    for (cria_value value = 0; value < plan->n_values; value++) ov->factors[value] = 1;
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++)
        if (op->kind == CRIA_OP_ADD && cria_ov_computes_in_f16(&ov->target)) shrink_sum(ov, op);
    return CRIA_OK;
}

/* Gemma 3n measures a stream by its sum of squares, which outgrows an f16 once its values pass 6.
 * So does all that follows from one, until its root is taken. */
bool cria_ov_meets_squares(const cria_plan *plan, const cria_op *op)
{
    if (op->kind == CRIA_OP_DOT) return op->in[0] == op->in[1];
    for (int i = 0; i < 2 && (op->kind == CRIA_OP_MAP || op->kind == CRIA_OP_MULTIPLY); i++) {
        const cria_op *writer =
            op->in[i] ? writer_of(plan->ops + plan->n_ops, plan->ops, op->in[i]) : NULL;
        if (!writer || (writer->kind == CRIA_OP_MAP && writer->map.function == CRIA_FN_SQRT))
            continue;
        if (cria_ov_meets_squares(plan, writer)) return true;
    }
    return false;
}
