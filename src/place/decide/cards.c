/* Chooses the cards, what may be taken of each, and how they work together. */
#include <string.h>

#include "backend/pages.h"
#include "place/decide/decision.h"
#include "place/decide/gpus.h"

enum { SMALL_MODEL = 1 << 30 };

static bool is_shard(const cria_plan *plan)
{
    for (int i = 0; i < plan->n_ops; i++)
        if (plan->ops[i].kind == CRIA_OP_GATHER) return true;
    return false;
}

/* NCCL and RCCL take their buffers and code once the model is loaded, and never say how much. */
static uint64_t room_for_gathers(const cria_decision *d, const cria_device *device, int count)
{
    const bool gathers = (d->options.offload.by_tensors && count > 1) || is_shard(d->plan);
    return gathers ? CRIA_MIN(1 << 30, device->total / 48) : 0;
}

/* The driver and the desktop need some room too. */
static cria_card card_for(const cria_decision *d, cria_device device, double share, int count)
{
    const cria_decision *guest = d->options.beside;
    if (guest && guest->count && strcmp(guest->cards[0].device.name, device.name) == 0) {
        device.free -= CRIA_MIN(device.free, guest->cards[0].device.free);
        device.set_aside -= CRIA_MIN(device.set_aside, guest->cards[0].device.free);
    }
    uint64_t margin = CRIA_MIN((uint64_t)1 << 30, device.total / 8);
    margin = CRIA_MIN(margin + room_for_gathers(d, &device, count), device.free);
    device.free -= margin;
    if (d->options.portion) device.free = (uint64_t)((double)device.free * d->options.portion);
    if (device.kind != CRIA_DEVICE_DISCRETE)
        device.free = CRIA_MIN(device.free, device.set_aside + d->memory);
    return (cria_card){device, margin, share};
}

static cria_status list_cards(cria_decision *d, const cria_gpus *gpus, cria_error *err)
{
    const cria_offload *how = &d->options.offload;
    double shares[CRIA_MAX_DEVICES] = {0}, all = 0;
    const int count = how->shares ? cria_shares_parse(how->shares, shares, gpus->count) : 0;
    for (int i = 0; i < gpus->count; i++) {
        const double share = how->shares ? shares[i] : 1;
        all += share;
        if (share > 0 || cria_offload_overrides_to_gpu(how))
            d->cards[d->count++] = card_for(d, gpus->list[i], share, gpus->count);
    }
    if (all > 0 && count <= gpus->count) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT,
                     "-ts takes a share for each of the %d GPUs in use, as in 3,1; not \"%s\"",
                     gpus->count, how->shares);
}

static void choose_one_card(cria_decision *d, uint64_t weights, uint64_t rest)
{
    const cria_offload *how = &d->options.offload;
    const cria_card *best = d->cards;
    for (const cria_card *card = d->cards; card < d->cards + d->count; card++)
        if (d->options.guest ? card->device.free >= best->device.free
                             : card->device.compute > best->device.compute)
            best = card;
    d->offered = d->count;
    d->is_small = d->count > 1 && d->arrangement == CRIA_PIPELINE && !how->devices &&
                  !how->shares && weights < SMALL_MODEL && weights + rest < best->device.free / 2;
    if (!d->is_small && !d->options.guest) return;
    d->cards[0] = *best;
    d->count = 1;
    cria_device *device = &d->cards[0].device;
    if (d->options.guest)
        device->free = CRIA_MIN(device->free, weights / 2 * 3 + device->total / 8);
}

/* Every shard repeats the routers, so all must get the very same bits. */
static cria_status check_alike(const cria_decision *d, cria_error *err)
{
    const cria_device *first = &d->cards[0].device;
    for (int i = 1; i < d->count; i++) {
        const cria_device *other = &d->cards[i].device;
        const bool same = !strcmp(other->description, first->description) &&
                          !strcmp(other->vendor_driver, first->vendor_driver);
        if (other->driver == first->driver && (same || (!first->differs && !other->differs)))
            continue;
        return cria_fail(err, CRIA_BAD_INPUT,
                         "-sm tensor needs GPUs that compute alike, and %s and %s do not; use -sm "
                         "layer, or name others with -dev",
                         first->name, other->name);
    }
    return CRIA_OK;
}

