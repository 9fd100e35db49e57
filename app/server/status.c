/* What the server says about itself, in llama-server's forms. None of it waits for the model. */

#include "base/macros.h"
#include "base/os/clock.h"
#include "server/routes.h"

static cria_status read_statistics(json_t **out, const server *s, cria_error *err)
{
    char *text = cria_engine_statistics(s->engine);
    if (!text) return cria_fail_memory(err);
    const cria_status status = cria_json_parse(out, cria_text_of(text), "the statistics", err);
    cria_free(text);
    return status;
}

/* It needs no key, so it leaves the file's name to the requests that fail. */
cria_status handle_health(exchange *x, cria_error *err)
{
    json_t *statistics;
    CRIA_TRY(read_statistics(&statistics, x->server, err));
    const bool failing = field_true(statistics, "failing");
    json_decref(statistics);
    if (failing)
        return cria_fail(err, CRIA_IO, "the model's file or device has failed; start cria again");
    return exchange_answer(x, json_pack("{ss}", "status", "ok"));
}

// clang-format off
/* OpenAI's, Anthropic's and llama-server's fields at once. Each has its name for the context. */
static json_t *describe_model(const server *s)
{
    const json_t *model = cria_field(s->properties, "model");
    return json_pack("{sO sO ss ss sI ss ss ss sI sI sI s{ss} s{sI sO sO sO sO sO}}",
        "id", s->model_id,
        "display_name", s->model_id,
        "object", "model",
        "type", "model",
        "created", s->started,
        "created_at", cria_format_utc(s->started).text,
        "owned_by", "cria",
        "lifecycle", "active",
        "max_input_tokens", s->context,
        "context_length", s->context,
        "max_model_len", s->context,
        "status", "value", "loaded",
        "meta",
            "n_ctx", s->context,
            "n_ctx_train", cria_field(model, "trained_context"),
            "n_vocab", cria_field(model, "vocabulary"),
            "n_embd", cria_field(model, "embedding_length"),
            "n_params", cria_field(model, "parameters"),
            "size", cria_field(model, "bytes"));
}

/* Codex insists on `models`, its catalogue of presets, and has a fallback for a model not in it. */
cria_status handle_models(exchange *x, cria_error *err)
{
    (void)err;
    return exchange_answer(x, json_pack("{ss s[o] s[] sb}",
        "object", "list", "data", describe_model(x->server), "models", "has_more", false));
}

cria_status handle_model(exchange *x, cria_error *err)
{
    (void)err;
    return exchange_answer(x, describe_model(x->server));
}

cria_status handle_props(exchange *x, cria_error *err)
{
    (void)err;
    const server *s = x->server;
    return exchange_answer(x, json_pack("{s{sI sO} sO sO sO sO? s{sb sb} ss+ sO}",
        "default_generation_settings",
            "n_ctx", s->context,
            "params", cria_field(s->properties, "defaults"),
        "total_slots", cria_field(s->properties, "max_running"),
        "model_alias", s->model_id,
        "model_path", cria_field(cria_field(s->properties, "model"), "path"),
        "chat_template", cria_field(s->properties, "chat_template"),
        "modalities", "vision", false, "audio", false,
        "build_info", "cria ", cria_version(),
        "memory", cria_field(s->properties, "memory")));
}

static json_t *describe_slot(const server *s, size_t index, const json_t *request)
{
    return json_pack("{sI sO* sI sb sI sI sI s[{sb sI}]}",
        "id", (json_int_t)index,
        "id_task", cria_field(request, "id"),
        "n_ctx", s->context,
        "is_processing", field_true(request, "running"),
        "n_prompt_tokens", field_integer(request, "prompt_tokens"),
        "n_prompt_tokens_cache", field_integer(request, "cached_tokens"),
        "n_prompt_tokens_processed", field_integer(request, "computed_tokens"),
        "next_token",
            "has_next_token", request != NULL,
            "n_decoded", field_integer(request, "generated_tokens"));
}
// clang-format on

/* There are no slots. Each of the client's unfinished requests is one, and an idle one is last. */
cria_status handle_slots(exchange *x, cria_error *err)
{
    json_t *statistics;
    CRIA_TRY(read_statistics(&statistics, x->server, err));
    const json_t *requests = cria_field(statistics, "requests");
    json_t *slots = json_array();
    for (size_t i = 0; i <= json_array_size(requests); i++) {
        const json_t *request = json_array_get(requests, i);
        if (!request || guard_owns_group(x, field_integer(request, "group")))
            json_array_append_new(slots, describe_slot(x->server, json_array_size(slots), request));
    }
    json_decref(statistics);
    return exchange_answer(x, slots);
}

static const struct metric {
    const char *name, *type, *statistic, *help;
} metrics[] = {
    {"llamacpp:prompt_tokens_total", "counter", "computed_tokens", "Prompt tokens computed."},
    {"llamacpp:prompt_seconds_total", "counter", "prompt_seconds", "Time spent on prompts."},
    {"llamacpp:tokens_predicted_total", "counter", "generated_tokens", "Tokens generated."},
    {"llamacpp:tokens_predicted_seconds_total", "counter", "generation_seconds",
     "Time spent generating."},
    {"llamacpp:n_decode_total", "counter", "steps", "Batches run."},
    {"llamacpp:requests_processing", "gauge", "running", "Requests being computed."},
    {"llamacpp:requests_deferred", "gauge", "waiting", "Requests waiting their turn."},
    {"cria:requests_total", "counter", "requests_started", "Requests started."},
    {"cria:cached_tokens_total", "counter", "cached_tokens", "Prompt tokens found in the cache."},
    {"cria:preemptions_total", "counter", "preemptions", "Requests sent back to wait for memory."},
    {"cria:state_bytes", "gauge", "state_bytes", "State in use, the cache's included."},
    {"cria:step_seconds", "gauge", "step_seconds", "Age of the current batch; large in a stall."},
};

cria_status handle_metrics(exchange *x, cria_error *err)
{
    json_t *statistics;
    CRIA_TRY(read_statistics(&statistics, x->server, err));
    const json_t *requests = cria_field(statistics, "requests");
    json_int_t running = 0, waiting = 0;
    for (size_t i = 0; i < json_array_size(requests); i++)
        ++*(field_true(json_array_get(requests, i), "running") ? &running : &waiting);
    json_object_set_new(statistics, "running", json_integer(running));
    json_object_set_new(statistics, "waiting", json_integer(waiting));

    x->type = "text/plain; version=0.0.4; charset=utf-8";
    for (const struct metric *m = metrics; m < metrics + CRIA_COUNT(metrics); m++)
        cria_buffer_printf(&x->out, "# HELP %s %s\n# TYPE %s %s\n%s %.15g\n", m->name, m->help,
                           m->name, m->type, m->name,
                           json_number_value(cria_field(statistics, m->statistic)));
    json_decref(statistics);
    return CRIA_OK;
}
