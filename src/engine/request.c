/* A request's life as its caller sees it, and the queue of events between the two threads. */
#include "engine/engine.h"

#include <string.h>
#include <time.h>

#include "base/clock.h"

cria_status cria_request_open(cria_request **out, cria_engine *engine, const char *body,
                              size_t size, cria_error *err)
{
    *out = NULL;
    CRIA_TRY(cria_engine_check(engine, err));
    cria_request *request = cria_alloc(1, sizeof *request);
    if (!request) return cria_fail_memory(err);
    request->engine = engine;
    pthread_condattr_t steady;
    pthread_condattr_init(&steady);
    pthread_condattr_setclock(&steady, CLOCK_MONOTONIC);
    pthread_cond_init(&request->ready, &steady);
    pthread_condattr_destroy(&steady);

    json_t *fields;
    cria_status status = cria_json_parse(&fields, (cria_text){body, size}, "the request", err);
    if (status == CRIA_OK) status = cria_settings_inherit(fields, engine->defaults, err);
    if (status == CRIA_OK)
        status = cria_settings_read(&request->settings, fields, engine->model, err);
    if (status == CRIA_OK) status = cria_input_read(request, fields, err);
    if (status == CRIA_OK) status = cria_constraint_read(request, fields, err);
    json_decref(fields);
    if (status == CRIA_OK) *out = request;
    else cria_request_free(request);
    return status;
}

void cria_request_free(cria_request *request)
{
    for (cria_queued_event *queued = request->first, *next; queued; queued = next) {
        next = queued->next;
        cria_free(queued);
    }
    cria_free(request->current);
    cria_reply_close(request->reply);
    cria_matcher_close(request->matcher);
    cria_settings_free(&request->settings);
    cria_buffer_free(&request->text);
    cria_buffer_free(&request->call_name);
    cria_buffer_free(&request->call_arguments);
    cria_free(request->prompt.ids);
    cria_free(request->tokens.ids);
    cria_free(request->marks.ids);
    cria_free(request->pooled);
    cria_free(request->draft.chain);
    pthread_cond_destroy(&request->ready);
    cria_free(request);
}

const char *cria_request_prompt(const cria_request *request, size_t *size)
{
    *size = request->text.size;
    return request->text.size ? request->text.data : "";
}

const int32_t *cria_request_tokens(const cria_request *request, size_t *count)
{
    *count = request->prompt.count;
    return request->prompt.ids;
}

static cria_status prepare(cria_request *request, cria_error *err)
{
    const cria_engine *engine = request->engine;
    const size_t count = request->prompt.count;
    const bool replies = !request->settings.pooling && request->settings.max_tokens != 0;
    if (request->started)
        return cria_fail(err, CRIA_BAD_INPUT, "a request starts only once; open another");
    if (count == 0) return cria_fail(err, CRIA_BAD_INPUT, "the prompt is empty; give some text");
    if (count + replies > (size_t)engine->max_context)
        return cria_fail(err, CRIA_CONTEXT_FULL,
                         "the prompt (%zu tokens) exceeds the available context size (%d tokens); "
                         "shorten it or raise -c",
                         count, engine->max_context);

    cria_tokens *tokens = &request->tokens;
    if (!cria_grow(&tokens->ids, &tokens->capacity, count + 1, sizeof *tokens->ids))
        return cria_fail_memory(err);
    memcpy(tokens->ids, request->prompt.ids, count * sizeof *tokens->ids);
    tokens->count = count;
    request->totals.prompt_tokens = (int)count;
    request->published = request->totals;
    if (!request->settings.pooling) return CRIA_OK;
    request->pooled = cria_alloc((size_t)cria_hidden_width(engine->model), sizeof(double));
    return request->pooled ? CRIA_OK : cria_fail_memory(err);
}

cria_status cria_request_start(cria_request *request, cria_error *err)
{
    cria_engine *engine = request->engine;
    CRIA_TRY(cria_engine_check(engine, err));
    CRIA_TRY(prepare(request, err));
    request->started = true;
    pthread_mutex_lock(&engine->lock);
    request->id = ++engine->counters.requests;
    cria_request **end = &engine->arrivals;
    while (*end) end = &(*end)->next;
    *end = request;
    pthread_cond_signal(&engine->wake);
    pthread_mutex_unlock(&engine->lock);
    return CRIA_OK;
}

/* Nobody needs waking: the engine's thread sleeps only when every request has finished. */
void cria_request_cancel(cria_request *request)
{
    atomic_store(&request->cancelled, true);
}

void cria_request_close(cria_request *request)
{
    if (!request || cria_engine_check(request->engine, NULL) != CRIA_OK) return;
    cria_engine *engine = request->engine;
    cria_request_cancel(request);
    pthread_mutex_lock(&engine->lock);
    const bool in_use = request->abandoned = request->started && !request->finished;
    pthread_mutex_unlock(&engine->lock);
    if (!in_use) cria_request_free(request);
}

