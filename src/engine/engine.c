/* Opening and closing an engine: its options, its share of memory, and its thread. */
#include "engine/engine.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/fields.h"
#include "base/limits.h"
#include "base/os/system.h"
#include "base/os/thread.h"
#include "cache/footprint.h"

enum {
    FIRST_SLICE = 16,
    TOKENS_PER_MATRIX = 32,         /* On Zen 3, more make a product no faster per token. */
    ROWS_SHARE = 16,                /* Logits take at most 1/16 of the memory. */
    REQUESTS_SHARE = 8,             /* Requests may hold 1/8 of what the model leaves, */
    ENOUGH_FOR_REQUESTS = 64 << 20, /* or this much if that is no more than half, */
    LEAST_FOR_REQUESTS = 32 << 20,  /* and always this much. */
};

static const double MIB = 1 << 20;

void cria_engine_log(const cria_engine *engine, cria_log_level level, const char *format, ...)
{
    if (!engine->log) return;
    char line[640];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    engine->log(engine->log_context, level, line);
}

cria_status cria_engine_check(const cria_engine *engine, cria_error *err)
{
    if (engine->process == cria_process_id()) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT,
                     "the engine was opened before a fork, and its threads stayed in the parent; "
                     "open an engine in the child");
}

static cria_status check_keys(json_t *options, cria_error *err)
{
    static const char *const known[] = {
        "threads",         "batch",        "context",     "memory",
        "cache_type_k",    "cache_type_v", "isa",         "repack",
        "chat_template",   "defaults",     "spec_type",   "draft_max",
        "draft_min",       "draft_p_min",  "draft_model", "cache_dir",
        "cache_dir_size",  "device",       "gpu_layers",  "cpu_moe",
        "override_tensor", "tensor_split", "main_gpu",    "kernel_dir"};
    if (!json_is_object(options))
        return cria_fail(err, CRIA_BAD_INPUT, "an engine's options must be a JSON object");
    const char *key;
    json_t *value;
    json_object_foreach(options, key, value)
    {
        size_t i = 0;
        while (i < CRIA_COUNT(known) && strcmp(key, known[i]) != 0) i++;
        if (i == CRIA_COUNT(known))
            return cria_fail(err, CRIA_BAD_INPUT, "an engine has no option `%s`; remove it", key);
    }
    return CRIA_OK;
}

static cria_status read_type(const json_t *options, const char *key, const cria_type_info **out,
                             cria_error *err)
{
    const char *name = NULL;
    CRIA_TRY(cria_field_string(options, key, &name, err));
    if (name && !(*out = cria_type_named(name)))
        return cria_fail(err, CRIA_BAD_INPUT, "`%s` must name a type, such as f16", key);
    return CRIA_OK;
}

static cria_status read_offload(cria_offload *out, const json_t *options, cria_error *err)
{
    out->has_layers = cria_field(options, "gpu_layers");
    out->main_only = cria_field(options, "main_gpu");
    CRIA_TRY(cria_field_string(options, "device", &out->devices, err));
    CRIA_TRY(cria_field_int(options, "gpu_layers", 0, INT32_MAX, &out->layers, err));
    CRIA_TRY(cria_field_int(options, "cpu_moe", 0, INT32_MAX, &out->cpu_experts, err));
    CRIA_TRY(cria_field_string(options, "override_tensor", &out->overrides, err));
    CRIA_TRY(cria_field_string(options, "tensor_split", &out->shares, err));
    return cria_field_int(options, "main_gpu", 0, INT32_MAX, &out->main_gpu, err);
}

static cria_status read_backend_options(cria_backend_options *out, const json_t *options,
                                        cria_error *err)
{
    bool repack = true;
    CRIA_TRY(cria_field_int(options, "threads", 0, CRIA_MAX_THREADS, &out->threads, err));
    CRIA_TRY(cria_field_int(options, "batch", 0, CRIA_MAX_BATCH, &out->max_tokens, err));
    CRIA_TRY(cria_field_int(options, "context", 0, CRIA_MAX_CONTEXT, &out->max_context, err));
    CRIA_TRY(read_type(options, "cache_type_k", &out->key_type, err));
    CRIA_TRY(read_type(options, "cache_type_v", &out->value_type, err));
    CRIA_TRY(cria_field_string(options, "isa", &out->isa, err));
    CRIA_TRY(cria_field_bool(options, "repack", &repack, err));
    out->in_place = !repack;
    return cria_field_string(options, "kernel_dir", &out->kernel_folder, err);
}

