/* OpenAI's responses: each part of a reply is an item. responses_input.c reads the request. */
#include <string.h>

#include "server/dialect/shared.h"

/* How the request declared the tool that a part calls, or NULL if it did not. */
static const json_t *tool_of(const generation *g, const part *p)
{
    return cria_field(g->notes, text_of(p->name).data);
}

static json_t *own_name(const generation *g, const part *p)
{
    return tool_of(g, p) ? cria_field(tool_of(g, p), "name") : p->name;
}

/* The words in which the kinds of item differ. */
typedef struct item_kind {
    const char *type, *id_prefix;
    const char *event; /* What its text's delta and done events are named after. */
    const char *key;   /* Of its whole text. */
} item_kind;

static const item_kind *kind_of(const generation *g, const part *p)
{
    static const item_kind reasoning = {"reasoning", "rs_", "reasoning_text", "text"};
    static const item_kind message = {"message", "msg_", "output_text", "text"};
    static const item_kind call = {"function_call", "fc_", "function_call_arguments", "arguments"};
    static const item_kind custom = {"custom_tool_call", "ctc_", "custom_tool_call_input", "input"};
    if (p->kind == CRIA_EVENT_CALL) return is_custom(g, p) ? &custom : &call;
    return p->kind == CRIA_EVENT_REASONING ? &reasoning : &message;
}

static json_t *describe_content(const generation *g, const part *p)
{
    json_t *content = json_pack("{ss so}", "type", kind_of(g, p)->event, "text", part_text(p));
    if (p->kind == CRIA_EVENT_CONTENT) set_list(content, "annotations");
    return content;
}

static json_t *describe_item(const generation *g, const part *p, const char *status)
{
    const item_kind *kind = kind_of(g, p);
    json_t *item = json_pack("{ss so ss}", "type", kind->type, "id",
                             json_sprintf("%s%s", kind->id_prefix, p->id), "status", status);
    if (p->kind == CRIA_EVENT_CALL) {
        json_object_set_new(item, "call_id", json_sprintf("call_%s", p->id));
        set_field(item, "name", own_name(g, p));
        set_field(item, "namespace", cria_field(tool_of(g, p), "namespace"));
        json_object_set_new(item, kind->key, call_text(g, p));
        return item;
    }
    if (p->kind == CRIA_EVENT_REASONING) set_list(item, "summary");
    else json_object_set_new(item, "role", json_string("assistant"));
    json_t *content = set_list(item, "content");
    if (p->text.size) json_array_append_new(content, describe_content(g, p));
    return item;
}

static const char *status_of(const choice *c)
{
    if (c->totals.kind != CRIA_EVENT_DONE) return "in_progress";
    return c->totals.finish == CRIA_FINISH_LENGTH ? "incomplete" : "completed";
}

/* Only the last item can be unfinished, and a call never is. */
static json_t *describe_output(const generation *g)
{
    const choice *c = g->choices;
    json_t *output = json_array();
    for (const part *p = c->parts; p < c->parts + c->n_parts; p++) {
        const bool whole = p + 1 < c->parts + c->n_parts || p->kind == CRIA_EVENT_CALL;
        json_array_append_new(output, describe_item(g, p, whole ? "completed" : status_of(c)));
    }
    return output;
}

// clang-format off
static json_t *describe_usage(const cria_event *totals)
{
    return json_pack("{si s{si si} si s{si} si}",
        "input_tokens", totals->prompt_tokens,
        "input_tokens_details", "cached_tokens", totals->cached_tokens, "cache_write_tokens", 0,
        "output_tokens", totals->generated_tokens,
        "output_tokens_details", "reasoning_tokens", totals->reasoning_tokens,
        "total_tokens", totals->prompt_tokens + totals->generated_tokens);
}

static json_t *describe_response(const generation *g, const char *status)
{
    const cria_event *totals = &g->choices->totals;
    const bool cut = strcmp(status, "incomplete") == 0;
    json_t *response = json_pack("{so ss sI sO ss so sn so? so? so* s[] ss sb}",
        "id", json_sprintf("resp_%s", g->id),
        "object", "response",
        "created_at", g->created,
        "model", g->x->server->model_id,
        "status", status,
        "output", describe_output(g),
        "error",
        "incomplete_details", cut ? json_pack("{ss}", "reason", "max_output_tokens") : NULL,
        "usage", g->n_done ? describe_usage(totals) : NULL,
        "timings", g->n_done ? timings_of(totals) : NULL,
        "tools",
        "tool_choice", "auto",
        "parallel_tool_calls", !json_is_false(cria_field(g->x->body, "parallel_tool_calls")));
    set_field(response, "tools", cria_field(g->x->body, "tools"));
    set_field(response, "tool_choice", cria_field(g->x->body, "tool_choice"));
    return response;
}
// clang-format on

