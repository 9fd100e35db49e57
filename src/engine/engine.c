/* Opening and closing an engine: its contexts, its share of memory, and its thread. */
#include "engine/engine.h"

#include "base/os/system.h"
#include "cache/identity.h"
#include "place/decide/summary.h"

enum {
    ROWS_SHARE = 16,                /* Logits take at most 1/16 of the memory. */
    REQUESTS_SHARE = 8,             /* Requests may hold 1/8 of what the model leaves, */
    ENOUGH_FOR_REQUESTS = 64 << 20, /* or this much if that is no more than half, */
    LEAST_FOR_REQUESTS = 32 << 20,  /* and always this much. */
};

static const double MIB = 1 << 20;

static cria_status read_defaults(cria_config *config, json_t *given, cria_error *err)
{
    if (given) CRIA_TRY(cria_settings_respell(given, err));
    const char *unfollowed;
    config->defaults = cria_settings_defaults(config->model, &unfollowed);
    if (unfollowed)
        cria_engine_log(config, CRIA_LOG_WARNING,
                        "cannot follow the file's advice in general.sampling.%s", unfollowed);
    if (!config->defaults || (given && json_object_update(config->defaults, given) != 0))
        return cria_fail_memory(err);
    cria_settings trial;
    const cria_status status = cria_settings_read(&trial, config->defaults, config->model, err);
    cria_settings_free(&trial);
    return status == CRIA_OK ? cria_constraint_check(config, err) : status;
}

/* A model whose own template is missing or broken can still complete raw prompts. */
static cria_status open_template(cria_config *config, const json_t *source, cria_error *err)
{
    const cria_status status =
        cria_template_open(&config->chat, cria_json_text(source), config->model->gguf,
                           config->model->tokenizer, &config->chat_error);
    if (status == CRIA_OK || (!source && status != CRIA_NO_MEMORY)) return CRIA_OK;
    return cria_fail(err, status, "%s", config->chat_error.message);
}

static cria_status choose_context(cria_engine *engine, int asked, cria_error *err)
{
    const cria_cache *cache = engine->scheduler.context.cache;
    engine->config.max_context = cria_cache_longest(cache, cria_cache_budget(cache));
    CRIA_TRY(cria_context_check_room(&engine->scheduler.context, err));
    if (asked > engine->config.model->plan.trained_context)
        cria_engine_log(&engine->config, CRIA_LOG_WARNING,
                        "the model was trained for a context of %d, and may do badly beyond it",
                        engine->config.model->plan.trained_context);
    return CRIA_OK;
}

/* Divides what the model leaves. A budget that nobody chose is all the free memory, which a mere
 * cache should not fill: least of all when the system needs it to page the weights. */
static void share_memory(cria_engine *engine, bool budget_given)
{
    const uint64_t state = cria_cache_budget(engine->scheduler.context.cache);
    const uint64_t wanted = CRIA_MAX(state / REQUESTS_SHARE, ENOUGH_FOR_REQUESTS);
    const uint64_t kept = budget_given ? CRIA_MIN(wanted, state / 2) : state / 2;
    const uint64_t on_host = CRIA_MIN(kept, engine->scheduler.context.host_left / 2);
    engine->requests_share = CRIA_MAX(on_host, LEAST_FOR_REQUESTS);
    engine->scheduler.cache_goal =
        engine->scheduler.context.backend->memory.paged && !budget_given ? state / 8 : state - kept;
}

/* The scheduler's buffers, whose size bounds how many requests run at once. */
static cria_status open_buffers(cria_scheduler *scheduler, uint64_t memory, cria_error *err)
{
    const cria_model *model = scheduler->config->model;
    const size_t row = sizeof(float) * (size_t)CRIA_MAX(model->vocabulary, model->hidden_width);
    const uint64_t affordable = CRIA_MAX(memory / ROWS_SHARE / row, 1);
    scheduler->max_running = (int)CRIA_MIN(affordable, CRIA_MAX_RUNNING);
    scheduler->rows_size = row * (size_t)scheduler->max_running;
    scheduler->rows = cria_pages_alloc(scheduler->rows_size, false);
    scheduler->spare_row = cria_alloc(1, row);
    if (!scheduler->rows || !scheduler->spare_row) return cria_fail_memory(err);
    return cria_sampler_open(&scheduler->sampler, model->vocabulary, err);
}

