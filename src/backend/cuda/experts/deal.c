/* Deals a layer's experts out. The GPU has those that it keeps or that are on their way. Of the
 * rest, it takes those with the most tokens, since an upload costs the same for any number. */
#include <math.h>
#include <string.h>

#include "backend/cuda/experts/experts.h"
#include "backend/usage.h"
#include "base/os/clock.h"

enum {
    /* In tokens. It is longer than that of the CPU's cache, where an expert that was missed has
     * been read anyway, because here a change of mind costs an upload. */
    HALF_LIFE = 256,
    /* The background may upload one expert for so many that the CPU reads. */
    READS_PER_PROMOTION = 16,
    LIKELY_USES = 2, /* An expert that is expected to have so many goes up ahead of its layer. */
};

/* A round of the CPU's has results that take the link about this long, as those of the last are
 * waited for. The lead is overrated a little, since only an idle link is a loss. */
static const double ROUND_SECONDS = 0.4e-3, LEAD_FACTOR = 1.25;

static void count_uses(cuda_experts *s)
{
    const cuda_deal *deal = &s->deal;
    cuda_layer *layer = deal->layer;
    const int tokens = s->g->n_rows;
    const float decay = cria_usage_decay(tokens, HALF_LIFE);
    memset(deal->uses, 0, (size_t)layer->count * sizeof *deal->uses);
    for (int t = 0; t < tokens; t++) {
        u32 *ids = (u32 *)s->frames.data + (size_t)t * layer->step->ram->frame_size;
        for (int c = 0; c < layer->choices; c++)
            deal->uses[ids[c] = CRIA_MIN(ids[c], (u32)layer->count - 1)]++;
    }
    for (int e = 0; e < layer->count; e++) {
        layer->usage[e] = layer->usage[e] * decay + cria_usage_gain(decay, deal->uses[e], tokens);
        deal->rounds[e] = CRIA_NO_ROUND;
    }
}

/* Adds to a list that descends by `uses`, which may be NULL, and then by usage. */
static void insert(int *list, int count, int expert, const int *uses, const float *usage)
{
    for (; count > 0; count--) {
        const int other = list[count - 1], more = uses ? uses[expert] - uses[other] : 0;
        if (more < 0 || (more == 0 && usage[expert] <= usage[other])) break;
        list[count] = other;
    }
    list[count] = expert;
}

/* The layer that this batch will run next, if its lead is worth filling; and for how many rows. */
static cuda_layer *next_layer(const cuda_experts *s, int *rows)
{
    const cria_gpu_backend *g = s->g;
    cuda_layer *layer = s->deal.layer, *next = layer + 1;
    if (next == s->layers + g->ram.n_layers) return NULL;
    const bool for_all = next->step->need == CRIA_NEED_ALL;
    *rows = for_all ? g->n_all : g->n_wanted;
    if (!for_all && next->step->op->draft != layer->step->op->draft) return NULL;
    return *rows * next->choices >= LIKELY_USES * next->count ? next : NULL;
}

/* Lists as many as the link can carry in the next layer's lead, and finds bays for them. */
static void look_ahead(cuda_experts *s)
{
    int rows, count = 0;
    cuda_layer *next = next_layer(s, &rows);
    s->ahead = (cuda_backlog){next, s->likely};
    if (!next) {
        if (s->g->gpu.order.recurs) cria_cuda_set_bays(s, CUDA_LEAST_BAYS);
        return;
    }
    const double upload = cria_cuda_cost(s->link, cria_cuda_work_of(next, 1, 0));
    const int most = (int)CRIA_MIN(ceil(LEAD_FACTOR * next->lead * rows / upload),
                                   next->count - cria_cuda_places(next));
    cria_cuda_set_bays(s, CRIA_MAX(CRIA_CEIL_DIV(most, next->per_wave) + 1, s->n_bays));
    for (int e = 0; e < next->count; e++)
        if (next->slots[e] < 0 && next->usage[e] * (float)rows >= LIKELY_USES &&
            cria_cuda_can_upload(s, next, e))
            insert(s->likely, count++, e, NULL, next->usage);
    s->ahead.count = CRIA_MIN(count, most);
    cria_cuda_choose_batch(s);
}

