/* Chooses a token's experts, and weighs them. */
#include <math.h>
#include <string.h>

#include "backend/cpu/cpu.h"

typedef struct buffers {
    float *scores, *ranks, *group_ranks;
    int32_t *groups;
} buffers;

static buffers cut(cria_scratch *scratch, int experts)
{
    const size_t size = CRIA_ROUND_UP((size_t)experts, CRIA_SUM_LANES);
    buffers b = {.scores = cria_cut(scratch, size, sizeof(float))};
    b.ranks = cria_cut(scratch, size, sizeof(float));
    b.group_ranks = cria_cut(scratch, size, sizeof(float));
    b.groups = cria_cut(scratch, size, sizeof(int32_t));
    return b;
}

static void prepare(cria_cpu *cpu, cria_step *step)
{
    cria_scratch local = {0};
    cut(&local,
        CRIA_MAX(cria_width_of(cpu, step->op->in[0]), cria_width_of(cpu, step->op->out[0])));
    cria_reserve(cpu, 0, local.used);
}

/* The indices of the `keep` highest, best first, by insertion. Valid whatever NaNs there are. */
static void find_best(const float *ranks, int count, int32_t *best, int keep)
{
    for (int i = 0; i < count; i++) {
        if (i >= keep && !(ranks[i] > ranks[best[keep - 1]])) continue;
        int at = CRIA_MIN(i, keep - 1);
        for (; at > 0 && ranks[i] > ranks[best[at - 1]]; at--) best[at] = best[at - 1];
        best[at] = i;
    }
}

static void drop_weak_groups(const cria_route_op *op, const buffers *b, int experts)
{
    const int size = experts / op->groups;
    for (int g = 0; g < op->groups; g++) {
        const float *ranks = b->ranks + (size_t)g * size;
        int32_t two[2] = {0};
        find_best(ranks, size, two, 2);
        b->group_ranks[g] = ranks[two[0]] + (op->groups_by_best ? 0 : ranks[two[1]]);
    }
    find_best(b->group_ranks, op->groups, b->groups, op->groups);
    for (int i = op->groups_used; i < op->groups; i++)
        for (int e = 0; e < size; e++) b->ranks[b->groups[i] * size + e] = -INFINITY;
}

/* In place, with room up to a multiple of 16. */
static void softmax(const cria_kernels *k, float *x, int count)
{
    k->scale(x, x, 1 / k->weigh(x, CRIA_ROUND_UP(count, CRIA_SUM_LANES), 0, count, 1).sum, count);
}

static void score(const cria_kernels *k, cria_router function, float *x, int count)
{
    if (function == CRIA_ROUTER_SOFTMAX) softmax(k, x, count);
    if (function == CRIA_ROUTER_SIGMOID)
        k->map(x, x, count, &(cria_map_op){CRIA_FN_SIGMOID, 1, 1, 0});
    if (function == CRIA_ROUTER_SQRT_SOFTPLUS) {
        k->map(x, x, count, &(cria_map_op){CRIA_FN_SOFTPLUS, 1, 1, 0});
        k->map(x, x, count, &(cria_map_op){CRIA_FN_SQRT, 1, 1, 0});
    }
}

static void route(const cria_cpu *cpu, const cria_step *step, const cria_row *row, int thread)
{
    const cria_op *op = step->op;
    const cria_route_op *how = &op->route;
    const int experts = cria_width_of(cpu, op->in[0]), chosen = cria_width_of(cpu, op->out[0]);
    int32_t *ids = cria_ints_of(cpu, row, op->out[0]);
    float *weights = cria_floats_of(cpu, row, op->out[1]);
    cria_scratch local = cria_local_scratch(cpu, thread);
    const buffers b = cut(&local, CRIA_MAX(experts, chosen));

    memcpy(b.scores, cria_floats_of(cpu, row, op->in[0]), (size_t)experts * sizeof(float));
    score(&cpu->k, how->function, b.scores, experts);
    if (op->in[1]) {
        memcpy(ids, cria_ints_of(cpu, row, op->in[1]), (size_t)chosen * sizeof *ids);
    } else {
        memcpy(b.ranks, b.scores, (size_t)experts * sizeof(float));
        if (how->bias) cpu->k.add(b.ranks, b.ranks, how->bias, experts);
        if (how->groups > 1) drop_weak_groups(how, &b, experts);
        find_best(b.ranks, experts, ids, chosen);
    }

    float sum = 0, *picked = b.ranks;
    for (int c = 0; c < chosen; c++) {
        /* A damaged table of ids shows as NaN in the logits. */
        const bool valid = ids[c] >= 0 && ids[c] < experts;
        picked[c] = valid ? b.scores[ids[c]] : NAN;
        if (!valid) ids[c] = 0;
    }
    if (how->function == CRIA_ROUTER_SOFTMAX_AFTER) softmax(&cpu->k, picked, chosen);
    for (int c = 0; c < chosen; c++) sum += picked[c];
    for (int c = 0; c < chosen; c++) {
        weights[c] = (how->normalise ? picked[c] / (sum + 1e-20f) : picked[c]) * how->scale;
        if (how->expert_scale) weights[c] *= how->expert_scale[ids[c]];
    }
}

const cria_cpu_op cria_cpu_route = {.prepare = prepare, .row = route};