static cria_status read_defaults(cria_engine *engine, json_t *given, cria_error *err)
{
    if (given && !json_is_object(given))
        return cria_fail(err, CRIA_BAD_INPUT, "`defaults` must be an object of request fields");
    if (given) CRIA_TRY(cria_settings_respell(given, err));
    const char *unfollowed;
    engine->defaults = cria_settings_defaults(engine->model, &unfollowed);
    if (unfollowed)
        cria_engine_log(engine, CRIA_LOG_WARNING,
                        "cannot follow the file's advice in general.sampling.%s", unfollowed);
    if (!engine->defaults || (given && json_object_update(engine->defaults, given) != 0))
        return cria_fail_memory(err);
    cria_settings trial;
    const cria_status status = cria_settings_read(&trial, engine->defaults, engine->model, err);
    cria_settings_free(&trial);
    return status == CRIA_OK ? cria_constraint_check(engine, err) : status;
}

/* A model whose own template is missing or broken can still complete raw prompts. */
static cria_status open_template(cria_engine *engine, const json_t *source, cria_error *err)
{
    if (source && !json_is_string(source))
        return cria_fail(err, CRIA_BAD_INPUT, "`chat_template` must be a template's text");
    const cria_status status =
        cria_template_open(&engine->chat, cria_json_text(source), engine->model->gguf,
                           engine->model->tokenizer, &engine->chat_error);
    if (status == CRIA_OK || (!source && status != CRIA_NO_MEMORY)) return CRIA_OK;
    return cria_fail(err, status, "%s", engine->chat_error.message);
}

static cria_status choose_context(cria_engine *engine, int asked, cria_error *err)
{
    const cria_cache *cache = engine->context.cache;
    engine->max_context = cria_cache_longest(cache, cria_cache_budget(cache));
    if (engine->max_context == 0 || engine->max_context < asked) {
        const int wanted = asked ? asked : 1;
        return cria_fail(err, CRIA_NO_MEMORY,
                         "a context of %d needs %.1f MiB, but the model leaves %.1f MiB, enough "
                         "for %d tokens; lower -c or raise --memory",
                         wanted, (double)cria_cache_footprint(cache, wanted) / MIB,
                         (double)cria_cache_budget(cache) / MIB, engine->max_context);
    }
    if (asked > engine->model->plan.trained_context)
        cria_engine_log(engine, CRIA_LOG_WARNING,
                        "the model was trained for a context of %d, and may do badly beyond it",
                        engine->model->plan.trained_context);
    return CRIA_OK;
}

/* Divides what the model leaves. A budget that nobody chose is all the free memory, which a mere
 * cache should not fill: least of all when the system needs it to page the weights. */
static void share_memory(cria_engine *engine, bool budget_given)
{
    const uint64_t state = cria_cache_budget(engine->context.cache);
    const uint64_t wanted = CRIA_MAX(state / REQUESTS_SHARE, ENOUGH_FOR_REQUESTS);
    const uint64_t kept = budget_given ? CRIA_MIN(wanted, state / 2) : state / 2;
    engine->requests_share = CRIA_MAX(kept, LEAST_FOR_REQUESTS);
    engine->cache_goal =
        engine->context.backend->memory.paged && !budget_given ? state / 8 : state - kept;
}

static cria_status place_model(cria_engine *engine, const json_t *options, cria_error *err)
{
    const cria_model *model = engine->model;
    cria_place_options how = {0};
    double memory = 0;
    CRIA_TRY(read_backend_options(&how.backend, options, err));
    CRIA_TRY(read_offload(&how.offload, options, err));
    CRIA_TRY(cria_field_number(options, "memory", 0, 0x1p62, &memory, err));
    engine->memory = memory >= 1 ? (uint64_t)memory : cria_memory_available();

    const size_t row =
        sizeof(float) * (size_t)CRIA_MAX(model->vocabulary, cria_hidden_width(model));
    const uint64_t affordable = CRIA_MAX(engine->memory / ROWS_SHARE / row, 1);
    engine->max_running = (int)CRIA_MIN(affordable, CRIA_MAX_RUNNING);
    engine->rows_size = row * (size_t)engine->max_running;
    engine->spare_row = cria_alloc(1, row);
    if (!engine->spare_row) return cria_fail_memory(err);
    const uint64_t rest = engine->memory - CRIA_MIN(engine->rows_size, engine->memory - 1);
    CRIA_TRY(cria_drafter_place(engine, &how, rest, err));
    engine->max_running = CRIA_MIN(engine->max_running, engine->context.options.max_tokens);
    CRIA_TRY(cria_disk_open(engine, options, err));
    share_memory(engine, memory >= 1);
    return choose_context(engine, how.backend.max_context, err);
}

/* Each expert sees only its share of a batch, and weights that come from disk need all of one. */
static int full_speed_tokens(const cria_engine *engine)
{
    const cria_backend *backend = engine->context.backend;
    if (backend->memory.paged || backend->memory.streamed)
        return engine->context.options.max_tokens;
    const cria_plan *plan = &engine->model->plan;
    int sparsity = 1;
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++)
        if (op->kind == CRIA_OP_ROUTE)
            sparsity =
                CRIA_MAX(sparsity, plan->values[op->in[0]].width / plan->values[op->out[0]].width);
    return TOKENS_PER_MATRIX * sparsity;
}

