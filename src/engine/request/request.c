/* A request's life as its caller sees it: opened or copied, started, cancelled and closed. */
#include "engine/request/request.h"

#include <string.h>

#include "base/fields.h"
#include "base/limits.h"

static const int64_t LAST_GIVEN_GROUP = (int64_t)1 << 53;

static cria_status request_new(cria_request **out, cria_config *config, cria_queue *queue,
                               cria_error *err)
{
    *out = NULL;
    CRIA_TRY(cria_check_process(config, err));
    cria_request *request = *out = cria_alloc(1, sizeof *request);
    if (!request) return cria_fail_memory(err);
    request->config = config;
    request->queue = queue;
    request->meter = cria_meter_share(cria_thread_meter);
    cria_condition_init(&request->ready);
    return CRIA_OK;
}

static cria_status keep_if_opened(cria_request **request, cria_status status)
{
    if (status == CRIA_OK) return CRIA_OK;
    cria_request_free(*request);
    *request = NULL;
    return status;
}

/* A reply without a group gets one of its own, for its copies to join. */
static cria_status read_group(cria_request *request, const json_t *fields, cria_error *err)
{
    static _Atomic int64_t serial;
    const json_t *given = cria_field(fields, "group");
    request->group = json_integer_value(given);
    if (given && (request->group < 1 || request->group > LAST_GIVEN_GROUP))
        return cria_fail(err, CRIA_BAD_INPUT, "`group` must be a whole number from 1 to 2^53");
    if (!given && !request->settings.pooling) request->group = LAST_GIVEN_GROUP + ++serial;
    return CRIA_OK;
}

static cria_status read_prompt(cria_request *request, const json_t *fields, cria_error *err)
{
    if (!(request->prompt_references = cria_alloc(1, sizeof *request->prompt_references)))
        return cria_fail_memory(err);
    *request->prompt_references = 1;
    return cria_input_read(request, fields, err);
}

static cria_status read_fields(cria_request *request, json_t *fields, cria_error *err)
{
    const cria_config *config = request->config;
    bool counts_overflow = true;
    CRIA_TRY(cria_settings_inherit(fields, config->defaults, err));
    CRIA_TRY(cria_settings_read(&request->settings, fields, config->model, err));
    CRIA_TRY(read_group(request, fields, err));
    CRIA_TRY(cria_field_bool(fields, "count_overflow", &counts_overflow, err));
    request->useful_tokens = counts_overflow ? 0 : (size_t)config->max_context;
    CRIA_TRY(read_prompt(request, fields, err));
    return cria_constraint_read(request, fields, err);
}

cria_status cria_request_read(cria_request **out, cria_config *config, cria_queue *queue,
                              cria_text body, cria_error *err)
{
    CRIA_TRY(request_new(out, config, queue, err));
    json_t *fields;
    cria_status status = cria_json_parse(&fields, body, "the request", err);
    if (status == CRIA_OK) status = read_fields(*out, fields, err);
    json_decref(fields);
    return keep_if_opened(out, status);
}

static cria_status share_prompt(cria_request *copy, const cria_request *request, cria_error *err)
{
    ++*request->prompt_references;
    copy->prompt_references = request->prompt_references;
    copy->text = request->text;
    copy->prompt = request->prompt;
    copy->is_chat = request->is_chat;
    for (size_t i = 0; i < request->marks.count; i++)
        if (!cria_tokens_push(&copy->marks, request->marks.ids[i])) return cria_fail_memory(err);
    return cria_reply_copy(&copy->reply, request->reply, copy, err);
}

static cria_status replace_prompt(cria_request *copy, const char *prompt, cria_error *err)
{
    json_t *value;
    CRIA_TRY(cria_json_parse(&value, cria_text_of(prompt), "the prompt", err));
    json_t *fields = json_pack("{so}", "prompt", value);
    const cria_status status = fields ? read_prompt(copy, fields, err) : cria_fail_memory(err);
    json_decref(fields);
    return status;
}

static cria_status fill_copy(cria_request *copy, const cria_request *request, uint64_t step,
                             const char *prompt, cria_error *err)
{
    if (request->started)
        return cria_fail(err, CRIA_BAD_INPUT, "the request has started; copy it before that");
    if (prompt && request->is_chat)
        return cria_fail(err, CRIA_BAD_INPUT, "a prompt cannot replace `messages`; open a request");
    copy->group = request->group;
    copy->useful_tokens = request->useful_tokens;
    CRIA_TRY(cria_settings_copy(&copy->settings, &request->settings, step, err));
    CRIA_TRY(prompt ? replace_prompt(copy, prompt, err) : share_prompt(copy, request, err));
    return request->matcher ? cria_matcher_copy(&copy->matcher, request->matcher, err) : CRIA_OK;
}

