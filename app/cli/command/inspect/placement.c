/* Where `cria serve` would put a model. The engine itself decides, and is not opened further. */
#include "cli/command/inspect/inspect.h"

#include "backend/pages.h"
#include "cli/flags/engine.h"
#include "cli/flags/machine.h"
#include "place/decide/offload.h"
#include "place/decide/summary.h"

static json_t *string_of(const char *text)
{
    return cria_json_string(cria_text_of(text));
}

/* A part's tables are numbered in its own way, which makes no difference to their size. */
static uint64_t state_of(const cria_decision *d, const cria_part *part)
{
    return cria_footprint(&part->needs.geometry, d->options.backend.max_tokens, d->context);
}

static json_t *describe_part(const cria_decision *d, int part)
{
    const cria_card *card = part < d->count ? &d->cards[part] : NULL;
    uint64_t state = card ? state_of(d, &card->gpu) : 0;
    for (int i = 0; !card && i < CRIA_MAX(d->count, 1); i++) state += state_of(d, &d->cards[i].cpu);
    cria_error holds;
    if (cria_part_describe(&holds, d, part, NULL) != CRIA_OK) return NULL;
    // clang-format off
    return json_pack("{ss so so sI sI sI sI sI}",
        "name", card ? card->device.name : cria_cpu_device.name,
        "description", string_of(card ? card->device.description : ""),
        "holds", string_of(holds.message),
        "weights", (json_int_t)(card ? card->gpu.needs.weights : d->host.weights - d->overflow),
        "scratch", (json_int_t)(card ? card->gpu.needs.scratch : d->host.scratch),
        "state", (json_int_t)state,
        "available", (json_int_t)(card ? card->device.free : d->memory),
        "lent", (json_int_t)(card ? 0 : d->overflow));
    // clang-format on
}

static json_t *describe(const cria_decision *d)
{
    static const char *const arrangements[] = {"turns", "layer", "tensor"};
    json_t *devices = json_array(), *reasons = json_array();
    int failed = 0;
    for (int part = 0; part <= d->count; part++)
        failed |= json_array_append_new(devices, describe_part(d, part));
    cria_reasons why;
    cria_decision_explain(&why, d);
    for (int i = 0; i < why.count; i++)
        failed |= json_array_append_new(reasons, string_of(why.list[i].message));
    // clang-format off
    json_t *out = json_pack("{so ss si si si sI sI sb so so}",
        "devices", devices,
        "split_mode", d->count > 1 ? arrangements[d->arrangement] : "none",
        "batch", d->options.backend.max_tokens,
        "context", d->context,
        "most_context", d->options.backend.max_context,
        "state_budget", (json_int_t)d->room,
        "streamed", (json_int_t)d->host.streamed,
        "paged", d->host.paged,
        "reasons", reasons,
        "notice", string_of(d->notice.message));
    // clang-format on
    if (failed) json_decref(out);
    return failed ? NULL : out;
}

/* Under -sm tensor, every GPU has a share of the ops that the first has. The trunk's ops come
 * first, with or without draft heads. */
static cria_status mark_ops(json_t *ops, const cria_decision *d, cria_error *err)
{
    const bool shards = cria_is_group(d) && d->arrangement == CRIA_SHARDS;
    cria_assignment a;
    cria_status status = cria_offload_ops(&a, d, CRIA_EVERY_CARD, d->plan, err);
    for (size_t i = 0; status == CRIA_OK && i < json_array_size(ops); i++) {
        const int part = a.part_of[i];
        const char *name = part == d->count ? "CPU" : shards ? "GPUs" : d->cards[part].device.name;
        if (json_object_set_new(json_array_get(ops, i), "device", json_string(name)) != 0)
            status = cria_fail_memory(err);
    }
    cria_arena_free(&a.arena);
    return status;
}

static cria_status add_placement(json_t *report, const cria_engine *engine, cria_error *err)
{
    const cria_context *own = cria_engine_context(engine, false);
    const cria_decision *draft = cria_engine_context(engine, true)->decision;
    cria_error lack;
    int failed = json_object_set_new(report, "placement", describe(own->decision));
    if (draft) failed |= json_object_set_new(report, "draft_placement", describe(draft));
    if (cria_context_check_room(own, &lack) != CRIA_OK)
        failed |= json_object_set_new(report, "cannot_fit", string_of(lack.message));
    return failed ? cria_fail_memory(err)
                  : mark_ops(json_object_get(report, "plan"), own->decision, err);
}

cria_status inspect_placement(json_t *report, const cria_model *model, const cli_args *args,
                              cria_error *err)
{
    cria_engine_options options = cli_read_options(args);
    cria_engine *engine;
    options.place.trial = true;
    CRIA_TRY(cli_find_draft_model(&options, args, err));
    CRIA_TRY(cria_engine_open_with(&engine, model, &options, NULL, NULL, err));
    const cria_status status = add_placement(report, engine, err);
    cria_engine_close(engine);
    return status;
}