/* Orders the experts that the GPU has, or soon will. Returns how long the link is still busy. */
static double order_own(cuda_experts *s)
{
    cuda_deal *deal = &s->deal;
    const cuda_layer *layer = deal->layer;
    double busy = s->promotion.count ? cria_cuda_cost(s->link, s->promotion.upload.work) : 0;
    for (const cuda_bay *bay = s->bays; bay < s->bays + s->n_filled; bay++) {
        for (int i = 0; i < bay->count; i++) deal->rounds[bay->experts[i]] = CRIA_ROUND_OF_UPLOADS;
        busy += cria_cuda_cost(s->link, bay->upload.work);
        deal->n_arrived += bay->upload.work.bytes == 0;
    }
    for (int e = 0; e < layer->count; e++)
        if (deal->uses[e] && layer->slots[e] >= 0 && deal->rounds[e] == CRIA_NO_ROUND)
            deal->order[deal->n_ordered++] = e;
    deal->n_kept = deal->n_ordered;
    for (const cuda_bay *bay = s->bays; bay < s->bays + s->n_filled; bay++)
        for (int i = 0; i < bay->count; i++) deal->order[deal->n_ordered++] = bay->experts[i];
    return busy;
}

static bool is_missing(const cuda_deal *deal, int expert)
{
    return deal->uses[expert] && deal->layer->slots[expert] < 0 &&
           deal->rounds[expert] == CRIA_NO_ROUND;
}

/* Lists the others after those: first the `*most` that could go up. Returns how many in all. */
static int order_missing(cuda_experts *s, int *most)
{
    const cuda_deal *deal = &s->deal;
    int *list = deal->order + deal->n_ordered, count = 0;
    for (int e = 0; e < deal->layer->count; e++)
        if (is_missing(deal, e) && cria_cuda_can_upload(s, deal->layer, e))
            insert(list, count++, e, deal->uses, deal->layer->usage);
    *most = count;
    for (int e = 0; e < deal->layer->count; e++)
        if (is_missing(deal, e) && !cria_cuda_can_upload(s, deal->layer, e)) list[count++] = e;
    return count;
}

/* One round's results go up while the CPU computes the next. All take about as long. */
static void make_rounds(cuda_experts *s, const int *experts, int count)
{
    cuda_deal *deal = &s->deal;
    const cuda_layer *layer = deal->layer;
    double all = 0, done = 0, results = 0;
    for (int i = 0; i < count; i++) {
        all += cria_cuda_cost(s->cpu, cria_cuda_work_of(layer, 1, deal->uses[experts[i]]));
        results += (double)(deal->uses[experts[i]] * layer->step->ram->pitch * sizeof(float));
    }
    double rounds = CRIA_MIN(ceil(results * s->link.bytes / ROUND_SECONDS), CUDA_MOST_ROUNDS);
    if (s->g->gpu.info.restless) rounds = 1 + s->deals % 2;
    if (s->g->ram.memory.streamed || !s->trusted) rounds = 1;
    for (int i = 0; i < count; i++) {
        const cuda_work work = cria_cuda_work_of(layer, 1, deal->uses[experts[i]]);
        if (deal->n_rounds < rounds && done >= all * deal->n_rounds / rounds) deal->n_rounds++;
        deal->rounds[experts[i]] = deal->n_rounds - 1;
        deal->work[deal->n_rounds - 1].bytes += work.bytes;
        deal->work[deal->n_rounds - 1].multiplies += work.multiplies;
        done += cria_cuda_cost(s->cpu, work);
    }
}

void cria_cuda_deal(cuda_experts *s, cuda_layer *layer)
{
    cuda_deal *deal = &s->deal;
    const double now = cria_clock();
    *deal = (cuda_deal){layer, deal->uses, deal->rounds, deal->order};
    s->deals++;
    if (s->ahead.layer != layer) cria_cuda_drop_waves(s);
    else layer->lead = (layer->lead + CRIA_MAX(now - s->link_done, 0) / s->g->n_rows) / 2;
    cria_cuda_read_timers(s);
    count_uses(s);
    look_ahead(s);

    int most;
    const double busy = order_own(s);
    const int missing = order_missing(s, &most), taken = cria_cuda_divide(s, missing, most, busy);
    const int *experts = deal->order + deal->n_ordered;
    for (int i = 0; i < taken; i++) deal->rounds[experts[i]] = CRIA_ROUND_OF_UPLOADS;
    deal->n_ordered += taken;
    deal->n_waves = s->n_filled + CRIA_CEIL_DIV(taken, layer->per_wave);
    s->due = (cuda_backlog){layer, experts, taken};
    s->link_done = now + busy + cria_cuda_cost(s->link, cria_cuda_work_of(layer, taken, 0));
    cria_cuda_fill_bays(s);
    make_rounds(s, experts + taken, missing - taken);
    s->credit = CRIA_MIN(s->credit + (double)(missing - taken) / READS_PER_PROMOTION, 2);
}
