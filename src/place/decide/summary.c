#include "place/decide/summary.h"

#include "base/size_text.h"
#include "base/varargs.h"
#include "place/decide/gpus.h"
#include "place/decide/offload.h"

/* A set of layers, which are added in order. */
typedef struct layers {
    int count, first, last;
} layers;

typedef struct contents {
    layers dense, experts; /* The second have only their experts here. */
    bool table, output, drafts;
} contents;

static void add_layer(layers *set, int layer)
{
    if (!set->count) set->first = layer;
    set->count += !set->count || layer != set->last;
    set->last = layer;
}

static contents find_contents(const cria_decision *d, const cria_assignment *a, int part)
{
    contents c = {0};
    bool after_layers = false;
    for (int i = 0; i < d->plan->n_ops; i++) {
        const cria_op *op = &d->plan->ops[i];
        const cria_tensor *tensors[CRIA_OP_OUTPUTS];
        const int holder = a->away[i] ? d->count : a->part_of[i];
        after_layers |= op->layer >= 0;
        if (holder != part || !cria_op_tensors(op, tensors)) continue;
        if (op->draft) c.drafts |= a->part_of[i] == part;
        else if (op->kind == CRIA_OP_EMBED) c.table = true;
        else if (op->layer < 0) c.output |= after_layers;
        else if (a->away[i]) add_layer(&c.experts, op->layer);
        else add_layer(&c.dense, op->layer);
    }
    return c;
}

static void add_item(cria_error *list, const char *before, const layers *set)
{
    cria_error text = {""};
    if (set && !set->count) return;
    if (set && set->count == 1) cria_error_set(&text, "layer %d", set->first);
    else if (set && set->count == set->last + 1 - set->first)
        cria_error_set(&text, "layers %d to %d", set->first, set->last);
    else if (set) cria_error_set(&text, "%d layers", set->count);
    cria_error_set(list, "%s%s%s%s", list->message, *list->message ? ", " : "", before,
                   text.message);
}

cria_status cria_part_describe(cria_error *out, const cria_decision *d, int part, cria_error *err)
{
    const bool shards = cria_is_group(d) && d->arrangement == CRIA_SHARDS;
    cria_assignment a;
    const cria_status status =
        cria_offload_ops(&a, d, shards ? part % d->count : CRIA_EVERY_CARD, d->plan, err);
    const contents c = status == CRIA_OK ? find_contents(d, &a, part) : (contents){0};
    cria_arena_free(&a.arena);

    cria_error share = {""};
    double all = 0;
    for (int i = 0; i < d->count; i++) all += d->cards[i].share;
    if (shards && part < d->count)
        cria_error_set(&share, "%.0f%% of ", 100 * d->cards[part].share / all);
    *out = (cria_error){""};
    if (c.table) add_item(out, "embeddings", NULL);
    add_item(out, share.message, &c.dense);
    add_item(out, "the experts of ", &c.experts);
    if (c.output) add_item(out, "the output", NULL);
    if (c.drafts && !(shards && part % d->count)) add_item(out, "the draft heads", NULL);
    return status;
}

cria_status cria_decision_describe(cria_error *out, const cria_decision *d, cria_error *err)
{
    *out = (cria_error){""};
    for (int part = 0; part <= d->count; part++) {
        cria_error has;
        CRIA_TRY(cria_part_describe(&has, d, part, err));
        const cria_device *device = part < d->count ? &d->cards[part].device : &cria_cpu_device;
        if (*has.message) cria_error_add(out, "%s: %s", device->name, has.message);
    }
    cria_error_prefix(out, "batches of %d; ", d->options.backend.max_tokens);
    return CRIA_OK;
}

static int count_ops(const cria_decision *d, int part)
{
    cria_assignment a;
    int count = 0;
    if (cria_offload_ops(&a, d, CRIA_EVERY_CARD, d->plan, NULL) == CRIA_OK)
        for (int i = 0; i < d->plan->n_ops; i++) count += a.part_of[i] == part;
    cria_arena_free(&a.arena);
    return count;
}

/* The ops that a device refuses have a notice of their own. */
cria_error cria_decision_introduce(const cria_decision *d)
{
    const cria_offload *how = &d->options.offload;
    cria_error line = {""}, rest;
    for (int i = 0; i < d->count; i++) {
        if (!d->cards[i].device.driver->is_foreign) continue;
        cria_error_add(&line,
                       "%s runs %d of the %d ops, with %s of weights%s; its results are close to "
                       "the CPU's, but not the same bits",
                       d->cards[i].device.name, count_ops(d, i), d->plan->n_ops,
                       cria_format_size((double)d->cards[i].gpu.needs.weights).text,
                       d->options.backend.requantize ? " requantized to 4 bits" : "");
    }
    const bool is_short = d->lack || d->head_on_cpu;
    if ((is_short || how->has_layers || how->overrides || how->cpu_experts) &&
        cria_part_describe(&rest, d, d->count, NULL) == CRIA_OK && *rest.message)
        cria_error_add(&line, "%s, the CPU has %s",
                       is_short ? "for want of memory" : "as the flags ask", rest.message);
    return line;
}

static void add_reason(cria_reasons *out, const char *format, ...) CRIA_PRINTF(2);
static void add_reason(cria_reasons *out, const char *format, ...)
{
    CRIA_FORMAT(out->list[out->count].message, format);
    out->count++;
}

