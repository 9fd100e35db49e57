/* Anthropic's messages. messages_input.c reads the request. */

#include "base/macros.h"
#include "server/dialect/shared.h"

static const char *stop_reason(const generation *g, const choice *c)
{
    if (c->totals.kind != CRIA_EVENT_DONE) return NULL;
    if (fills_context(g, c)) return "model_context_window_exceeded";
    if (c->totals.finish == CRIA_FINISH_LENGTH) return "max_tokens";
    if (c->n_calls) return "tool_use";
    return c->totals.finish == CRIA_FINISH_STOP ? "stop_sequence" : "end_turn";
}

// clang-format off
static json_t *describe_stop(const generation *g, const choice *c)
{
    const bool by_string = c->totals.finish == CRIA_FINISH_STOP && !c->n_calls;
    return json_pack("{ss? so?}",
        "stop_reason", stop_reason(g, c),
        "stop_sequence", by_string ? json_stringn(c->totals.text, c->totals.size) : NULL);
}

static json_t *describe_usage(const choice *c)
{
    return json_pack("{si si si si}",
        "input_tokens", c->totals.prompt_tokens - c->totals.cached_tokens,
        "cache_read_input_tokens", c->totals.cached_tokens,
        "cache_creation_input_tokens", 0,
        "output_tokens", c->totals.generated_tokens);
}

/* All but the content. */
static json_t *describe_message(const generation *g)
{
    json_t *message = json_pack("{so ss ss sO so}",
        "id", json_sprintf("msg_%s", g->id),
        "type", "message",
        "role", "assistant",
        "model", g->x->server->model_id,
        "usage", describe_usage(g->choices));
    json_object_update_new(message, describe_stop(g, g->choices));
    return message;
}
// clang-format on

/* A call's block lacks its input. */
static json_t *describe_block(const part *p)
{
    if (p->kind == CRIA_EVENT_CALL)
        return json_pack("{ss so sO}", "type", "tool_use", "id", json_sprintf("toolu_%s", p->id),
                         "name", p->name);
    if (p->kind == CRIA_EVENT_REASONING)
        return json_pack("{ss so ss}", "type", "thinking", "thinking", part_text(p), "signature",
                         "");
    return json_pack("{ss so}", "type", "text", "text", part_text(p));
}

/* A call's input is spliced in as the model wrote it, for parsing would round its numbers. */
static void answer(generation *g)
{
    const choice *c = g->choices;
    cria_buffer *out = &g->x->out;
    cria_buffer_add_byte(out, '{');
    exchange_write_members(g->x, describe_message(g));
    cria_buffer_add_string(out, ",\"content\":[");
    for (const part *p = c->parts; p < c->parts + c->n_parts; p++) {
        cria_buffer_add_string(out, p == c->parts ? "{" : ",{");
        exchange_write_members(g->x, describe_block(p));
        if (p->kind == CRIA_EVENT_CALL) {
            cria_buffer_add_string(out, ",\"input\":");
            exchange_splice(g->x, (cria_text){p->text.data, p->text.size});
        }
        cria_buffer_add_byte(out, '}');
    }
    cria_buffer_add_string(out, "],\"timings\":");
    exchange_write(g->x, timings_of(&c->totals));
    cria_buffer_add_byte(out, '}');
}

static void begin(generation *g)
{
    json_t *message = describe_message(g);
    set_list(message, "content");
    send_named(g, json_pack("{ss so}", "type", "message_start", "message", message));
}

/* Consumes `value`, which may be NULL. */
static void send_block(generation *g, const char *type, const char *key, json_t *value)
{
    const json_int_t index = (json_int_t)g->choices->n_parts - 1;
    send_named(g, json_pack("{ss sI so*}", "type", type, "index", index, key, value));
}

static void open_part(generation *g, const part *p)
{
    json_t *block = describe_block(p);
    if (p->kind == CRIA_EVENT_CALL) json_object_set_new(block, "input", json_object());
    send_block(g, "content_block_start", "content_block", block);
}

static void send_delta(generation *g, const char *type, const char *key, json_t *text)
{
    send_block(g, "content_block_delta", "delta", json_pack("{ss sO}", "type", type, key, text));
}

static void delta(generation *g, const part *p, json_t *text)
{
    if (p->kind == CRIA_EVENT_CALL) send_delta(g, "input_json_delta", "partial_json", text);
    else if (p->kind == CRIA_EVENT_REASONING) send_delta(g, "thinking_delta", "thinking", text);
    else send_delta(g, "text_delta", "text", text);
}

static void close_part(generation *g, const part *p)
{
    if (p->kind == CRIA_EVENT_REASONING)
        send_block(g, "content_block_delta", "delta",
                   json_pack("{ss ss}", "type", "signature_delta", "signature", ""));
    send_block(g, "content_block_stop", "", NULL);
}

static void end(generation *g)
{
    const choice *c = g->choices;
    send_named(g, json_pack("{ss so so so}", "type", "message_delta", "delta", describe_stop(g, c),
                            "usage", describe_usage(c), "timings", timings_of(&c->totals)));
    send_named(g, json_pack("{ss}", "type", "message_stop"));
}

/* Clients recognise an overflow by its exact words, and then compact the conversation. */
json_t *messages_error(const exchange *x, int status, const char *message)
{
    const char *type = status == 413   ? "request_too_large"
                       : status == 500 ? "api_error"
                       : status == 503 ? "overloaded_error"
                                       : error_type(status);
    json_t *text = x->overflow
                       ? json_sprintf("prompt is too long: %zu tokens > %zu maximum", x->overflow,
                                      CRIA_MIN((size_t)x->server->context, x->overflow - 1))
                       : cria_json_string(cria_text_of(message));
    return json_pack("{ss s{ss so}}", "type", "error", "error", "type", type, "message", text);
}

static void fail(generation *g, int status, const char *message)
{
    send_named(g, messages_error(g->x, status, message));
}

static void heartbeat(generation *g)
{
    send_named(g, json_pack("{ss}", "type", "ping"));
}

const dialect messages_dialect = {
    .translate = messages_translate,
    .answer = answer,
    .begin = begin,
    .open_part = open_part,
    .delta = delta,
    .close_part = close_part,
    .end = end,
    .fail = fail,
    .heartbeat = heartbeat,
};
