#include "place/cut/stages.h"

#include <math.h>

#include "place/cut/gaps.h"

enum {
    WIDEST_CUT = 5, /* Three values cross among a layer's experts, and four around attention. */
    TAIL_GAPS = 8,  /* About a layer, which is enough to even out the others. */
};
/* Passing a value on, in multiply-adds: a GPU's, whose copies run beside its kernels, and those of
 * each thread of a CPU, since all of them wait (Zen 3 on 10 Gbit/s Ethernet). */
static const double GPU_TRAFFIC_COST = 2000, THREAD_TRAFFIC_COST = 300;
/* Every long prompt gains by even stages, and replies only while there are as many at once. */
static const double STEP_WEIGHT = 0.9;

static void assign(int *stage_of, const cria_gaps *gaps, int from, int to, int stage)
{
    for (int i = gaps->at[from].op; i < gaps->at[to].op; i++) stage_of[i] = stage;
}

static void cut_by_shares(int *stage_of, const cria_gaps *gaps, const double *shares, int count)
{
    const cria_gap *at = gaps->at;
    const double total = at[gaps->head + 1].before.weights;
    double all = 0, given = 0;
    for (int s = 0; s < count; s++) all += shares[s];
    for (int stage = 0, from = 0; stage < count; stage++) {
        given += shares[stage];
        const double goal = at[gaps->head].before.weights - total * (1 - given / all);
        const int last = gaps->head - (count - 1 - stage);
        int to = stage == count - 1 ? last : from + 1;
        for (int i = to + 1; i <= last; i++)
            if (fabs(at[i].before.weights - goal) < fabs(at[to].before.weights - goal)) to = i;
        assign(stage_of, gaps, from, to, stage);
        from = to;
    }
    assign(stage_of, gaps, gaps->head, gaps->head + 1, count);
}

cria_status cria_stages_cut(int *stage_of, const cria_plan *plan, const double *shares, int count,
                            cria_error *err)
{
    const cria_type_info *any = cria_type_find(CRIA_F16);
    const cria_backend_options options = {.key_type = any, .value_type = any};
    cria_gaps gaps;
    const cria_status status = cria_gaps_find(&gaps, plan, &options, false, 1, count, err);
    if (status == CRIA_OK) cut_by_shares(stage_of, &gaps, shares, count);
    cria_free(gaps.at);
    return status;
}

typedef struct balance {
    cria_gaps gaps;
    const cria_stage_host *hosts;
    int count;
    bool has_tail;
    int tail;        /* The gap where what follows the last stage begins. */
    bool may_share;  /* Two stages may keep the same rows. */
    double fullness; /* The most that a host may have. */
    /* For the stages up to each, ending at each gap: the least cost, and where that one begins. */
    struct choice {
        double cost;
        int from;
    } * best;
} balance;

/* What a host is given. */
typedef struct load {
    double prompt, step, size, traffic;
    bool shares_rows;
} load;

static void add_ops(load *l, const cria_gap *from, const cria_gap *to)
{
    l->prompt += to->before.prompt - from->before.prompt;
    l->step += to->before.step - from->before.step;
    l->size += to->before.weights - from->before.weights + to->state - from->state + from->shared;
    l->traffic += (double)(from->extra + to->extra);
}

static load load_of(const balance *b, int stage, int from, int to)
{
    const cria_gap *at = b->gaps.at;
    load l = {.shares_rows = at[from].shared > 0 || (to < b->gaps.head && at[to].shared > 0)};
    add_ops(&l, &at[from], &at[to]);
    if (stage == (b->has_tail ? 0 : b->count - 1)) add_ops(&l, &at[b->tail], &at[b->gaps.head + 1]);
    return l;
}

typedef double stage_cost(const balance *b, int stage, load l);

/* The part of its room that a host fills. */
static double fullness(const balance *b, int stage, load l)
{
    if (l.shares_rows && !b->may_share) return INFINITY;
    return l.size / (double)CRIA_MAX(b->hosts[stage].room, 1);
}

static double duration(const balance *b, int stage, load l)
{
    if (fullness(b, stage, l) > b->fullness) return INFINITY;
    const cria_effort *all = &b->gaps.at[b->gaps.head + 1].before;
    const double whole = CRIA_MAX(all->prompt, 1);
    const double share = CRIA_MAX(l.prompt / whole, STEP_WEIGHT * l.step / all->step);
    const cria_stage_host *host = &b->hosts[stage];
    const double passing = host->is_gpu ? GPU_TRAFFIC_COST : THREAD_TRAFFIC_COST * host->speed;
    return (share + passing * l.traffic / whole) / host->speed;
}

static struct choice *choice_at(const balance *b, int stage, int gap)
{
    return &b->best[(size_t)stage * ((size_t)b->gaps.head + 1) + (size_t)gap];
}

/* The least that the costliest stage can cost, over all cuts before the tail. */
static double minimise_stages(const balance *b, stage_cost *cost)
{
    for (int stage = 0; stage < b->count; stage++)
        for (int to = stage < b->count - 1 ? stage + 1 : b->tail; to <= b->tail; to++) {
            struct choice best = {INFINITY, stage};
            for (int from = stage; from < (stage ? to : 1); from++) {
                const double earlier = stage ? choice_at(b, stage - 1, from)->cost : 0;
                if (earlier >= best.cost) continue;
                const double own = cost(b, stage, load_of(b, stage, from, to));
                if (own < best.cost) best = (struct choice){CRIA_MAX(earlier, own), from};
            }
            *choice_at(b, stage, to) = best;
        }
    return choice_at(b, b->count - 1, b->tail)->cost;
}

/* The same over all tails too, of which the shortest wins a tie. Leaves the best in `b`. */
static double minimise(balance *b, stage_cost *cost)
{
    const int head = b->gaps.head;
    const int longest = b->has_tail && b->count > 1 ? CRIA_MAX(head - TAIL_GAPS, b->count) : head;
    double least = INFINITY;
    int best = head;
    for (b->tail = head; b->tail >= longest; b->tail--) {
        const double own = minimise_stages(b, cost);
        if (own < least) best = b->tail;
        least = CRIA_MIN(least, own);
    }
    b->tail = best;
    return minimise_stages(b, cost);
}

static void cut_by_time(int *stage_of, balance *b)
{
    b->may_share = minimise(b, fullness) > 1;
    b->fullness = b->may_share ? fmax(minimise(b, fullness), 1) : 1;
    minimise(b, duration);
    assign(stage_of, &b->gaps, b->tail, b->gaps.head + 1, b->has_tail ? b->count : b->count - 1);
    for (int stage = b->count - 1, to = b->tail; stage >= 0; stage--) {
        const int from = choice_at(b, stage, to)->from;
        assign(stage_of, &b->gaps, from, to, stage);
        to = from;
    }
}

cria_status cria_stages_balance(int *stage_of, const cria_plan *plan,
                                const cria_backend_options *options, const cria_stage_host *hosts,
                                int count, bool tail, cria_error *err)
{
    balance b = {.hosts = hosts, .count = count, .has_tail = tail};
    cria_status status =
        cria_gaps_find(&b.gaps, plan, options, hosts[0].is_gpu, WIDEST_CUT, count, err);
    if (status == CRIA_OK) b.best = cria_alloc((size_t)count * (b.gaps.head + 1), sizeof *b.best);
    if (b.best) cut_by_time(stage_of, &b);
    else if (status == CRIA_OK) status = cria_fail_memory(err);
    cria_free(b.best);
    cria_free(b.gaps.at);
    return status;
}