static void explain_cards(cria_reasons *out, const cria_decision *d)
{
    if (d->options.guest) add_reason(out, "a draft model keeps to a corner of one GPU");
    else if (d->is_small)
        add_reason(out, "a model under 1 GiB would lose more than it gained by passing from GPU to "
                        "GPU; -dev or -ts spreads it");
    else if (d->count < d->offered)
        add_reason(out,
                   "only %d of the %d GPUs are of use; the others are too small, or there are too "
                   "few layers or too little RAM for them",
                   d->count, d->offered);
    else if (d->count > 1 && cria_offload_overrides_to_gpu(&d->options.offload))
        add_reason(out, "the GPUs take turns, since -ot names them");
    else if (d->count > 1 && !d->options.offload.shares)
        add_reason(out,
                   "the GPUs' shares follow their speeds, within their memories; -ts sets others");
}

cria_error cria_decision_advise(const cria_decision *d)
{
    cria_error advice = {""};
    if (d->count && d->lack && d->fitting_context && !d->options.guest && !d->options.whole)
        cria_error_set(&advice, "-c %d would make room for %s on the GPU%s", d->fitting_context,
                       d->bare_lack ? "every layer" : "all of it", d->offered > 1 ? "s" : "");
    return advice;
}

/* A card that shares all its experts already lends them the room that state does not use. */
static bool is_short_of_room(const cria_decision *d)
{
    return !cria_has_ram_experts(d) || d->bare_lack || !cria_holds_weights(d);
}

static bool has_small_batch(const cria_decision *d)
{
    return d->any_batch && d->options.backend.max_tokens < cria_usual_batch(&d->options);
}

static void explain_lack(cria_reasons *out, const cria_decision *d, const char *gpus)
{
    if (!d->lack && (d->head_on_cpu || has_small_batch(d))) {
        add_reason(out,
                   "%s would take memory from the context that the CPU alone would give; a lower "
                   "-c makes room",
                   d->head_on_cpu ? "the output's scratch on the GPU" : "a larger batch");
        return;
    }
    if (!d->lack) {
        add_reason(out,
                   d->options.offload.has_layers ? "-ngl says how many layers go on %s"
                                                 : "all that may go on %s fits",
                   gpus);
        return;
    }
    add_reason(out, "the model and a context of %d overfill %s by %s", d->card_context, gpus,
               cria_format_size((double)d->lack).text);
    if (d->bare_lack)
        add_reason(out, "without the experts, they still do by %s, so layers go to the CPU",
                   cria_format_size((double)d->bare_lack).text);
    const cria_error advice = cria_decision_advise(d);
    if (d->options.guest || (!*advice.message && !is_short_of_room(d))) return;
    if (!d->any_batch && d->options.backend.max_tokens > CRIA_DEFAULT_BATCH)
        add_reason(out, "scratch grows with -ub; without it, the batch is chosen to suit");
    if (cria_has_foreign_card(d)) {
        add_reason(out, "a lower -c would leave more room for weights");
        return;
    }
    if (d->options.backend.usual_context)
        add_reason(out, "a GPU keeps the context that the CPU alone would give, up to 65536");
    add_reason(out, "%s",
               *advice.message
                   ? advice.message
                   : "a lower -c, or -ctk q8_0 -ctv q8_0, would leave more room for weights");
}

static void explain_experts(cria_reasons *out, const cria_decision *d, const char *gpus)
{
    const bool shares = cria_has_ram_experts(d);
    bool keeps = false;
    const cria_device *loner = NULL;
    for (const cria_card *card = d->cards; card < d->cards + d->count; card++) {
        keeps |= card->kept > 0;
        if (card->device.differs && card->device.kind == CRIA_DEVICE_DISCRETE)
            loner = &card->device;
    }
    if (loner && d->lack && cria_plan_has_experts(d->plan))
        add_reason(out, "the CPU alone computes experts in RAM, since %s %s", loner->name,
                   loner->differs);
    if (shares && keeps && d->lack)
        add_reason(out, "RAM cannot hold all the experts, so some layers keep theirs on %s", gpus);
    if (shares)
        add_reason(
            out,
            "experts in RAM go to %s for prompts, and the busiest stay in any spare memory there",
            gpus);
    if (d->any_batch && d->options.backend.max_tokens > CRIA_DEFAULT_BATCH &&
        (shares || !cria_holds_weights(d)))
        add_reason(out,
                   "experts are fetched once a batch, so batches are large; -ub sets their size");
    if (d->host.streamed || d->host.paged)
        add_reason(out, "more RAM, a higher --memory or a smaller file would spare the disk");
}

static void explain_foreign(cria_reasons *out, const cria_decision *d)
{
    bool pads = false;
    for (int i = 0; i < d->count; i++) pads |= d->cards[i].device.pads_context;
    add_reason(out, "OpenVINO's state is in the CPU's memory, and its scratch has a copy of one "
                    "conversation's");
    if (d->growth)
        add_reason(out, "%s of the CPU's scratch is for that copy to grow into",
                   cria_format_size((double)d->growth).text);
    if (pads) add_reason(out, "every token pays for the whole context, which -c sets");
}

void cria_decision_explain(cria_reasons *out, const cria_decision *d)
{
    const char *gpus = d->count > 1 ? "the GPUs" : "the GPU";
    out->count = 0;
    if (d->count) explain_cards(out, d);
    if (d->count || d->lack) explain_lack(out, d, gpus);
    else if (!*d->notice.message)
        add_reason(out, "there is no GPU to use, or the flags leave it out");
    if (cria_has_foreign_card(d)) explain_foreign(out, d);
    explain_experts(out, d, gpus);
    bool unchecked = false;
    for (int i = 0; i < d->count; i++) unchecked |= d->cards[i].device.unchecked;
    if (unchecked)
        add_reason(out, "the first start will check %s, and may then leave more to the CPU", gpus);
}
