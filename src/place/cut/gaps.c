#include "place/cut/gaps.h"

/* Each of these three goes through a list that has a gap for every op, and one for the end. */

static void add_efforts(cria_gap *all, const cria_plan *plan, const cria_need *needs,
                        const cria_backend_options *options, bool on_gpu)
{
    for (int i = 0; i < plan->n_ops; i++) {
        const cria_effort own = cria_op_effort(plan, &plan->ops[i], needs, options, on_gpu);
        const cria_effort sum = all[i].before;
        all[i + 1].op = i + 1;
        all[i + 1].before =
            (cria_effort){sum.prompt + own.prompt, sum.step + own.step, sum.weights + own.weights};
    }
}

static void add_crossings(cria_gap *all, const cria_plan *plan, int *last_reader)
{
    for (int i = 0; i < plan->n_ops; i++)
        for (int j = 0; j < CRIA_OP_INPUTS; j++)
            last_reader[cria_whole(plan, plan->ops[i].in[j])] = i;
    for (int i = 0; i < plan->n_ops; i++) {
        const cria_op *op = &plan->ops[i];
        for (int o = 0; o < CRIA_OP_OUTPUTS && op->out[o]; o++)
            for (int at = i + 1; at <= last_reader[op->out[o]]; at++)
                all[at].crossing += plan->values[op->out[o]].width;
    }
}

/* Rows are kept where they are read, wherever their store is. `last_user` holds 1 + an op. */
static void add_states(cria_gap *all, const cria_plan *plan, int *last_user,
                       const cria_backend_options *options)
{
    for (int i = 0; i < plan->n_ops; i++) {
        cria_op op = plan->ops[i];
        cria_state *used[CRIA_OP_SOURCES + 1];
        int count = cria_op_sources(&op, used);
        if (op.state && op.kind != CRIA_OP_STORE) used[count++] = &op.state;
        all[i + 1].state = all[i].state;
        while (count-- > 0) {
            const cria_state state = *used[count];
            const double size = cria_state_size(&plan->states[state], options);
            if (!last_user[state]) all[i + 1].state += size;
            for (int at = last_user[state]; at && at <= i; at++) all[at].shared += size;
            last_user[state] = i + 1;
        }
    }
}

/* Of gaps with only light ops between them, keeps the first of those that least crosses. */
static int keep_cuts(cria_gap *all, const cria_plan *plan, int widest)
{
    int head = plan->n_ops - 1, kept = 1;
    while (head > 0 && (plan->ops[head].draft || plan->ops[head].kind != CRIA_OP_LINEAR)) head--;
    const cria_gap output = all[head], end = all[plan->n_ops];
    int64_t between_layers = 0;
    for (int i = 1; i < head; i++) {
        cria_gap gap = all[i];
        const int layer = plan->ops[i].layer;
        if (layer != plan->ops[i - 1].layer) between_layers = gap.crossing;
        if (layer < 0 || gap.crossing > widest * between_layers ||
            gap.before.step == output.before.step)
            continue;
        gap.extra = CRIA_MAX(gap.crossing - between_layers, 0);
        if (kept == 1 || gap.before.step > all[kept - 1].before.step) all[kept++] = gap;
        else if (gap.extra < all[kept - 1].extra) all[kept - 1] = gap;
    }
    all[kept] = output;
    all[kept + 1] = end;
    return kept;
}

cria_status cria_gaps_find(cria_gaps *gaps, const cria_plan *plan,
                           const cria_backend_options *options, bool on_gpu, int widest, int stages,
                           cria_error *err)
{
    cria_gap *all = gaps->at = cria_alloc((size_t)plan->n_ops + 2, sizeof *all);
    cria_arena scratch = {0};
    cria_need *needs = cria_arena_alloc(&scratch, (size_t)plan->n_values, sizeof *needs);
    int *last_reader = cria_arena_alloc(&scratch, (size_t)plan->n_values, sizeof *last_reader);
    int *last_user = cria_arena_alloc(&scratch, (size_t)plan->n_states, sizeof *last_user);
    const bool ok = all && needs && last_reader && last_user;
    if (ok) {
        cria_plan_needs(plan, needs);
        add_efforts(all, plan, needs, options, on_gpu);
        add_crossings(all, plan, last_reader);
        add_states(all, plan, last_user, options);
        gaps->head = keep_cuts(all, plan, widest);
    }
    cria_arena_free(&scratch);
    if (!ok) return cria_fail_memory(err);
    if (gaps->head >= stages) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT,
                     "the model has layers for at most %d ranks or GPUs, not %d; use fewer, or -sm "
                     "tensor",
                     gaps->head, stages);
}