static void answer(generation *g)
{
    exchange_write(g->x, describe_response(g, status_of(g->choices)));
}

/* Sends the event response.SUBJECT.VERB, or response.VERB. Consumes `members`. */
static void send_event(generation *g, const char *subject, const char *verb, json_t *members)
{
    json_t *event = json_pack("{so sI}", "type",
                              json_sprintf("response.%s%s%s", subject, *subject ? "." : "", verb),
                              "sequence_number", g->events_sent);
    json_object_update_new(event, members);
    send_named(g, event);
}

static void send_response(generation *g, const char *verb, const char *status)
{
    send_event(g, "", verb, json_pack("{so}", "response", describe_response(g, status)));
}

static json_int_t last_index(const generation *g)
{
    return (json_int_t)g->choices->n_parts - 1;
}

static void send_item(generation *g, const part *p, const char *verb, const char *status)
{
    send_event(
        g, "output_item", verb,
        json_pack("{sI so}", "output_index", last_index(g), "item", describe_item(g, p, status)));
}

/* An event about what is inside an item. Consumes `value`. */
static void send_item_event(generation *g, const part *p, const char *subject, const char *verb,
                            const char *key, json_t *value)
{
    json_t *members =
        json_pack("{so sI so}", "item_id", json_sprintf("%s%s", kind_of(g, p)->id_prefix, p->id),
                  "output_index", last_index(g), key, value);
    if (p->kind != CRIA_EVENT_CALL) json_object_set_new(members, "content_index", json_integer(0));
    if (strcmp(key, "arguments") == 0) set_field(members, "name", own_name(g, p));
    if (strcmp(subject, "output_text") == 0) set_list(members, "logprobs");
    send_event(g, subject, verb, members);
}

/* Codex's idle timer counts events, but not comments. */
static void heartbeat(generation *g)
{
    send_response(g, "in_progress", "in_progress");
}

static void begin(generation *g)
{
    send_response(g, "created", "in_progress");
    heartbeat(g);
}

static void open_part(generation *g, const part *p)
{
    send_item(g, p, "added", "in_progress");
    if (p->kind != CRIA_EVENT_CALL)
        send_item_event(g, p, "content_part", "added", "part", describe_content(g, p));
}

static void delta(generation *g, const part *p, json_t *text)
{
    send_item_event(g, p, kind_of(g, p)->event, "delta", "delta",
                    is_custom(g, p) ? call_text(g, p) : json_incref(text));
}

static void close_part(generation *g, const part *p)
{
    const item_kind *kind = kind_of(g, p);
    send_item_event(g, p, kind->event, "done", kind->key, call_text(g, p));
    if (p->kind != CRIA_EVENT_CALL)
        send_item_event(g, p, "content_part", "done", "part", describe_content(g, p));
    send_item(g, p, "done",
              p->choice->totals.kind == CRIA_EVENT_DONE ? status_of(p->choice) : "completed");
}

static void end(generation *g)
{
    send_response(g, status_of(g->choices), status_of(g->choices));
}

/* Clients recognise an overflow by its code, and then compact the conversation. */
static json_t *describe_error(const exchange *x, int status, const char *message)
{
    const char *code = x->overflow     ? "context_length_exceeded"
                       : status == 400 ? "invalid_prompt"
                       : status >= 500 ? "server_error"
                                       : NULL;
    return json_pack("{ss? ss so}", "code", code, "type", error_type(status), "message",
                     cria_json_string(cria_text_of(message)));
}

json_t *responses_error(const exchange *x, int status, const char *message)
{
    return json_pack("{so}", "error", describe_error(x, status, message));
}

static void fail(generation *g, int status, const char *message)
{
    json_t *response = describe_response(g, "failed");
    json_object_set_new(response, "error", describe_error(g->x, status, message));
    send_event(g, "", "failed", json_pack("{so}", "response", response));
}

const dialect responses_dialect = {
    .translate = responses_translate,
    .answer = answer,
    .begin = begin,
    .open_part = open_part,
    .delta = delta,
    .close_part = close_part,
    .end = end,
    .fail = fail,
    .heartbeat = heartbeat,
    .streams_overflow = true,
};
