/* Has the cards chosen and filled, and holds the result to what the CPU alone would give. */
#include "backend/pages.h"
#include "base/size_text.h"
#include "place/decide/gpus.h"
#include "place/decide/offload.h"

enum {
    RESERVED_CONTEXT = 16384, /* Discrete cards have this, even if the CPU would have less. */
    GUEST_CONTEXT = 4096,
    FOREIGN_CONTEXT = 8192,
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

/* A foreign driver computes on a copy of a sequence's state, so it is not held to the context that
 * the CPU would have. Where every token pays for the whole, a default context goes no further. */
static int limit_context(cria_decision *d, int promised)
{
    cria_backend_options *options = &d->options.backend;
    for (const cria_card *card = d->cards; card < d->cards + d->count; card++) {
        if (card->device.driver->is_foreign) promised = CRIA_MIN(promised, FOREIGN_CONTEXT);
        if (card->device.pads_context && options->usual_context)
            options->max_context = CRIA_MIN(options->max_context, FOREIGN_CONTEXT);
    }
    return promised;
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
    const int promised = cria_promised_context(d);
    if (cria_is_worse_than_cpu(d))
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

cria_status cria_decision_vet(const cria_decision *d, const cria_gpus *gpus, cria_error *err)
{
    cria_decision *copy = cria_alloc(1, sizeof *copy);
    if (!copy) return cria_fail_memory(err);
    *copy = *d;
    copy->arena = (cria_arena){0};
    cria_status status = cria_cards_list(copy, gpus, err);
    if (status == CRIA_OK) status = cria_offload_read_rules(copy, err);
    cria_arena_free(&copy->arena);
    cria_free(copy);
    return status;
}

cria_status cria_decide_on_gpus(cria_decision *d, const cria_gpus *gpus, cria_error *err)
{
    const cria_offload *how = &d->options.offload;
    const cria_backend_options *options = &d->options.backend;
    d->must_hold = cria_holds_weights(d) && !how->devices &&
                   (options->usual_context || d->context == options->max_context);
    const int promised = d->options.guest ? 0 : CRIA_MIN(d->context, options->usual_context);
    const int longest = options->max_context;
    CRIA_TRY(cria_cards_list(d, gpus, err));
    CRIA_TRY(cria_offload_read_rules(d, err));
    set_contexts(d, limit_context(d, promised));
    set_batch(d, cria_usual_batch(&d->options));
    CRIA_TRY(cria_cards_drop_harmful(d, err));
    CRIA_TRY(cria_fit_with_batch(d, err));
    if (d->gpu_from > d->end_layer && !cria_offload_overrides_to_gpu(how)) {
        d->options.backend.max_context = longest;
        return cria_decide_on_cpu(d, err);
    }
    CRIA_TRY(cria_cards_drop_idle(d, err));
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
