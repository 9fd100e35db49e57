/* Chooses the batch, by fitting the model with one after another. */
#include "place/decide/offload.h"

enum {
    SMALLEST_BATCH = 32,
    SMALL_BATCH = 128,
    SPARSE_BATCH = 2048,
    LARGEST_BATCH = 16384,
    STREAMING_BATCHES = 8, /* At most this many times longer, and once per GiB of memory. */
    CARD_SHARE = 3,        /* A large batch's scratch takes at most a third of a card, */
    HOST_SHARE = 8,        /* an eighth of the machine's memory, */
    CONTEXT_SHARE = 8,     /* and an eighth of a default context that -ngl has cut short. */
    BREAK_EVEN = 512,      /* The CPU computes about this many tokens while their experts cross. */
    CPU_LAYER_COST = 3,    /* It slows replies too, and long contexts most. */
};

static int streaming_batch(const cria_decision *d)
{
    const uint64_t gibibytes = cria_weights_budget(d->memory) >> 30;
    return CRIA_DEFAULT_BATCH * (int)CRIA_MAX(1, CRIA_MIN(gibibytes, STREAMING_BATCHES));
}

/* Experts that stream from disk are read once a batch, so those batches are longer. */
int cria_batch_on_cpu(const cria_decision *d)
{
    uint64_t experts = 0;
    for (const cria_op *op = d->plan->ops; op < d->plan->ops + d->plan->n_ops; op++)
        if (op->kind == CRIA_OP_FFN && cria_has_experts(op))
            experts += 3 * op->ffn.down.tensor->size;
    const bool streams = experts > cria_weights_budget(d->memory) && !d->options.most_tokens;
    return streams ? streaming_batch(d) : cria_usual_batch(&d->options);
}

static int batch_of(const cria_decision *d)
{
    return d->options.backend.max_tokens;
}

static cria_status fit_with(cria_decision *d, const cria_decision *start, int batch,
                            cria_error *err)
{
    *d = *start;
    d->options.backend.max_tokens = batch;
    return cria_fit(d, err);
}

/* An expert meets so few of 512 tokens that a card's tiles are half empty. But a long pipeline must
 * fill, so it gets less. */
static int sparse_batch(const cria_decision *d)
{
    const bool sends_away = d->options.offload.cpu_experts || d->options.offload.overrides;
    bool sparse = cria_plan_has_experts(d->plan) && !d->options.backend.in_place;
    for (const cria_card *card = d->cards; card < d->cards + d->count; card++)
        sparse &=
            sends_away ? cria_shares_experts(d, card) : card->device.kind == CRIA_DEVICE_DISCRETE;
    int batch = sparse && !d->lack ? SPARSE_BATCH : 0;
    for (int stages = 2; d->arrangement == CRIA_PIPELINE && stages < d->count; stages *= 2)
        batch /= 2;
    return batch;
}

/* Experts that cross a link, or come from disk, do so once a batch. */
static int find_largest(const cria_decision *d)
{
    int most = d->host.streamed ? streaming_batch(d) : sparse_batch(d);
    if (cria_has_ram_experts(d)) most = LARGEST_BATCH;
    if (d->options.most_tokens) most = CRIA_MIN(most, d->options.most_tokens);
    while (most / 2 >= d->options.backend.max_context) most /= 2;
    return most;
}

static bool is_modest(const cria_decision *d)
{
    for (const cria_card *card = d->cards; card < d->cards + d->count; card++)
        if (card->gpu.needs.scratch > card->device.free / CARD_SHARE) return false;
    return d->host.scratch <= d->memory / HOST_SHARE;
}

/* A larger batch may cost layers, but nothing else that the usual one has. */
static bool is_affordable(const cria_decision *d, const cria_decision *usual)
{
    int context = CRIA_MIN(usual->context, usual->card_context);
    if (usual->is_crowded && usual->options.backend.usual_context && context < usual->host_context)
        context -= context / CONTEXT_SHARE;
    return is_modest(d) && d->context >= context && d->arrangement == usual->arrangement &&
           d->is_crowded == usual->is_crowded && !d->lack == !usual->lack &&
           cria_holds_weights(d) >= cria_holds_weights(usual) && d->host_left;
}

/* In the time that a prompt takes for one layer on the CPU. */
static double estimate_cost(const cria_decision *d)
{
    const double waiting = (double)BREAK_EVEN / (BREAK_EVEN + batch_of(d));
    return CPU_LAYER_COST * (d->gpu_from - d->first_layer) + waiting * (d->end_layer - d->gpu_from);
}

/* Once a batch costs no layer, no smaller one can be better. */
static cria_status enlarge(cria_decision *d, const cria_decision *start, const cria_decision *usual,
                           cria_error *err)
{
    int best = batch_of(usual);
    double least = estimate_cost(usual);
    for (int batch = find_largest(usual); batch > batch_of(usual); batch /= 2) {
        if (fit_with(d, start, batch, NULL) != CRIA_OK || !is_affordable(d, usual)) continue;
        if (estimate_cost(d) < least) best = batch;
        least = CRIA_MIN(least, estimate_cost(d));
        if (d->gpu_from == usual->gpu_from) break;
    }
    if (batch_of(d) != best) CRIA_TRY(fit_with(d, start, best, err));
    d->lack = usual->lack;
    if (!d->bare_lack) d->fitting_context = usual->fitting_context;
    return CRIA_OK;
}

static bool holds_everything(const cria_decision *d)
{
    return !d->lack && cria_cards_fit(d) && cria_holds_weights(d);
}

static cria_status try_smaller(cria_decision *d, int batch, int least, cria_error *err)
{
    for (; batch >= least && !holds_everything(d); batch /= 2) {
        d->options.backend.max_tokens = batch;
        CRIA_TRY(cria_fit_everything(d, err));
    }
    return CRIA_OK;
}

/* An integrated GPU has more scratch than the CPU, in the same memory, and that alone may decide
 * whether a model fits. Most of it is for the batch and the logits. Rather than go unused, the GPU
 * leaves those to the CPU, and takes even the smallest batch. */
static cria_status shrink(cria_decision *d, const cria_decision *start, cria_error *err)
{
    const bool serves = cria_holds_weights(d) && d->gpu_from <= d->end_layer;
    *d = *start;
    CRIA_TRY(cria_fit_everything(d, err));
    CRIA_TRY(try_smaller(d, batch_of(start) / 2, SMALL_BATCH, err));
    d->head_on_cpu = !serves && !holds_everything(d);
    if (d->head_on_cpu) CRIA_TRY(try_smaller(d, batch_of(start), SMALLEST_BATCH, err));
    return holds_everything(d) ? CRIA_OK : fit_with(d, start, batch_of(start), err);
}

static cria_status choose(cria_decision *d, cria_decision *start, cria_decision *usual,
                          cria_error *err)
{
    *start = *d;
    CRIA_TRY(cria_fit(d, err));
    if (d->cards[0].device.kind != CRIA_DEVICE_DISCRETE && !d->is_crowded && !holds_everything(d))
        CRIA_TRY(shrink(d, start, err));
    *usual = *d;
    return enlarge(d, start, usual, err);
}

cria_status cria_fit_with_batch(cria_decision *d, cria_error *err)
{
    if (!d->any_batch) return cria_fit(d, err);
    cria_decision *copies = cria_alloc(2, sizeof *copies);
    const cria_status status = copies ? choose(d, copies, copies + 1, err) : cria_fail_memory(err);
    cria_free(copies);
    return status;
}