static struct timespec deadline_after(int milliseconds)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    const int64_t nanoseconds = now.tv_nsec + (int64_t)milliseconds * 1000000;
    return (struct timespec){.tv_sec = now.tv_sec + nanoseconds / 1000000000,
                             .tv_nsec = nanoseconds % 1000000000};
}

static void set_failure(cria_request *request, cria_status status)
{
    request->ended = false; /* A failure outranks an ordinary end. */
    cria_request_end(request, CRIA_FINISH_ERROR, cria_text_of(request->failure.message));
    request->done.status = status;
}

const cria_event *cria_request_next(cria_request *request, int timeout_ms)
{
    if (cria_engine_check(request->engine, &request->failure) != CRIA_OK) {
        set_failure(request, CRIA_BAD_INPUT);
        return &request->done;
    }
    if (!request->started) return NULL;
    cria_free(request->current);
    pthread_mutex_t *lock = &request->engine->lock;
    const struct timespec deadline = deadline_after(CRIA_MAX(timeout_ms, 0));
    pthread_mutex_lock(lock);
    while (timeout_ms != 0 && !request->first && !request->finished) {
        if (timeout_ms < 0) pthread_cond_wait(&request->ready, lock);
        else if (pthread_cond_timedwait(&request->ready, lock, &deadline) != 0) break;
    }
    const cria_event *event = request->finished ? &request->done : NULL;
    request->current = request->first;
    if (request->current) {
        request->first = request->current->next;
        event = &request->current->event;
    }
    pthread_mutex_unlock(lock);
    return event;
}

static cria_event with_totals(cria_request *request, cria_event event)
{
    const cria_event *totals = &request->totals;
    const double now = cria_clock(), first = request->first_token_at;
    event.prompt_tokens = totals->prompt_tokens;
    event.cached_tokens = totals->cached_tokens;
    event.computed_tokens = totals->computed_tokens;
    event.generated_tokens = totals->generated_tokens;
    event.reasoning_tokens = totals->reasoning_tokens;
    event.drafted_tokens = totals->drafted_tokens;
    event.accepted_tokens = totals->accepted_tokens;
    if (request->admitted_at > 0)
        event.prompt_seconds = (first > 0 ? first : now) - request->admitted_at;
    if (first > 0) event.generation_seconds = now - first;
    return event;
}

/* Copies bytes to *cursor, and moves it past them and `padding` bytes, which are already zero. */
static const void *stow(char **cursor, const void *bytes, size_t size, size_t padding)
{
    const char *start = *cursor;
    if (size) memcpy(*cursor, bytes, size);
    *cursor += size + padding;
    return start;
}

void cria_request_emit(cria_request *request, const cria_event *event)
{
    const size_t top_size = event->top ? event->count * sizeof *event->top : 0;
    const size_t embedding_size = event->embedding ? event->count * sizeof(float) : 0;
    const size_t name_size = event->name ? strlen(event->name) : 0;
    cria_queued_event *queued =
        cria_alloc(1, sizeof *queued + top_size + embedding_size + event->size + name_size + 2);
    if (!queued) {
        request->out_of_memory = true;
        return;
    }
    cria_event *copy = &queued->event;
    char *cursor = (char *)(queued + 1);
    *copy = with_totals(request, *event);
    if (event->top) copy->top = stow(&cursor, event->top, top_size, 0);
    if (event->embedding) copy->embedding = stow(&cursor, event->embedding, embedding_size, 0);
    copy->text = stow(&cursor, event->text, event->size, 1);
    copy->name = stow(&cursor, event->name, name_size, 1);

    pthread_mutex_lock(&request->engine->lock);
    if (request->first) request->last->next = queued;
    else request->first = queued;
    request->last = queued;
    request->published = request->totals;
    pthread_cond_signal(&request->ready);
    pthread_mutex_unlock(&request->engine->lock);
}

void cria_request_end(cria_request *request, cria_finish finish, cria_text text)
{
    if (request->ended) return;
    request->ended = true;
    const cria_event done = {
        .kind = CRIA_EVENT_DONE,
        .text = text.data,
        .size = text.size,
        .name = "",
        .finish = finish,
        .status = finish == CRIA_FINISH_CANCELLED ? CRIA_CANCELLED : CRIA_OK,
    };
    request->done = with_totals(request, done);
}

/* A request's own faults may quote it, so only its caller is told what they are. */
void cria_request_fail(cria_request *request, cria_status status, const cria_error *err)
{
    request->failure = *err;
    set_failure(request, status);
    cria_engine_log(request->engine, CRIA_LOG_INFO, "request %lld failed: %s",
                    (long long)request->id,
                    status == CRIA_BAD_INPUT ? "it asks what cannot be done" : err->message);
}