static void log_budget(const cria_engine *engine)
{
    const cria_backend *backend = engine->context.backend;
    cria_engine_log(engine, CRIA_LOG_INFO,
                    "memory %.0f MiB: weights %.0f, scratch %.0f, state and cache up to %.0f; "
                    "context %d tokens; %d threads, %s",
                    (double)engine->memory / MIB, (double)backend->memory.weights / MIB,
                    (double)(backend->memory.scratch + engine->rows_size) / MIB,
                    (double)cria_cache_budget(engine->context.cache) / MIB, engine->max_context,
                    backend->threads, backend->isa);
    cria_engine_log(engine, CRIA_LOG_INFO, "running on %s", backend->device);
    if (*backend->notice.message)
        cria_engine_log(engine, CRIA_LOG_WARNING, "%s", backend->notice.message);
    if (backend->memory.streamed)
        cria_engine_log(engine, CRIA_LOG_WARNING,
                        "the model exceeds the memory: %.0f MiB of dense weights are resident, and "
                        "%.0f MiB of experts stream from disk through a cache of %.0f MiB",
                        (double)(backend->memory.weights - backend->memory.expert_cache) / MIB,
                        (double)backend->memory.streamed / MIB,
                        (double)backend->memory.expert_cache / MIB);
    if (backend->memory.paged)
        cria_engine_log(engine, CRIA_LOG_WARNING,
                        "the weights exceed the memory, and are paged from the file");
}

static cria_status start(cria_engine *engine, json_t *options, cria_error *err)
{
    CRIA_TRY(check_keys(options, err));
    CRIA_TRY(read_defaults(engine, cria_field(options, "defaults"), err));
    CRIA_TRY(open_template(engine, cria_field(options, "chat_template"), err));
    CRIA_TRY(cria_drafter_configure(engine, options, err));
    CRIA_TRY(place_model(engine, options, err));
    CRIA_TRY(cria_prefixes_open(&engine->prefixes, engine->context.cache, err));
    CRIA_TRY(cria_sampler_open(&engine->sampler, engine->model->vocabulary, err));
    engine->slice = FIRST_SLICE;
    engine->full_speed = full_speed_tokens(engine);
    engine->rows = cria_pages_alloc(engine->rows_size, false);
    engine->top = cria_alloc(CRIA_MAX_LOGPROBS, sizeof *engine->top);
    engine->properties = cria_engine_describe(engine);
    if (!engine->rows || !engine->top || !engine->properties) return cria_fail_memory(err);
    log_budget(engine);
    engine->has_thread = cria_thread_start(&engine->thread, cria_schedule, engine);
    if (engine->has_thread) return CRIA_OK;
    return cria_fail(err, CRIA_NO_MEMORY, "cannot start a thread; raise the limit on processes");
}

cria_status cria_engine_open(cria_engine **out, const cria_model *model, const char *options,
                             cria_logger *log, void *log_context, cria_error *err)
{
    *out = NULL;
    cria_engine *engine = cria_alloc(1, sizeof *engine);
    if (!engine) return cria_fail_memory(err);
    engine->model = model;
    engine->process = cria_process_id();
    engine->log = log;
    engine->log_context = log_context;
    cria_mutex_init(&engine->lock);
    cria_condition_init(&engine->wake);
    cria_condition_init(&engine->cache_job_done);

    json_t *parsed;
    cria_status status =
        cria_json_parse(&parsed, cria_text_of(options ? options : "{}"), "the options", err);
    if (status == CRIA_OK) status = start(engine, parsed, err);
    json_decref(parsed);
    engine->context.options.isa = NULL; /* These pointed into the options. */
    engine->context.options.kernel_folder = NULL;
    if (status == CRIA_OK) *out = engine;
    else cria_engine_close(engine);
    return status;
}

void cria_engine_close(cria_engine *engine)
{
    if (!engine || cria_engine_check(engine, NULL) != CRIA_OK) return;
    if (engine->has_thread) {
        cria_mutex_lock(&engine->lock);
        engine->closing = true;
        cria_condition_signal(&engine->wake);
        cria_mutex_unlock(&engine->lock);
        cria_thread_join(&engine->thread);
    }
    cria_disk_cache_close(engine->disk);
    cria_prefixes_close(engine->prefixes);
    cria_context_close(&engine->context);
    cria_drafter_close(&engine->drafter);
    cria_sampler_close(engine->sampler);
    cria_lexicon_close(atomic_load(&engine->lexicon));
    cria_template_close(engine->chat);
    json_decref(engine->defaults);
    if (engine->rows) cria_pages_free(engine->rows, engine->rows_size);
    cria_free(engine->top);
    cria_free(engine->spare_row);
    cria_free(engine->properties);
    cria_condition_destroy(&engine->wake);
    cria_condition_destroy(&engine->cache_job_done);
    cria_mutex_destroy(&engine->lock);
    cria_free(engine);
}
