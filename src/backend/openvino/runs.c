/* Cuts a plan into runs. */
#include "backend/openvino/layout.h"
#include "backend/openvino/openvino.h"

enum {
    USUAL_RUNS = 8,
    LEAST_BYTES = 64 << 20,
    MOST_BYTES = 1 << 30,
    HEAD_ROWS = 4,     /* In one shape, a reply's token pays for all these rows of logits. */
    SCORES = 64 << 20, /* In all the graphs together, */
    FEWEST_ROWS = 4,   /* unless this many rows have more. */
};

bool cria_ov_is_in_graph(const cria_openvino *ov, const cria_op *op)
{
    return !cria_ov_is_for_host(op) && cria_op_need(op, ov->needs);
}

static size_t weights_of(const cria_openvino *ov, const cria_op *op)
{
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    size_t size = 0;
    for (int m = cria_op_matrices(op, matrices); m-- > 0;)
        size +=
            cria_ov_layout(&ov->target, matrices[m], op->layer).size * (size_t)matrices[m]->count;
    return size;
}

/* A run ends with the layer that gives it these weights. Each costs a call at every step, and room
 * of its own for attention, but compiling holds one's weights twice. */
static size_t full_size(const cria_openvino *ov)
{
    size_t size = 0;
    for (const cria_op *op = ov->plan->ops; op < ov->plan->ops + ov->plan->n_ops; op++)
        size += weights_of(ov, op);
    return CRIA_MIN(CRIA_MAX(size / USUAL_RUNS, LEAST_BYTES), MOST_BYTES);
}

/* A run computes all its ops for the tokens that any of them needs. So one ends where no later op
 * needs as many: after the last store. */
static bool needs_fewer_from(const cria_openvino *ov, const cria_op *from, cria_need need)
{
    for (const cria_op *op = from; op < ov->plan->ops + ov->plan->n_ops; op++)
        if (!cria_ov_is_for_host(op) && cria_op_need(op, ov->needs) >= need) return false;
    return true;
}

/* The output head has a run to itself, even if a draft head's state comes after it. */
static bool is_at_head(const cria_openvino *ov, const cria_op *op, cria_need need)
{
    return need && (need == CRIA_NEED_LOGITS) != (cria_op_need(op, ov->needs) == CRIA_NEED_LOGITS);
}

static bool waits_for_run(const cria_openvino *ov, const ov_run *run, const cria_op *host)
{
    for (const cria_op *op = ov->plan->ops + run->first; host->in[0] && op < host; op++)
        for (int o = 0; o < CRIA_OP_OUTPUTS; o++)
            if (op->out[o] == cria_whole(ov->plan, host->in[0])) return true;
    return false;
}

static void count_heads(const cria_openvino *ov, ov_run *run, const cria_attention_op *how)
{
    if (how->source->window) return;
    run->heads = CRIA_MAX(run->heads, how->heads);
    run->sharers = CRIA_MAX(run->sharers, how->heads / ov->plan->states[how->source->keys].parts);
}

/* The host does its ops when it comes to them. A graph may go on past a send, and then runs ahead
 * of it, but can take nothing more from the host. So a layer whose experts are elsewhere has one
 * graph, which gives their input and the router's logits, and goes on to any shared expert. */
static void extend(const cria_openvino *ov, ov_run *run, size_t full)
{
    const cria_op *ops = ov->plan->ops;
    size_t size = 0;
    bool remembers = false;
    run->due = ov->plan->n_ops;
    for (int i = run->first; i < ov->plan->n_ops; i++) {
        if (cria_ov_is_for_host(&ops[i]) && i < run->due && waits_for_run(ov, run, &ops[i]))
            run->due = i;
        if (cria_ov_is_for_host(&ops[i]) && i >= run->due && ops[i].out[0]) break;
        if (!cria_ov_is_in_graph(ov, &ops[i])) continue;
        if (needs_fewer_from(ov, &ops[i], run->need) || is_at_head(ov, &ops[i], run->need)) break;
        if (size >= full && ops[i].layer != ops[run->end - 1].layer) break;
        run->end = i + 1;
        run->need = CRIA_MAX(run->need, cria_op_need(&ops[i], ov->needs));
        size += weights_of(ov, &ops[i]);
        remembers |= ops[i].state || ops[i].kind == CRIA_OP_ATTENTION;
        if (ops[i].kind == CRIA_OP_ATTENTION) count_heads(ov, run, &ops[i].attention);
    }
    run->due = CRIA_MIN(run->due, run->end);
    const bool one_shape = cria_ov_has_one_shape(&ov->target);
    run->most = one_shape && run->need == CRIA_NEED_LOGITS && !remembers ? HEAD_ROWS : ov->tile;
    run->shapes = one_shape ? run->most : 2 * run->most - 1;
}

/* Each graph keeps room of its own for attention's scores, and a mixture has one for every layer.
 * With whole tiles, gpt-oss would need 12 times as much for them as for its keys and values. */
int64_t cria_ov_most_scores(const cria_openvino *ov, int64_t seen)
{
    if (cria_ov_has_one_shape(&ov->target) || !ov->heads) return ov->tile * seen;
    return CRIA_MIN(ov->tile * seen, CRIA_MAX(SCORES / ov->heads, FEWEST_ROWS * seen));
}

cria_status cria_ov_cut(cria_openvino *ov, cria_error *err)
{
    const cria_plan *plan = ov->plan;
    ov->needs = cria_arena_alloc(&ov->arena, (size_t)plan->n_values, sizeof *ov->needs);
    ov->runs = cria_arena_alloc(&ov->arena, (size_t)plan->n_ops, sizeof *ov->runs);
    if (!ov->needs || !ov->runs) return cria_fail_memory(err);
    cria_plan_needs(plan, ov->needs);
    const size_t full = full_size(ov);
    for (int i = 0; i < plan->n_ops; i++) {
        if (!cria_ov_is_in_graph(ov, &plan->ops[i])) continue;
        ov_run *run = &ov->runs[ov->n_runs++];
        run->first = i;
        extend(ov, run, full);
        ov->heads += run->heads;
        i = run->end - 1;
    }
    return CRIA_OK;
}
