/* Which of a machine's devices runs each op. docs/users/gpus.md gives the rules. */
#pragma once

#include "place/decide/decision.h"

enum { CRIA_EVERY_CARD = -1 };

typedef struct cria_assignment {
    int *part_of; /* Per op: a card, or the number of cards for the CPU. */
    bool is_mixed;
    bool *away;                   /* Per op: its experts are not on the card that has its layer. */
    cria_backend_options options; /* The decision's, with `ram_experts`. */
    cria_error refusals;
    cria_arena arena;
} cria_assignment;

/* Applies the decision to one card's share in a group, or with CRIA_EVERY_CARD to the whole plan.
 * The caller frees out->arena, whatever the outcome. */
cria_status cria_offload_ops(cria_assignment *out, const cria_decision *d, int card,
                             const cria_plan *share, cria_error *err);

/* Fills the decision's rules from -ot. */
cria_status cria_offload_read_rules(cria_decision *d, cria_error *err);

/* Per op, the layer that it moves with: its own, or else the one before it, or the output head. */
void cria_offload_layers(int *layer_of, const cria_decision *d, const cria_plan *share);

static inline bool cria_plan_has_experts(const cria_plan *plan)
{
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++)
        if (cria_has_experts(op)) return true;
    return false;
}

/* An op's matrices or its table. Returns how many. */
int cria_op_tensors(const cria_op *op, const cria_tensor *tensors[CRIA_OP_OUTPUTS]);
