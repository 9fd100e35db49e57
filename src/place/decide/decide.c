/* Chooses the cards and how they work together, has them filled, and holds the result to what the
 * CPU alone would give. */
#include <string.h>

#include "backend/pages.h"
#include "place/decide/gpus.h"
#include "place/decide/offload.h"

enum {
    STREAMING_BATCHES = 8,    /* At most this many times longer, and once per GiB of memory. */
    RESERVED_CONTEXT = 16384, /* Discrete cards have this, even if the CPU would have less. */
    GUEST_CONTEXT = 4096,
    SMALL_MODEL = 1 << 30,
};

int cria_streaming_batch(const cria_decision *d)
{
    const uint64_t gibibytes = cria_weights_budget(d->memory) >> 30;
    return CRIA_DEFAULT_BATCH * (int)CRIA_MAX(1, CRIA_MIN(gibibytes, STREAMING_BATCHES));
}

static void set_batch(cria_decision *d, int tokens)
{
    if (d->options.most_tokens) tokens = CRIA_MIN(tokens, d->options.most_tokens);
    if (d->any_batch) d->options.backend.max_tokens = tokens;
}

/* Experts that stream from disk are read once a batch, so those batches are longer. */
cria_status cria_decide_on_cpu(cria_decision *d, cria_error *err)
{
    d->count = d->host_context = 0;
    set_batch(d, CRIA_DEFAULT_BATCH);
    CRIA_TRY(cria_weigh(d, err));
    if (!d->any_batch || d->cards[0].cpu.needs.experts <= cria_weights_budget(d->memory))
        return CRIA_OK;
    set_batch(d, cria_streaming_batch(d));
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
    d->arrangement = how->by_tensors ? CRIA_SHARDS : CRIA_PIPELINE;
    if (d->count > 1 && how->by_tensors && cria_offload_overrides_to_gpu(how))
        cria_error_add(&d->notice, "the GPUs divide layers, not tensors, since -ot names them");
    if (d->options.whole || cria_offload_overrides_to_gpu(how)) d->arrangement = CRIA_IN_TURN;
    return d->arrangement == CRIA_SHARDS ? check_alike(d, err) : CRIA_OK;
}

/* How far the cards are from holding everything. */
static int shortfall(const cria_decision *d)
{
    return 4 * (d->gpu_from - d->first_layer) + 2 * !cria_cards_fit(d) + (d->lack > 0);
}

/* Every card gets some share, so a small or crowded one can make the others hold less. */
static cria_status fit_useful_cards(cria_decision *d, cria_error *err)
{
    const cria_offload *how = &d->options.offload;
    int smallest = 0, largest = 0;
    for (int i = 0; i < d->count; i++) {
        if (d->cards[i].device.free < d->cards[smallest].device.free) smallest = i;
        if (d->cards[i].device.free > d->cards[largest].device.free) largest = i;
    }
    if (d->cards[smallest].device.free >= d->cards[largest].device.free / 2 || how->shares ||
        cria_offload_overrides_to_gpu(how))
        return cria_fit(d, err);
    cria_decision *start = cria_arena_alloc(&d->arena, 1, sizeof *start);
    if (!start) return cria_fail_memory(err);
    *start = *d;
    CRIA_TRY(cria_fit(d, err));
    const int with_all = shortfall(d);
    if (!with_all) return CRIA_OK;

    *d = *start;
    memmove(&d->cards[smallest], &d->cards[smallest + 1],
            (size_t)(--d->count - smallest) * sizeof *d->cards);
    const cria_status status = fit_useful_cards(d, err);
    if (status != CRIA_OK || shortfall(d) < with_all) return status;
    start->arena = d->arena;
    *d = *start;
    return cria_fit(d, err);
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

/* Only -ngl may cost context, and only -dev may send weights to disk that the CPU would hold. */
static cria_status keep_promise(cria_decision *d, int promised, bool cpu_holds, cria_error *err)
{
    const bool obeyed = d->host_context < promised;
    const bool spills = cpu_holds && !cria_holds_weights(d) && !d->options.offload.devices;
    if (!d->host_left || (!obeyed && (d->context < promised || spills)))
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
    const bool cpu_holds =
        cria_holds_weights(d) && (options->usual_context || d->context == options->max_context);
    const int promised = d->options.guest ? 0 : CRIA_MIN(d->context, options->usual_context);
    CRIA_TRY(list_cards(d, gpus, err));
    CRIA_TRY(arrange(d, err));
    choose_one_card(d, on_cpu.weights,
                    on_cpu.scratch + cria_footprint(&d->geometry, 1, options->max_context));
    CRIA_TRY(cria_offload_read_rules(d, err));
    set_contexts(d, promised);
    set_batch(d, CRIA_DEFAULT_BATCH);
    CRIA_TRY(fit_useful_cards(d, err));
    if (d->gpu_from > d->end_layer && !cria_offload_overrides_to_gpu(how))
        return cria_decide_on_cpu(d, err);
    CRIA_TRY(drop_idle_cards(d, err));
    if (d->options.guest) CRIA_TRY(trim_guest(d, err));
    CRIA_TRY(keep_promise(d, promised, cpu_holds, err));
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
