/* Chooses the cards and how they work together, has them filled, and holds the result to what the
 * CPU alone would give. */
#include <string.h>

#include "backend/pages.h"
#include "base/size_text.h"
#include "place/decide/gpus.h"
#include "place/decide/offload.h"

enum {
    RESERVED_CONTEXT = 16384, /* Discrete cards have this, even if the CPU would have less. */
    GUEST_CONTEXT = 4096,
    SMALL_MODEL = 1 << 30,
    WORTH_REACHING = 1 << 30,
};

static void set_batch(cria_decision *d, int tokens)
{
    if (d->any_batch) d->options.backend.max_tokens = tokens;
}

cria_status cria_decide_on_cpu(cria_decision *d, cria_error *err)
{
    d->count = d->host_context = 0;
    d->is_crowded = d->head_on_cpu = false;
    set_batch(d, cria_batch_on_cpu(d));
    return cria_weigh(d, err);
}

static void find_layers(cria_decision *d)
{
    d->first_layer = INT32_MAX;
    for (const cria_op *op = d->plan->ops; op < d->plan->ops + d->plan->n_ops; op++) {
        if (op->layer < 0 || op->draft) continue;
        d->first_layer = CRIA_MIN(d->first_layer, op->layer);
        d->end_layer = CRIA_MAX(d->end_layer, op->layer + 1);
    }
    d->first_layer = CRIA_MIN(d->first_layer, d->end_layer);
}

/* NCCL and RCCL take their buffers and code once the model is loaded, and never say how much. */
static uint64_t room_for_gathers(const cria_decision *d, const cria_device *device, int count)
{
    bool gathers = d->options.offload.by_tensors && count > 1;
    for (int i = 0; i < d->plan->n_ops; i++) gathers |= d->plan->ops[i].kind == CRIA_OP_GATHER;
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

/* Needs the weighing of the CPU alone, whose `weights` and `rest` are near enough to a GPU's. */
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
        if ((first->driver->exact && other->driver == first->driver) ||
            (other->driver == first->driver && !strcmp(other->description, first->description) &&
             !strcmp(other->vendor_driver, first->vendor_driver)))
            continue;
        return cria_fail(err, CRIA_BAD_INPUT,
                         "-sm tensor needs GPUs that compute alike, and %s and %s do not; use -sm "
                         "layer, or name others with -dev",
                         first->name, other->name);
    }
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

static int promised_context(const cria_decision *d)
{
    return d->options.backend.usual_context ? d->host_context : 0;
}

/* Only -ngl may cost context, or send weights to disk that the CPU would hold. */
static bool is_worse_than_cpu(const cria_decision *d)
{
    const bool spills = d->must_hold && !cria_holds_weights(d);
    return !d->host_left || (!d->is_crowded && (d->context < promised_context(d) || spills));
}

