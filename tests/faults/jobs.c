#include "jobs.h"

#include <stdlib.h>
#include <string.h>

#include "base/macros.h"
#include "base/memory.h"
#include "inject.h"
#include "workshop/convert/convert.h"
#include "workshop/quantize/quantize.h"

typedef struct session {
    cria_model *model;
    cria_engine *engine;
} session;

/* Results are gathered while faults are on, so their room is made first. */
enum { RESULT_BYTES = 1 << 15 };

static void reserve(cria_buffer *buffer)
{
    buffer->failed = !cria_grow(&buffer->data, &buffer->capacity, RESULT_BYTES, 1);
}

static cria_status open_session(session *out, attempt *it)
{
    reserve(&it->result);
    *out = (session){0};
    CRIA_TRY(cria_model_open(&out->model, it->input, &it->err));
    return cria_engine_open(&out->engine, out->model, it->options, NULL, NULL, &it->err);
}

static void close_session(session *s)
{
    cria_engine_close(s->engine);
    cria_model_close(s->model);
    *s = (session){0};
}

static cria_status read_events(cria_request *request, cria_buffer *out, cria_error *err)
{
    for (;;) {
        const cria_event *event = cria_request_next(request, -1);
        if (event->status != CRIA_OK) return cria_fail(err, event->status, "%s", event->text);
        if (event->kind == CRIA_EVENT_PROGRESS) continue;
        cria_buffer_printf(out, "\n%d %d %d %a %s ", event->kind, event->finish,
                           event->chosen.token, event->chosen.logprob, event->name);
        cria_buffer_add(out, event->text, event->size);
        for (size_t i = 0; event->embedding && i < event->count; i++)
            cria_buffer_printf(out, "%a ", event->embedding[i]);
        if (event->kind == CRIA_EVENT_DONE) return CRIA_OK;
    }
}

/* The request that runs is a copy, so that copying meets its faults too. */
static cria_status open_copy(cria_request **out, const session *s, const char *body,
                             cria_error *err)
{
    cria_request *first;
    CRIA_TRY(cria_request_open(&first, s->engine, body, strlen(body), err));
    const cria_status status = cria_request_copy(out, first, 0, NULL, err);
    cria_request_close(first);
    return status;
}

static cria_status ask(const session *s, const char *body, const char *save_to, cria_buffer *out,
                       cria_error *err)
{
    cria_request *request;
    CRIA_TRY(open_copy(&request, s, body, err));
    size_t size;
    cria_buffer_add_string(out, cria_request_prompt(request, &size));
    const int32_t *ids = cria_request_tokens(request, &size);
    for (size_t i = 0; i < size; i++) cria_buffer_printf(out, " %d", ids[i]);
    cria_status status = cria_request_start(request, err);
    if (status == CRIA_OK) status = read_events(request, out, err);
    if (status == CRIA_OK && save_to) {
        fault_begin();
        status = cria_request_save(request, save_to, err);
    }
    cria_request_close(request);
    return status;
}

static cria_status ask_all(const session *s, const attempt *it, cria_buffer *out, cria_error *err)
{
    for (char **body = it->bodies; *body; body++) CRIA_TRY(ask(s, *body, NULL, out, err));
    return CRIA_OK;
}

static void ask_after(const session *s, attempt *it)
{
    cria_error err;
    if (ask_all(s, it, &it->after, &err) != CRIA_OK)
        cria_buffer_add_string(&it->after, err.message);
}

/* An engine that opens in spite of a fault must be the same engine. */
static cria_status load(attempt *it)
{
    session s;
    reserve(&it->result);
    fault_begin();
    cria_status status = open_session(&s, it);
    fault_end();
    if (status == CRIA_OK) {
        cria_buffer_add_string(&it->result, cria_engine_properties(s.engine));
        status = ask_all(&s, it, &it->result, &it->err);
    }
    close_session(&s);
    return status;
}

static cria_status generate(attempt *it)
{
    session s;
    cria_status status = open_session(&s, it);
    if (status == CRIA_OK) {
        fault_begin();
        status = ask_all(&s, it, &it->result, &it->err);
        cria_free(cria_engine_statistics(s.engine));
        fault_end();
        ask_after(&s, it);
    }
    close_session(&s);
    return status;
}

/* One engine fills the disk cache and a second reads it. A third gets whatever they left. */
static cria_status restart(attempt *it)
{
    session s;
    cria_status status = CRIA_OK;
    reserve(&it->result);
    fault_begin();
    for (int round = 0; round < 2 && status == CRIA_OK; round++) {
        status = open_session(&s, it);
        if (status == CRIA_OK) status = ask_all(&s, it, &it->result, &it->err);
        close_session(&s);
    }
    fault_end();
    const cria_error first = it->err;
    if (open_session(&s, it) == CRIA_OK) ask_after(&s, it);
    close_session(&s);
    it->err = first;
    return status;
}

static cria_status save(attempt *it)
{
    session from, to = {0};
    cria_status status = open_session(&from, it);
    if (status == CRIA_OK) status = open_session(&to, it);
    if (status == CRIA_OK) {
        status = ask(&from, it->bodies[0], it->output, &it->result, &it->err);
        if (status == CRIA_OK) status = cria_engine_restore(to.engine, it->output, &it->err);
        fault_end();
        ask_after(&to, it);
    }
    close_session(&from);
    close_session(&to);
    return status;
}

static cria_status convert(attempt *it)
{
    const cria_conversion how = {it->input, it->output, cria_convert_type_named(it->options)};
    fault_begin();
    const cria_status status = cria_convert(&how, &it->err);
    fault_end();
    return status;
}

/* To a recipe or a size in bytes, with an importance matrix in place of a request. */
static cria_status quantize(attempt *it)
{
    const cria_recipe *recipe = cria_recipe_find(it->options);
    const cria_quantize_request how = {
        .input = it->input,
        .output = it->output,
        .importance = it->bodies[0],
        .recipe = recipe,
        .size = recipe ? 0 : strtoull(it->options, NULL, 10),
        .threads = 1,
    };
    cria_quantize_job work;
    fault_begin();
    cria_status status = cria_quantize_plan(&work, &how, &it->err);
    if (status == CRIA_OK) status = cria_quantize_write(&work, &it->err);
    cria_quantize_close(&work);
    fault_end();
    return status;
}

const job *job_named(const char *name)
{
    static const job jobs[] = {
        {"load", load}, {"generate", generate}, {"restart", restart},
        {"save", save}, {"convert", convert},   {"quantize", quantize},
    };
    for (size_t i = 0; i < CRIA_COUNT(jobs); i++)
        if (strcmp(jobs[i].name, name) == 0) return &jobs[i];
    return NULL;
}