static void log_chore(void *config, const cria_chore *chore)
{
    if (chore && chore->is_slow) cria_engine_log(config, CRIA_LOG_INFO, "%s", chore->doing);
}

static cria_status decide(cria_engine *engine, const cria_engine_options *options, cria_error *err)
{
    cria_scheduler *scheduler = &engine->scheduler;
    const cria_model *model =
        scheduler->drafter.carried ? &engine->with_heads : engine->config.model;
    uint64_t rest = engine->memory - CRIA_MIN(scheduler->rows_size, engine->memory - 1);
    CRIA_TRY(cria_draft_models_place(engine, &options->place, &rest, err));
    cria_place_options how = options->place;
    how.beside = engine->draft_context.decision;
    return cria_context_decide(&scheduler->context, model, &how, rest, err);
}

static cria_status load_models(cria_engine *engine, const cria_engine_options *options,
                               cria_error *err)
{
    cria_scheduler *scheduler = &engine->scheduler;
    cria_context *context = &scheduler->context;
    const cria_model *model = context->model;
    CRIA_TRY(cria_context_check_room(context, err));
    CRIA_TRY(cria_draft_models_load(engine, err));
    CRIA_TRY(cria_context_load(context, err));
    scheduler->max_running = CRIA_MIN(scheduler->max_running, context->options.max_tokens);
    CRIA_TRY(cria_identity(&engine->config.identity, cria_cache_computation(context->cache),
                           model->gguf, err));
    engine->config.needs_snapshots = !cria_cache_rewinds(context->cache);
    if (options->cache_dir) cria_disk_open(scheduler, options->cache_dir, options->cache_dir_size);
    share_memory(engine, options->memory > 0);
    CRIA_TRY(choose_context(engine, options->place.backend.max_context, err));
    return cria_prefixes_open(&scheduler->prefixes, context->cache, err);
}

static void log_budget(const cria_engine *engine)
{
    const cria_config *config = &engine->config;
    const cria_backend *backend = engine->scheduler.context.backend;
    cria_engine_log(config, CRIA_LOG_INFO,
                    "memory %.0f MiB: weights %.0f, scratch %.0f, state and cache up to %.0f; "
                    "context %d tokens; %d threads, %s",
                    (double)engine->memory / MIB, (double)backend->memory.weights / MIB,
                    (double)(backend->memory.scratch + engine->scheduler.rows_size) / MIB,
                    (double)cria_cache_budget(engine->scheduler.context.cache) / MIB,
                    config->max_context, backend->threads, backend->isa);
    cria_engine_log(config, CRIA_LOG_INFO, "running on %s", backend->device);
    const cria_decision *decision = engine->scheduler.context.decision;
    cria_error line;
    if (decision && decision->count && cria_decision_describe(&line, decision, NULL) == CRIA_OK)
        cria_engine_log(config, CRIA_LOG_INFO, "%s", line.message);
    if (*backend->notice.message)
        cria_engine_log(config, CRIA_LOG_WARNING, "%s", backend->notice.message);
    if (backend->memory.streamed)
        cria_engine_log(config, CRIA_LOG_WARNING,
                        "the model exceeds the memory: %.0f MiB of dense weights are resident, and "
                        "%.0f MiB of experts stream from disk through a cache of %.0f MiB",
                        (double)(backend->memory.weights - backend->memory.expert_cache) / MIB,
                        (double)backend->memory.streamed / MIB,
                        (double)backend->memory.expert_cache / MIB);
    if (backend->memory.paged)
        cria_engine_log(config, CRIA_LOG_WARNING,
                        "the weights exceed the memory, and are paged from the file");
}