cria_status cria_request_copy(cria_request **out, const cria_request *request, uint64_t step,
                              const char *prompt, cria_error *err)
{
    CRIA_TRY(request_new(out, request->config, request->queue, err));
    return keep_if_opened(out, fill_copy(*out, request, step, prompt, err));
}

void cria_request_free_buffers(cria_request *request)
{
    cria_reply_close(request->reply);
    cria_matcher_close(request->matcher);
    cria_free(request->tokens.ids);
    cria_free(request->pooled);
    request->reply = NULL;
    request->matcher = NULL;
    request->tokens = (cria_tokens){0};
    request->pooled = NULL;
}

void cria_request_free(cria_request *request)
{
    for (cria_queued_event *queued = request->first, *next; queued; queued = next) {
        next = queued->next;
        cria_free(queued);
    }
    cria_free(request->current);
    if (request->prompt_references && --*request->prompt_references == 0) {
        cria_buffer_free(&request->text);
        cria_free(request->prompt.ids);
        cria_free(request->prompt_references);
    }
    cria_request_free_buffers(request);
    cria_settings_free(&request->settings);
    cria_free(request->marks.ids);
    cria_free(request->draft.chain);
    cria_condition_destroy(&request->ready);
    cria_meter *meter = request->meter;
    cria_free(request);
    cria_meter_close(meter);
}

const char *cria_request_prompt(const cria_request *request, size_t *size)
{
    *size = request->text.size;
    return cria_buffer_text(&request->text).data;
}

const int32_t *cria_request_tokens(const cria_request *request, size_t *count)
{
    *count = request->prompt.count;
    return request->prompt.ids;
}

static bool may_be_unfinished(const cria_request *request)
{
    return request->useful_tokens && request->text.size > CRIA_MAX_SURPLUS;
}

static cria_status prepare(cria_request *request, cria_error *err)
{
    const cria_config *config = request->config;
    const size_t count = request->prompt.count;
    const bool replies = !request->settings.pooling && request->settings.max_tokens != 0;
    if (request->started)
        return cria_fail(err, CRIA_BAD_INPUT, "a request starts only once; open another");
    if (count == 0) return cria_fail(err, CRIA_BAD_INPUT, "the prompt is empty; give some text");
    if (count + replies > (size_t)config->max_context)
        return cria_fail(
            err, CRIA_CONTEXT_FULL,
            "the prompt (%zu tokens%s) exceeds the available context size (%d tokens); "
            "shorten it or raise -c",
            count, may_be_unfinished(request) ? " or more" : "", config->max_context);

    cria_tokens *tokens = &request->tokens;
    if (!cria_grow(&tokens->ids, &tokens->capacity, count + 1, sizeof *tokens->ids))
        return cria_fail_memory(err);
    memcpy(tokens->ids, request->prompt.ids, count * sizeof *tokens->ids);
    tokens->count = count;
    request->totals.prompt_tokens = (int)count;
    request->published = request->totals;
    if (!request->settings.pooling) return CRIA_OK;
    request->pooled = cria_alloc((size_t)config->model->hidden_width, sizeof(double));
    return request->pooled ? CRIA_OK : cria_fail_memory(err);
}

cria_status cria_request_start(cria_request *request, cria_error *err)
{
    cria_queue *queue = request->queue;
    CRIA_TRY(cria_check_process(request->config, err));
    CRIA_TRY(prepare(request, err));
    request->started = true;
    cria_mutex_lock(&queue->lock);
    request->id = ++queue->started;
    cria_request **end = &queue->arrivals;
    while (*end) end = &(*end)->next;
    *end = request;
    cria_condition_signal(&queue->wake);
    cria_mutex_unlock(&queue->lock);
    return CRIA_OK;
}

/* Nobody needs waking: the engine's thread sleeps only when every request has finished. */
void cria_request_cancel(cria_request *request)
{
    atomic_store(&request->cancelled, true);
}

void cria_request_close(cria_request *request)
{
    if (!request || cria_check_process(request->config, NULL) != CRIA_OK) return;
    cria_request_cancel(request);
    cria_mutex_lock(&request->queue->lock);
    const bool in_use = request->abandoned = request->started && !request->finished;
    cria_mutex_unlock(&request->queue->lock);
    if (!in_use) cria_request_free(request);
}
