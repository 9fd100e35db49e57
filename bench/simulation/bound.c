/* In each pass over the layers, an expert that the card does not keep either crosses the link or is
 * computed by the CPU, and both ways read it from RAM. The result of each choice that the CPU
 * computes crosses the link too, since a token's are added in order. The card does all else.
 *
 * The bound has the longest passes that a card takes, gives the CPU the least popular experts, and
 * overlaps everything. It has no padding, no launches and none of the ops between the products. */
#include "bound.h"

#include <math.h>

#include "clock/clock.h"

enum { LONGEST_PASS = 16384 };

typedef struct needs {
    double card;                            /* Seconds, without the experts. */
    double expert_bytes, expert_multiplies; /* Of one pass, and of the whole prompt. */
    double results;                         /* Bytes, of all the choices. */
    double held;                            /* Bytes of the other matrices and of the state. */
    int experts;
} needs;

static double attention_multiplies(const cria_plan *plan, const cria_attention_op *op, int tokens)
{
    const double window = op->source->window ? fmin(op->source->window, tokens) : tokens;
    const double pairs = window * (window + 1) / 2 + (tokens - window) * window;
    return pairs * op->heads * (plan->states[op->source->keys].width + op->value_size);
}

static void add_op(needs *n, const cria_plan *plan, const cria_op *op, int tokens)
{
    const card_rates *card = &machine.card;
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    if (op->kind == CRIA_OP_ATTENTION)
        n->card += attention_multiplies(plan, &op->attention, tokens) / card->halves;
    if (cria_is_ffn(op) && op->in[1])
        n->results += 4.0 * tokens * plan->values[op->in[1]].width * op->ffn.down.rows;
    if (op->kind == CRIA_OP_STORE) {
        const cria_state_info *state = &plan->states[op->state];
        n->held += 2.0 * state->parts * state->width *
                   (state->horizon ? fmin(state->horizon, tokens) : tokens);
    }
    for (int i = 0, count = cria_op_matrices(op, matrices); i < count; i++) {
        const cria_matrix *m = matrices[i];
        const cria_type_info *type = m->tensor->type;
        const double multiplies = (double)m->rows * m->columns * tokens;
        const double bytes = (double)cria_type_size(type, (size_t)m->columns) * m->rows * m->count;
        if (cria_is_ffn(op) && op->in[1]) {
            n->experts = m->count;
            n->expert_bytes += bytes;
            n->expert_multiplies += multiplies * plan->values[op->in[1]].width;
        } else {
            n->held += bytes;
            n->card += multiplies / (type->form == CRIA_FORM_FLOAT ? card->floats : card->integers);
        }
    }
}

double prompt_bound(const cria_plan *plan, int tokens, bound_kind kind)
{
    needs n = {0};
    cria_need *wanted = zeroed((size_t)plan->n_values * sizeof *wanted);
    cria_plan_needs(plan, wanted);
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++)
        if (cria_op_need(op, wanted) == CRIA_NEED_ALL) add_op(&n, plan, op, tokens);
    cria_free(wanted);

    const host_rates *host = &machine.host;
    const double each = n.expert_bytes / n.experts * ceil((double)tokens / LONGEST_PASS);
    const double kept = kind == FULL_CARD
                            ? fmin((machine.card.memory - n.held) / n.expert_bytes, 1) * n.experts
                            : 0;
    const double reading = each * (n.experts - kept) / host->bandwidth;
    double best = INFINITY, cpu_share = 0;
    for (int taken = n.experts; taken > 0; cpu_share += popularity(--taken, n.experts)) {
        const double link =
            (each * fmax(taken - kept, 0) + n.results * cpu_share) / machine.card.link;
        const double cpu = n.expert_multiplies * cpu_share / (host->cores * host->integers) +
                           (kind == WAITING_CPU ? n.card : 0);
        const double card = n.card + n.expert_multiplies * (1 - cpu_share) / machine.card.integers;
        best = fmin(best, fmax(fmax(link, reading), fmax(cpu, card)));
    }
    return n.experts ? best : n.card;
}
