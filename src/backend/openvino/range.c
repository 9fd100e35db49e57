/* An f16 ends at 65,504. What may outgrow it is held smaller, or kept off a device that computes in
 * f16. */
#include "backend/openvino/openvino.h"

#define SMALLER 0x1p-5f

/* Only a norm, a sum and the host can give a value another factor than 1. Gemma 3's residual stream
 * meets no others, so it is smaller throughout, wherever the plan has been cut. */
static bool can_shrink(const cria_op *op)
{
    return op->kind == CRIA_OP_NORM || op->kind == CRIA_OP_ADD || cria_ov_is_for_host(op);
}

cria_status cria_ov_choose_factors(cria_openvino *ov, cria_error *err)
{
    const cria_plan *plan = ov->plan;
    ov->factors = cria_arena_alloc(&ov->arena, (size_t)plan->n_values, sizeof *ov->factors);
    if (!ov->factors) return cria_fail_memory(err);
    for (cria_value value = 0; value < plan->n_values; value++) ov->factors[value] = 1;
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++)
        if (cria_ov_computes_in_f16(&ov->target) && can_shrink(op) &&
            plan->values[op->out[0]].may_be_huge)
            ov->factors[op->out[0]] = SMALLER;
    return CRIA_OK;
}

/* Gemma 3n measures a stream by its sum of squares, which outgrows an f16 once its values pass 6.
 * So does all that follows from one, until its root is taken. */
bool cria_ov_meets_squares(const cria_plan *plan, const cria_op *op)
{
    if (op->kind == CRIA_OP_DOT) return op->in[0] == op->in[1];
    for (int i = 0; i < 2 && (op->kind == CRIA_OP_MAP || op->kind == CRIA_OP_MULTIPLY); i++) {
        const cria_op *writer = cria_op_writing(plan, op->in[i]);
        if (!writer || (writer->kind == CRIA_OP_MAP && writer->map.function == CRIA_FN_SQRT))
            continue;
        if (cria_ov_meets_squares(plan, writer)) return true;
    }
    return false;
}
