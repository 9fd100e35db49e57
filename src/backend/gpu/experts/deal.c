/* Deals a layer's experts out. The GPU has those that it keeps or that are on their way. Of the
 * rest, it takes those with the most tokens, since an upload costs the same for any number. */
#include <math.h>

#include "backend/gpu/experts/experts.h"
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
 * waited for. */
static const double ROUND_SECONDS = 0.4e-3;

static void count_uses(gpu_experts *s)
{
    const gpu_deal *deal = &s->deal;
    gpu_layer *layer = deal->layer;
    const int tokens = s->g->n_rows;
    const float decay = cria_usage_decay(tokens, HALF_LIFE);
    const int32_t *ids = (const int32_t *)s->shared.data + layer->step->ram->ids;
    cria_choices_sort(&deal->choices, ids, tokens * layer->choices, layer->count);
    for (int e = 0; e < layer->count; e++) {
        layer->usage[e] =
            layer->usage[e] * decay + cria_usage_gain(decay, deal->choices.uses[e], tokens);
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

/* For how many rows a layer will run after the trunk's or a draft head's; 0 if for too few to tell
 * which experts they will use. */
static int rows_ahead(const gpu_experts *s, const gpu_layer *next, int draft)
{
    const cria_gpu_backend *g = s->g;
    if (next == s->layers + g->ram.n_layers) return 0;
    const int rows = next->step->need == CRIA_NEED_ALL ? g->n_all
                     : next->step->op->draft == draft  ? g->n_wanted
                                                       : 0;
    return rows * next->choices >= LIKELY_USES * next->count ? rows : 0;
}

/* Lists the experts that the next layer is likely to use, and finds bays for as many as the link
 * can carry in its lead, or in that of the layer which has just shown its own. */
static void look_ahead(gpu_experts *s, gpu_layer *next, int rows)
{
    s->ahead = (gpu_backlog){rows ? next : NULL, s->likely};
    if (!rows) return;
    int count = 0;
    for (int e = 0; e < next->count; e++)
        if (next->slots[e] < 0 && next->usage[e] * (float)rows >= LIKELY_USES &&
            cria_gpu_can_upload(s, next, e))
            insert(s->likely, count++, e, NULL, next->usage);
    const double lead = CRIA_MAX(next->lead, s->deal.layer->lead) * rows;
    const double most =
        CRIA_MIN(lead / cria_gpu_cost(s->link, cria_gpu_work_of(next, 1, 0)), count);
    cria_gpu_set_bays(s, CRIA_MAX((int)most / next->per_wave + GPU_LEAST_BAYS, s->n_bays));
    s->ahead.count = count;
}

void cria_gpu_begin_sharing(cria_gpu_backend *g, const cria_batch *batch)
{
    gpu_experts *s = g->experts;
    const int rows = batch->draft ? 0 : rows_ahead(s, s->layers, 0);
    cria_gpu_drop_waves(s);
    cria_gpu_use_frames(s, g->n_all);
    if (!rows || g->gpu.order.recurs) cria_gpu_set_bays(s, GPU_LEAST_BAYS);
    look_ahead(s, s->layers, rows);
    cria_gpu_fill_bays(s);
    cria_gpu_choose_batch(s);
}

/* Orders the experts that the GPU has, or soon will. Returns how long the link is still busy. */
static double order_own(gpu_experts *s)
{
    gpu_deal *deal = &s->deal;
    const gpu_layer *layer = deal->layer;
    double busy = s->promotion.count ? cria_gpu_cost(s->link, s->promotion.upload.work) : 0;
    for (const gpu_bay *bay = s->bays; bay < s->bays + s->n_filled; bay++) {
        for (int i = 0; i < bay->count; i++) deal->rounds[bay->experts[i]] = CRIA_ROUND_OF_UPLOADS;
        busy += cria_gpu_cost(s->link, bay->upload.work);
        deal->n_arrived += bay->upload.work.bytes == 0;
    }
    for (int e = 0; e < layer->count; e++)
        if (deal->choices.uses[e] && layer->slots[e] >= 0 && deal->rounds[e] == CRIA_NO_ROUND)
            deal->order[deal->n_ordered++] = e;
    deal->n_kept = deal->n_ordered;
    for (const gpu_bay *bay = s->bays; bay < s->bays + s->n_filled; bay++)
        for (int i = 0; i < bay->count; i++) deal->order[deal->n_ordered++] = bay->experts[i];
    return busy;
}

static bool is_missing(const gpu_deal *deal, int expert)
{
    return deal->choices.uses[expert] && deal->layer->slots[expert] < 0 &&
           deal->rounds[expert] == CRIA_NO_ROUND;
}

/* Lists the others after those: first the `*most` that could go up. Returns how many in all. */
static int order_missing(gpu_experts *s, int *most)
{
    const gpu_deal *deal = &s->deal;
    int *list = deal->order + deal->n_ordered, count = 0;
    for (int e = 0; e < deal->layer->count; e++)
        if (is_missing(deal, e) && cria_gpu_can_upload(s, deal->layer, e))
            insert(list, count++, e, deal->choices.uses, deal->layer->usage);
    *most = count;
    for (int e = 0; e < deal->layer->count; e++)
        if (is_missing(deal, e) && !cria_gpu_can_upload(s, deal->layer, e)) list[count++] = e;
    return count;
}

/* One round's results go up while the CPU computes the next. All take about as long. */
static void make_rounds(gpu_experts *s, const int *experts, int count)
{
    gpu_deal *deal = &s->deal;
    const gpu_layer *layer = deal->layer;
    const double download = cria_gpu_download_time(s);
    double all = 0, done = 0, results = 0;
    for (int i = 0; i < count; i++) {
        all += cria_gpu_cost(s->cpu, cria_gpu_work_of(layer, 1, deal->choices.uses[experts[i]]));
        results += cria_gpu_results_size(deal, experts[i]);
    }
    double rounds = CRIA_MIN(ceil(results * s->link.bytes / ROUND_SECONDS), GPU_MOST_ROUNDS);
    if (s->g->gpu.info.restless) rounds = 1 + s->deals % 2;
    if (s->g->ram.memory.streamed || !s->trusted) rounds = 1;
    for (int i = 0; i < count; i++) {
        const gpu_work work = cria_gpu_work_of(layer, 1, deal->choices.uses[experts[i]]);
        if (deal->n_rounds < rounds && done >= all * deal->n_rounds / rounds) deal->n_rounds++;
        deal->rounds[experts[i]] = deal->n_rounds - 1;
        deal->work[deal->n_rounds - 1].bytes += work.bytes;
        deal->work[deal->n_rounds - 1].multiplies += work.multiplies;
        done += cria_gpu_cost(s->cpu, work);
        deal->ends[deal->n_rounds - 1] = (download + done) / (download + all);
    }
}

void cria_gpu_deal(gpu_experts *s, gpu_layer *layer)
{
    gpu_deal *deal = &s->deal;
    const double now = cria_clock();
    *deal = (gpu_deal){layer, deal->choices, deal->rounds, deal->order};
    s->deals++;
    if (s->ahead.layer != layer) cria_gpu_drop_waves(s);
    else if (layer > s->layers) layer->lead = CRIA_MAX(now - s->link_done, 0) / s->g->n_rows;
    cria_gpu_read_timers(s);
    count_uses(s);
    look_ahead(s, layer + 1, rows_ahead(s, layer + 1, layer->step->op->draft));

    int most;
    const double busy = order_own(s);
    const int missing = order_missing(s, &most), taken = cria_gpu_divide(s, missing, most, busy);
    const int *experts = deal->order + deal->n_ordered;
    for (int i = 0; i < taken; i++) deal->rounds[experts[i]] = CRIA_ROUND_OF_UPLOADS;
    deal->n_ordered += taken;
    deal->n_waves = s->n_filled + CRIA_CEIL_DIV(taken, layer->per_wave);
    s->due = (gpu_backlog){layer, experts, taken};
    s->link_done = now + busy + cria_gpu_cost(s->link, cria_gpu_work_of(layer, taken, 0));
    cria_gpu_fill_bays(s);
    make_rounds(s, experts + taken, missing - taken);
    s->credit = CRIA_MIN(s->credit + (double)(missing - taken) / READS_PER_PROMOTION, 2);
}
