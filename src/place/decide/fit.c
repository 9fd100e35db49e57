/* What the cards hold. It starts as everything, unless -ngl says otherwise. If that leaves no room
 * for the usual context, experts go to the machine's memory, and then whole layers to the CPU. */
#include "place/decide/offload.h"

static const double MIB = 1 << 20;

static cria_status spread_keeping(cria_decision *d, int layers, cria_error *err)
{
    for (int i = 0; i < d->count; i++) d->cards[i].kept = layers;
    return cria_spread(d, err);
}

static int count_expert_layers(const cria_plan *plan)
{
    int count = 0, latest = 0;
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++) {
        if (!cria_has_experts(op)) continue;
        count += !count || op->layer != latest;
        latest = op->layer;
    }
    return count;
}

/* While weights come from disk, the machine's memory does more good as their cache. */
static bool may_keep(const cria_decision *d, const cria_card *card)
{
    const uint64_t taken = cria_card_taken(card);
    return card->spare >= 0 &&
           (cria_holds_weights(d) || cria_device_own(&card->device, taken) == taken);
}

/* Each card's search is its own, but they share the weighings. */
static cria_status keep_most(cria_decision *d, cria_error *err)
{
    const int count = d->count, layers = count_expert_layers(d->plan);
    int fits[CRIA_MAX_DEVICES] = {0}, most[CRIA_MAX_DEVICES];
    for (int i = 0; i < count; i++) most[i] = layers;
    for (;;) {
        bool settled = true;
        for (int i = 0; i < count; i++) {
            d->cards[i].kept = most[i] - (most[i] - fits[i]) / 2;
            settled &= fits[i] == most[i];
        }
        CRIA_TRY(cria_weigh(d, err));
        if (settled) return CRIA_OK;
        for (int i = 0; i < count; i++) {
            if (may_keep(d, &d->cards[i])) fits[i] = d->cards[i].kept;
            else most[i] = CRIA_MAX(d->cards[i].kept - 1, fits[i]);
        }
    }
}

/* A card that shares experts uses its memory better on the busiest than on whole layers. So such
 * cards keep, in turn, only as many layers as the machine's memory cannot hold. */
static cria_status keep_fewest(cria_decision *d, cria_error *err)
{
    const int count = d->count;
    int most[CRIA_MAX_DEVICES], low = 0, enough = 0;
    for (int i = 0; i < count; i++) {
        most[i] = d->cards[i].kept;
        if (cria_shares_experts(d, &d->cards[i])) enough = CRIA_MAX(enough, most[i] * count);
    }
    for (;;) {
        const int layers = (low + enough) / 2;
        for (int i = 0; i < count; i++)
            if (cria_shares_experts(d, &d->cards[i]))
                d->cards[i].kept = CRIA_MIN(most[i], (layers + count - 1 - i) / count);
        CRIA_TRY(cria_weigh(d, err));
        if (low == enough) return CRIA_OK;
        if (cria_holds_weights(d) && cria_cards_fit(d)) enough = layers;
        else low = layers + 1;
    }
}

/* The cards fit with no experts. Gives them some back. */
static cria_status keep_experts(cria_decision *d, cria_error *err)
{
    bool all_share = true;
    for (int i = 0; i < d->count; i++) all_share &= cria_shares_experts(d, &d->cards[i]);
    if (all_share && cria_holds_weights(d)) return CRIA_OK;
    CRIA_TRY(keep_most(d, err));
    return cria_holds_weights(d) ? keep_fewest(d, err) : CRIA_OK;
}

cria_status cria_fit_everything(cria_decision *d, cria_error *err)
{
    return spread_keeping(d, CRIA_ALL_LAYERS, err);
}

static uint64_t find_lack(const cria_decision *d)
{
    uint64_t lack = 0;
    for (int i = 0; i < d->count; i++) lack += (uint64_t)CRIA_MAX(-d->cards[i].spare, 0);
    return lack;
}

