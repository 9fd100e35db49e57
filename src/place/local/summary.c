#include "place/local/summary.h"

#include "place/local/offload.h"

/* A set of layers, which are added in order. */
typedef struct layers {
    int count, first, last;
} layers;

typedef struct contents {
    layers dense, in_ram, guests; /* The last have only their experts here. */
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
    for (int i = 0; i < d->plan->n_ops; i++) {
        const cria_op *op = &d->plan->ops[i];
        const cria_tensor *tensors[CRIA_OP_OUTPUTS];
        if (a->part_of[i] != part || !cria_op_tensors(op, tensors)) continue;
        if (op->draft) c.drafts = true;
        else if (op->kind == CRIA_OP_EMBED) c.table = true;
        else if (op->layer < 0)
            c.output |= op->out[0] == d->plan->logits || i == d->plan->n_ops - 1;
        else if (a->away[i] && part == d->count) add_layer(&c.guests, op->layer);
        else add_layer(&c.dense, op->layer);
        if (a->away[i] && part < d->count && !op->draft) add_layer(&c.in_ram, op->layer);
    }
    return c;
}

static void add_item(cria_error *list, const char *before, const layers *set, const char *after)
{
    cria_error text = {""};
    if (set && !set->count) return;
    if (set && set->count == 1) cria_error_set(&text, "layer %d", set->first);
    else if (set && set->count == set->last + 1 - set->first)
        cria_error_set(&text, "layers %d to %d", set->first, set->last);
    else if (set) cria_error_set(&text, "%d layers", set->count);
    cria_error_set(list, "%s%s%s%s%s", list->message, *list->message ? ", " : "", before,
                   text.message, after);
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
    if (c.table) add_item(out, "embeddings", NULL, "");
    add_item(out, share.message, &c.dense, "");
    add_item(out, "the experts of ", &c.guests, "");
    if (c.output) add_item(out, "the output", NULL, "");
    if (c.drafts && !(shards && part % d->count)) add_item(out, "the draft heads", NULL, "");
    add_item(out, "with the experts of ", &c.in_ram, " in RAM");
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
