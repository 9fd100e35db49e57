/* What an engine says about itself, as JSON. docs/users/library.md lists the fields. */
#include "engine/engine.h"

#include "base/json_write.h"
#include "base/os/clock.h"

/* Consumes `value`, which may be NULL. */
static char *dump(json_t *value)
{
    cria_buffer text = {0};
    cria_json_write(&text, value, JSON_REAL_PRECISION(12));
    json_decref(value);
    if (!text.failed) return text.data;
    cria_buffer_free(&text);
    return NULL;
}

// clang-format off
static json_t *describe_tokens(const cria_token_roles *roles)
{
    return json_pack("{si si si si si si si}",
        "bos", roles->bos,
        "eos", roles->eos,
        "fim_prefix", roles->fim[CRIA_FIM_PREFIX],
        "fim_suffix", roles->fim[CRIA_FIM_SUFFIX],
        "fim_middle", roles->fim[CRIA_FIM_MIDDLE],
        "fim_repository", roles->fim[CRIA_FIM_REPOSITORY],
        "fim_separator", roles->fim[CRIA_FIM_FILE]);
}

static json_t *describe_model(const cria_model *model)
{
    json_int_t parameters = 0;
    for (size_t i = 0; i < model->gguf->n_tensors; i++)
        parameters += cria_tensor_values(&model->gguf->tensors[i]);
    return json_pack("{so so ss sI sI si si si ss?}",
        "path", cria_json_string(cria_text_of(model->gguf->path)),
        "name", cria_json_string(cria_text_of(cria_gguf_string(model->gguf, "general.name", ""))),
        "architecture", model->architecture,
        "parameters", parameters,
        "bytes", (json_int_t)model->gguf->tensor_bytes,
        "vocabulary", model->vocabulary,
        "embedding_length", model->hidden_width,
        "trained_context", model->plan.trained_context,
        "pooling", model->plan.pooling);
}

char *cria_engine_describe(const cria_engine *engine)
{
    const cria_backend *backend = engine->scheduler.context.backend;
    return dump(json_pack("{so so so sO si si si ss ss s{sI sI sI sI sI}}",
        "model", describe_model(engine->config.model),
        "tokens", describe_tokens(cria_tokenizer_roles(engine->config.model->tokenizer)),
        "chat_template",
            engine->config.chat ? cria_json_string(cria_template_source(engine->config.chat)) : json_null(),
        "defaults", engine->config.defaults,
        "context", engine->config.max_context,
        "max_running", engine->scheduler.max_running,
        "threads", backend->threads,
        "device", backend->device,
        "isa", backend->isa,
        "memory",
            "budget", (json_int_t)engine->memory,
            "weights", (json_int_t)backend->memory.weights,
            "scratch", (json_int_t)backend->memory.scratch + (json_int_t)engine->scheduler.rows_size,
            "state", (json_int_t)cria_cache_budget(engine->scheduler.context.cache),
            "requests", (json_int_t)engine->requests_share));
}

static bool list_requests(json_t *list, const cria_request *request)
{
    int failure = 0;
    for (; request; request = request->next)
        failure |= json_array_append_new(list, json_pack("{sI sI sb si si si si}",
            "id", (json_int_t)request->id,
            "group", (json_int_t)request->group,
            "running", request->running,
            "prompt_tokens", request->published.prompt_tokens,
            "cached_tokens", request->published.cached_tokens,
            "computed_tokens", request->published.computed_tokens,
            "generated_tokens", request->published.generated_tokens));
    return !failure;
}

char *cria_engine_statistics(cria_engine *engine)
{
    if (cria_check_process(&engine->config, NULL) != CRIA_OK) return NULL;
    json_t *requests = json_array();
    cria_mutex_lock(&engine->queue.lock);
    const cria_counters counters = engine->queue.counters;
    const json_int_t started = engine->queue.started;
    const double step_began = engine->queue.step_began;
    const bool listed =
        list_requests(requests, engine->queue.requests) && list_requests(requests, engine->queue.arrivals);
    cria_mutex_unlock(&engine->queue.lock);
    if (!listed) {
        json_decref(requests);
        return NULL;
    }

    return dump(json_pack("{so sI sI sI sI sI sI sf sf sI sI sI sI sb sf}",
        "requests", requests,
        "requests_started", started,
        "cached_tokens", (json_int_t)counters.cached_tokens,
        "computed_tokens", (json_int_t)counters.computed_tokens,
        "generated_tokens", (json_int_t)counters.generated_tokens,
        "drafted_tokens", (json_int_t)counters.drafted_tokens,
        "accepted_tokens", (json_int_t)counters.accepted_tokens,
        "prompt_seconds", counters.prompt_seconds,
        "generation_seconds", counters.generation_seconds,
        "steps", (json_int_t)counters.steps,
        "preemptions", (json_int_t)counters.preemptions,
        "state_bytes", (json_int_t)counters.state_bytes,
        "cache_entries", (json_int_t)counters.cache_entries,
        "failing", counters.failing,
        "step_seconds", step_began > 0 ? cria_clock() - step_began : 0.0));
}
// clang-format on

const char *cria_engine_properties(const cria_engine *engine)
{
    return engine->properties;
}