/* Under MPI, a rank cannot lower the context of the others. */
static cria_status check_foreign(const cria_decision *d, const cria_device *device, cria_error *err)
{
    if (d->options.offload.by_tensors || is_shard(d->plan))
        return cria_fail(err, CRIA_BAD_INPUT,
                         "%s cannot take a share of each tensor; use -sm layer", device->name);
    if (d->options.whole && device->pads_context && d->options.backend.usual_context)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "on %s every token pays for the whole context, so under mpirun give -c",
                         device->name);
    return CRIA_OK;
}

/* A share of a model is already one member of a group. */
static cria_status arrange(cria_decision *d, cria_error *err)
{
    const cria_offload *how = &d->options.offload;
    const bool named = cria_offload_overrides_to_gpu(how);
    d->gpu_from = d->first_layer;
    if (how->has_layers) d->gpu_from = CRIA_MAX(d->gpu_from, d->end_layer + 1 - how->layers);
    d->arrangement = named || d->options.whole ? CRIA_IN_TURN : CRIA_PIPELINE;
    if (!how->by_tensors || d->count < 2 || d->options.whole) return CRIA_OK;
    if (named || d->gpu_from > d->first_layer) {
        cria_error_add(&d->notice, "the GPUs divide layers, not tensors, since %s",
                       named ? "-ot names them" : "-ngl leaves some to the CPU");
        return CRIA_OK;
    }
    d->arrangement = CRIA_SHARDS;
    return check_alike(d, err);
}

/* What the CPU alone needs is near enough to a GPU's. */
cria_status cria_cards_list(cria_decision *d, const cria_gpus *gpus, cria_error *err)
{
    const cria_device_needs on_cpu = d->cards[0].cpu.needs;
    const uint64_t state = cria_footprint(&d->geometry, 1, d->options.backend.max_context);
    CRIA_TRY(list_cards(d, gpus, err));
    for (const cria_card *card = d->cards; card < d->cards + d->count; card++)
        if (card->device.driver->is_foreign) CRIA_TRY(check_foreign(d, &card->device, err));
    CRIA_TRY(arrange(d, err));
    choose_one_card(d, on_cpu.weights, on_cpu.scratch + state);
    return CRIA_OK;
}

/* How far the cards are from holding everything. They cannot be sent experts that are paged. */
static int shortfall(const cria_decision *d)
{
    if (cria_is_worse_than_cpu(d) || (d->host.paged && cria_has_ram_experts(d))) return INT32_MAX;
    return 4 * (d->gpu_from - d->first_layer) + 2 * !cria_cards_fit(d) + (d->lack > 0);
}

/* Returns whether it had less than half the room of another. */
static bool drop_smallest(cria_decision *d)
{
    cria_card *smallest = d->cards;
    uint64_t most = 0;
    for (cria_card *card = d->cards; card < d->cards + d->count; card++) {
        if (card->device.free <= smallest->device.free) smallest = card;
        most = CRIA_MAX(most, card->device.free);
    }
    const bool is_small = smallest->device.free < most / 2;
    memmove(smallest, smallest + 1, (size_t)(d->cards + --d->count - smallest) * sizeof *smallest);
    return is_small;
}

/* Every card gets some share, so a small or crowded one can make the others hold less. Each also
 * takes some of the machine's memory. */
cria_status cria_cards_drop_harmful(cria_decision *d, cria_error *err)
{
    const cria_offload *how = &d->options.offload;
    if (d->count < 2 || how->shares || cria_offload_overrides_to_gpu(how)) return CRIA_OK;
    cria_decision *fewer = cria_alloc(2, sizeof *fewer);
    if (!fewer) return cria_fail_memory(err);
    cria_decision *trial = fewer + 1;
    *fewer = *d;
    for (int least = INT32_MAX; least && fewer->count;) {
        *trial = *fewer;
        const int missing = cria_fit(trial, NULL) == CRIA_OK ? shortfall(trial) : INT32_MAX;
        if (missing < least) *d = *fewer;
        least = CRIA_MIN(least, missing);
        if (!drop_smallest(fewer) && least < INT32_MAX) break;
    }
    cria_free(fewer);
    return CRIA_OK;
}

cria_status cria_cards_drop_idle(cria_decision *d, cria_error *err)
{
    if (d->arrangement == CRIA_SHARDS || cria_offload_overrides_to_gpu(&d->options.offload))
        return CRIA_OK;
    int count = 0;
    for (int i = 0, latest = -1; i < d->plan->n_ops; i++) {
        if (d->card_of[i] != latest) d->cards[count++] = d->cards[latest = d->card_of[i]];
        d->card_of[i] = count - 1;
    }
    if (count == d->count) return CRIA_OK;
    d->count = count;
    return cria_weigh(d, err);
}