static cria_status start(cria_engine *engine, const cria_engine_options *options, cria_error *err)
{
    cria_scheduler *scheduler = &engine->scheduler;
    CRIA_TRY(read_defaults(&engine->config, options->defaults, err));
    if (!options->place.trial)
        CRIA_TRY(open_template(&engine->config, options->chat_template, err));
    CRIA_TRY(cria_draft_models_open(engine, options, err));
    engine->memory = options->memory ? options->memory : cria_memory_available();
    CRIA_TRY(open_buffers(scheduler, engine->memory, err));
    CRIA_TRY(decide(engine, options, err));
    if (options->place.trial) return CRIA_OK;
    CRIA_TRY(load_models(engine, options, err));
    CRIA_TRY(cria_lanes_open(scheduler, err));
    if (!(engine->properties = cria_engine_describe(engine))) return cria_fail_memory(err);
    log_budget(engine);
    engine->has_thread = cria_thread_start(&engine->thread, cria_schedule, scheduler);
    if (engine->has_thread) return CRIA_OK;
    return cria_fail(err, CRIA_NO_MEMORY, "cannot start a thread; raise the limit on processes");
}

cria_status cria_engine_open_with(cria_engine **out, const cria_model *model,
                                  const cria_engine_options *options, cria_logger *log,
                                  void *log_context, cria_error *err)
{
    *out = NULL;
    cria_engine *engine = cria_alloc(1, sizeof *engine);
    if (!engine) return cria_fail_memory(err);
    engine->config =
        (cria_config){model, .process = cria_process_id(), .log = log, .log_context = log_context};
    engine->scheduler = (cria_scheduler){&engine->config, &engine->queue};
    cria_mutex_init(&engine->queue.lock);
    cria_condition_init(&engine->queue.wake);
    cria_condition_init(&engine->queue.cache_job_done);
    cria_engine_options heard = *options;
    if (!heard.place.backend.progress.show)
        heard.place.backend.progress = (cria_progress){log_chore, &engine->config};
    const cria_status status = start(engine, &heard, err);
    if (status == CRIA_OK) *out = engine;
    else cria_engine_close(engine);
    return status;
}

cria_status cria_engine_open(cria_engine **out, const cria_model *model, const char *options,
                             cria_logger *log, void *log_context, cria_error *err)
{
    *out = NULL;
    json_t *parsed;
    cria_engine_options read;
    CRIA_TRY(cria_json_parse(&parsed, cria_text_of(options ? options : "{}"), "the options", err));
    cria_status status = cria_options_read(&read, parsed, err);
    if (status == CRIA_OK) status = cria_engine_open_with(out, model, &read, log, log_context, err);
    if (*out) (*out)->options = parsed;
    else json_decref(parsed);
    return status;
}

void cria_engine_close(cria_engine *engine)
{
    if (!engine || cria_check_process(&engine->config, NULL) != CRIA_OK) return;
    if (engine->has_thread) {
        cria_queue_signal(&engine->queue, &engine->queue.closing);
        cria_thread_join(&engine->thread);
    }
    cria_scheduler *scheduler = &engine->scheduler;
    cria_disk_cache_close(scheduler->disk);
    cria_prefixes_close(scheduler->prefixes);
    cria_context_close(&scheduler->context);
    cria_free(scheduler->lanes);
    cria_draft_models_close(engine);
    cria_sampler_close(scheduler->sampler);
    cria_pages_free(scheduler->rows, scheduler->rows_size);
    cria_free(scheduler->spare_row);
    cria_token_trie_close(atomic_load(&engine->config.trie));
    cria_template_close(engine->config.chat);
    json_decref(engine->config.defaults);
    json_decref(engine->options);
    cria_free(engine->properties);
    cria_condition_destroy(&engine->queue.wake);
    cria_condition_destroy(&engine->queue.cache_job_done);
    cria_mutex_destroy(&engine->queue.lock);
    cria_free(engine);
}

const cria_context *cria_engine_context(const cria_engine *engine, bool draft)
{
    return draft ? &engine->draft_context : &engine->scheduler.context;
}

cria_status cria_request_open(cria_request **out, cria_engine *engine, const char *body,
                              size_t size, cria_error *err)
{
    return cria_request_read(out, &engine->config, &engine->queue, (cria_text){body, size}, err);
}