static cria_status move_layers(cria_decision *d, cria_error *err)
{
    int low = d->gpu_from + 1, enough = d->end_layer + 1;
    for (;;) {
        d->gpu_from = (low + enough) / 2;
        if (d->gpu_from > d->end_layer) break;
        CRIA_TRY(cria_spread(d, err));
        if (low >= enough) return CRIA_OK;
        if (cria_cards_fit(d)) enough = d->gpu_from;
        else low = d->gpu_from + 1;
    }
    const cria_device *first = &d->cards[0].device;
    cria_error_add(&d->notice,
                   "the CPU runs every layer, since %s cannot hold one beside a context of %d, "
                   "with %.0f MiB; lower -c or "
                   "-ub, or %s",
                   first->name, d->card_context, (double)first->free / MIB,
                   first->kind == CRIA_DEVICE_DISCRETE ? "close other programs that use it"
                                                       : "raise --memory");
    return cria_spread(d, err);
}

static cria_status fit(cria_decision *d, cria_error *err)
{
    CRIA_TRY(cria_fit_everything(d, err));
    if (!(d->lack = find_lack(d))) return CRIA_OK;
    d->fitting_context = cria_ample_context(d);
    if (count_expert_layers(d->plan)) {
        CRIA_TRY(spread_keeping(d, 0, err));
        if (!(d->bare_lack = find_lack(d))) return keep_experts(d, err);
        d->fitting_context = cria_ample_context(d);
    }
    if (!cria_is_group(d) || d->arrangement != CRIA_SHARDS) return move_layers(d, err);
    cria_error_add(&d->notice,
                   "the GPUs divide layers, not tensors, since they cannot hold a share "
                   "of every layer; lower -c");
    d->arrangement = CRIA_PIPELINE;
    d->bare_lack = 0;
    return fit(d, err);
}

/* The first card that cannot hold its weights and scratch, or NULL. */
static const cria_card *find_overfull(const cria_decision *d, uint64_t *room)
{
    for (const cria_card *card = d->cards; card < d->cards + d->count; card++) {
        *room = card->device.free;
        if (card->device.kind != CRIA_DEVICE_DISCRETE)
            *room = CRIA_MIN(*room, card->device.set_aside + cria_weights_budget(d->memory));
        if (cria_card_taken(card) && cria_card_taken(card) >= *room) return card;
    }
    return NULL;
}

static void crowd(cria_decision *d, bool crowded)
{
    d->is_crowded = crowded;
    for (cria_card *card = d->cards; card < d->cards + d->count; card++) {
        const uint64_t more = card->margin / 4 * 3;
        card->device.free = crowded ? card->device.free + more : card->device.free - more;
    }
}

/* Whoever gives -ngl has chosen layers over context, and may crowd the cards for them. Layers that
 * do not fit even so are fitted, unless -dev leaves no room for doubt. */
static cria_status obey(cria_decision *d, cria_error *err)
{
    CRIA_TRY(cria_fit_everything(d, err));
    const bool takes_ram = d->cards[0].device.kind != CRIA_DEVICE_DISCRETE;
    if (cria_cards_fit(d) && !(takes_ram && d->must_hold && !cria_holds_weights(d))) return CRIA_OK;
    crowd(d, true);
    CRIA_TRY(cria_spread(d, err));
    uint64_t room;
    const cria_card *full = find_overfull(d, &room);
    if (!full) return CRIA_OK;
    cria_error why;
    cria_error_set(&why,
                   "%s has %.0f MiB free, and its share of the model needs %.0f before any context",
                   full->device.name, (double)room / MIB, (double)cria_card_taken(full) / MIB);
    if (d->options.offload.devices)
        return cria_fail(err, CRIA_NO_MEMORY,
                         "%s; leave -ngl out, or lower it or -ub, or use --cpu-moe", why.message);
    cria_error_add(&d->notice, "the model is fitted in spite of -ngl, since %s", why.message);
    crowd(d, false);
    return fit(d, err);
}

cria_status cria_fit(cria_decision *d, cria_error *err)
{
    return (d->options.offload.has_layers ? obey : fit)(d, err);
}