/* How far the cards are from holding everything. */
static int shortfall(const cria_decision *d)
{
    if (is_worse_than_cpu(d)) return INT32_MAX;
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
static cria_status choose_useful_cards(cria_decision *d, cria_error *err)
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

static cria_status drop_idle_cards(cria_decision *d, cria_error *err)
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

/* Little is reserved at once, since until state needs it, the memory may serve the system or the
 * busiest experts. */
static void set_contexts(cria_decision *d, int promised)
{
    cria_backend_options *options = &d->options.backend;
    const int least = d->cards[0].device.kind == CRIA_DEVICE_DISCRETE ? RESERVED_CONTEXT : 1;
    d->card_context = d->host_context = options->max_context;
    if (!options->usual_context && !d->options.guest) return;
    d->host_context = promised;
    d->card_context = d->options.guest ? GUEST_CONTEXT : CRIA_MAX(promised, least);
    d->card_context = CRIA_MIN(d->card_context, options->max_context);
    options->usual_context = CRIA_MIN(d->card_context, RESERVED_CONTEXT);
}

/* A guest leaves the rest of its corner to the model that it serves. */
static cria_status trim_guest(cria_decision *d, cria_error *err)
{
    const cria_backend_options *options = &d->options.backend;
    cria_card *card = d->cards;
    const uint64_t state = cria_footprint(&d->geometry, options->max_tokens, options->max_context);
    card->device.free =
        CRIA_MIN(card->device.free, cria_card_taken(card) + card->gpu.needs.state + 2 * state);
    return cria_weigh(d, err);
}

static cria_status keep_promise(cria_decision *d, cria_error *err)
{
    const int promised = promised_context(d);
    if (is_worse_than_cpu(d))
        return cria_fail(err, CRIA_NO_MEMORY,
                         "using %s would take memory that the model and its context need; lower -c "
                         "or -ub, or raise --memory",
                         d->count > 1 ? "the GPUs" : d->cards[0].device.name);
    if (d->context < promised)
        cria_error_add(
            &d->notice,
            "-ngl leaves room for a context of only %d; without it, there is room for %d",
            d->context, promised);
    return CRIA_OK;
}

static void note_shortcomings(cria_decision *d)
{
    const cria_device *first = &d->cards[0].device;
    if (d->lack && first->out_of_reach >= WORTH_REACHING)
        cria_error_add(&d->notice,
                       "Linux keeps %s from the %s set aside for it; use -dev Vulkan0, or set less "
                       "aside in the firmware",
                       first->name, cria_format_size((double)first->out_of_reach).text);
    if (d->options.whole && cria_has_ram_experts(d) &&
        d->options.backend.max_tokens == CRIA_DEFAULT_BATCH)
        cria_error_add(&d->notice, "with experts in RAM, -ub 4096 reads prompts faster");
}

static cria_status note_refusals(cria_decision *d, cria_error *err)
{
    cria_assignment a;
    const cria_status status = cria_offload_ops(&a, d, CRIA_EVERY_CARD, d->plan, err);
    if (*a.refusals.message) cria_error_add(&d->notice, "%s", a.refusals.message);
    cria_arena_free(&a.arena);
    return status;
}

cria_status cria_decide_on_gpus(cria_decision *d, const cria_gpus *gpus, cria_error *err)
{
    const cria_offload *how = &d->options.offload;
    const cria_backend_options *options = &d->options.backend;
    const cria_device_needs on_cpu = d->cards[0].cpu.needs;
    d->must_hold = cria_holds_weights(d) && !how->devices &&
                   (options->usual_context || d->context == options->max_context);
    const int promised = d->options.guest ? 0 : CRIA_MIN(d->context, options->usual_context);
    CRIA_TRY(list_cards(d, gpus, err));
    CRIA_TRY(arrange(d, err));
    choose_one_card(d, on_cpu.weights,
                    on_cpu.scratch + cria_footprint(&d->geometry, 1, options->max_context));
    CRIA_TRY(cria_offload_read_rules(d, err));
    set_contexts(d, promised);
    set_batch(d, cria_usual_batch(&d->options));
    CRIA_TRY(choose_useful_cards(d, err));
    CRIA_TRY(cria_fit_with_batch(d, err));
    if (d->gpu_from > d->end_layer && !cria_offload_overrides_to_gpu(how))
        return cria_decide_on_cpu(d, err);
    CRIA_TRY(drop_idle_cards(d, err));
    if (d->options.guest) CRIA_TRY(trim_guest(d, err));
    CRIA_TRY(keep_promise(d, err));
    note_shortcomings(d);
    return note_refusals(d, err);
}

cria_status cria_decision_start(cria_decision *out, const cria_plan *plan,
                                const cria_place_options *options, uint64_t memory, cria_error *err)
{
    *out = (cria_decision){plan, *options, memory, .any_batch = !options->backend.max_tokens};
    out->card_of = cria_arena_alloc(&out->arena, (size_t)plan->n_ops, sizeof *out->card_of);
    if (!out->card_of) return cria_fail_memory(err);
    find_layers(out);
    cria_device_needs whole = {0};
    if (options->whole)
        CRIA_TRY(cria_cpu_device.driver->measure(&whole, &cria_cpu_device, options->whole,
                                                 &options->backend, err));
    out->whole = whole.geometry;
    return cria_decide_on_cpu(out, err);
}

void cria_decision_free(cria_decision *d)
{
    cria_gpus_let_go(&d->held);
    cria_arena_free(&d->arena);
}
