/* Anthropic's messages. */
#include <stdlib.h>
#include <string.h>

#include "base/macros.h"
#include "server/translate.h"

/* ---- The request ---- */

/* Claude Code opens its system prompt with a line that changes in every request, and would spoil
 * the cache for all that follows. */
static cria_text without_billing_line(cria_text text)
{
    static const char start[] = "x-anthropic-billing-header:";
    if (text.size < strlen(start) || memcmp(text.data, start, strlen(start)) != 0) return text;
    const char *end = memchr(text.data, '\n', text.size);
    const size_t skipped = end ? (size_t)(end + 1 - text.data) : text.size;
    return (cria_text){text.data + skipped, text.size - skipped};
}

static cria_status add_system(json_t *messages, const json_t *content, cria_error *err)
{
    json_t *whole;
    CRIA_TRY(content_text(&whole, content, err));
    const cria_text text = without_billing_line(text_of(whole));
    if (text.size) append_text(add_message(messages, "system"), "content", text);
    json_decref(whole);
    return CRIA_OK;
}

/* A deferred tool that a search has found is defined there, in the result. Adding it to the list at
 * the top of the prompt would spoil the cache. */
static void define_tool(json_t *body, json_t *message, const json_t *name)
{
    const json_t *tools = field(body, "tools");
    for (size_t i = 0; i < json_array_size(tools); i++) {
        json_t *tool = json_array_get(tools, i);
        if (!json_equal(field(field(tool, "function"), "name"), name)) continue;
        char *definition = json_dumps(field(tool, "function"), 0);
        if (!definition) return;
        append_text(message, "content", cria_text_of(definition));
        if (field(tool, "unlisted")) json_object_set_new(tool, "unlisted", json_true());
        free(definition);
    }
}

static cria_status add_tool_result(json_t *body, const json_t *block, cria_error *err)
{
    json_t *message = add_result(field(body, "messages"), field(block, "tool_use_id"));
    const json_t *content = field(block, "content");
    if (field_true(block, "is_error")) append_text(message, "content", cria_text_of("Error:"));
    for (size_t i = 0; i < json_array_size(content); i++)
        if (field_is(json_array_get(content, i), "type", "tool_reference"))
            define_tool(body, message, field(json_array_get(content, i), "tool_name"));
    return append_content(message, "content", content, err);
}

/* Blocks join the turn before them, if that has their role. */
static cria_status add_block(json_t *body, const char *role, const json_t *block, cria_error *err)
{
    json_t *messages = field(body, "messages");
    CRIA_TRY(refuse_media(block, err));
    if (field_is(block, "type", "tool_result")) return add_tool_result(body, block, err);
    if (field_is(block, "type", "tool_use"))
        add_call(current_turn(messages, role), field(block, "id"), field(block, "name"),
                 field(block, "input"));
    else if (field_is(block, "type", "thinking"))
        append_text(current_turn(messages, role), "reasoning_content",
                    text_of(field(block, "thinking")));
    else if (json_is_string(block) || field_is(block, "type", "text"))
        append_text(current_turn(messages, role), "content",
                    text_of(json_is_string(block) ? block : field(block, "text")));
    return CRIA_OK;
}

static cria_status add_turn(json_t *body, const json_t *turn, cria_error *err)
{
    const char *role = field_text(turn, "role");
    const json_t *content = field(turn, "content");
    if (strcmp(role, "system") == 0) return add_system(field(body, "messages"), content, err);
    if (strcmp(role, "user") != 0 && strcmp(role, "assistant") != 0)
        return cria_fail(err, CRIA_BAD_INPUT, "`role` must be user, assistant or system");
    if (json_is_string(content)) return add_block(body, role, content, err);
    if (!json_is_array(content))
        return cria_fail(err, CRIA_BAD_INPUT, "`content` must be a string or a list of blocks");
    for (size_t i = 0; i < json_array_size(content); i++)
        CRIA_TRY(add_block(body, role, json_array_get(content, i), err));
    return CRIA_OK;
}

/* A tool without a schema is one that Anthropic's own models know by heart, or its servers run. */
static cria_status translate_tools(json_t *body, const json_t *given, cria_error *err)
{
    if (given && !json_is_array(given))
        return cria_fail(err, CRIA_BAD_INPUT, "`tools` must be a list");
    json_t *tools = set_list(body, "tools");
    for (size_t i = 0; i < json_array_size(given); i++) {
        const json_t *tool = json_array_get(given, i), *schema = field(tool, "input_schema");
        if (!schema) continue;
        json_t *function = function_tool(field(tool, "name"), field(tool, "description"), schema);
        if (field_true(tool, "defer_loading")) /* Until define_tool meets it. */
            json_object_set_new(function, "unlisted", json_false());
        json_array_append_new(tools, function);
    }
    return CRIA_OK;
}

static cria_status translate_choice(json_t *body, const json_t *given, cria_error *err)
{
    json_t *choice;
    if (!given) return CRIA_OK;
    if (field_is(given, "type", "tool")) choice = named_tool_choice(field(given, "name"));
    else if (field_is(given, "type", "any")) choice = json_string("required");
    else if (field_is(given, "type", "auto") || field_is(given, "type", "none"))
        choice = json_incref(field(given, "type"));
    else
        return cria_fail(err, CRIA_BAD_INPUT, "`tool_choice.type` must be auto, any, tool or none");
    json_object_set_new(body, "tool_choice", choice);
    if (field_true(given, "disable_parallel_tool_use"))
        json_object_set_new(body, "parallel_tool_calls", json_false());
    return CRIA_OK;
}

/* Adaptive thinking is left to the model and the server's flags. */
static void translate_thinking(json_t *body, const json_t *given)
{
    const json_t *thinking = field(given, "thinking");
    set_field(body, "reasoning_effort", field(field(given, "output_config"), "effort"));
    if (field_is(thinking, "type", "disabled"))
        json_object_set_new(body, "reasoning_effort", json_string("none"));
    if (!field_is(thinking, "type", "enabled")) return;
    set_field(body, "reasoning_budget", field(thinking, "budget_tokens"));
    if (!field(given, "chat_template_kwargs"))
        json_object_set_new(body, "chat_template_kwargs",
                            json_pack("{sb}", "enable_thinking", true));
}

static cria_status translate(generation *g, json_t *bodies, cria_error *err)
{
    const json_t *given = g->x->body, *turns = field(given, "messages");
    if (!json_array_size(turns))
        return cria_fail(err, CRIA_BAD_INPUT, "`messages` must be a list of at least one message");
    json_t *body = add_body(g, bodies), *messages = set_list(body, "messages");
    CRIA_TRY(translate_tools(body, field(given, "tools"), err));
    CRIA_TRY(add_system(messages, field(given, "system"), err));
    for (size_t i = 0; i < json_array_size(turns); i++) {
        const cria_status status = add_turn(body, json_array_get(turns, i), err);
        if (status == CRIA_OK) continue;
        cria_error_prefix(err, "messages[%zu]: ", i);
        return status;
    }
    CRIA_TRY(join_texts(messages, err));
    continue_last_reply(body);
    translate_thinking(body, given);
    set_field(body, "stop", field(given, "stop_sequences"));
    set_format(body, field(given, "output_format"));
    set_format(body, field(field(given, "output_config"), "format"));
    return translate_choice(body, field(given, "tool_choice"), err);
}

/* ---- The answer ---- */

static const char *stop_reason(const choice *c)
{
    if (c->totals.kind != CRIA_EVENT_DONE) return NULL;
    if (c->totals.finish == CRIA_FINISH_LENGTH) return "max_tokens";
    if (c->n_calls) return "tool_use";
    return c->totals.finish == CRIA_FINISH_STOP ? "stop_sequence" : "end_turn";
}

// clang-format off
static json_t *describe_stop(const choice *c)
{
    const bool by_string = c->totals.finish == CRIA_FINISH_STOP && !c->n_calls;
    return json_pack("{ss? so?}",
        "stop_reason", stop_reason(c),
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
        "id", prefixed_id("msg_", g->id),
        "type", "message",
        "role", "assistant",
        "model", g->x->server->model_id,
        "usage", describe_usage(g->choices));
    json_object_update_new(message, describe_stop(g->choices));
    return message;
}
// clang-format on

/* A call's block lacks its input. */
static json_t *describe_block(const part *p)
{
    if (p->kind == CRIA_EVENT_CALL)
        return json_pack("{ss so sO}", "type", "tool_use", "id", prefixed_id("toolu_", p->id),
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
        if (p->kind == CRIA_EVENT_CALL) cria_buffer_printf(out, ",\"input\":%s", p->text.data);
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

static void open_part(generation *g, choice *c, const part *p)
{
    (void)c;
    json_t *block = describe_block(p);
    if (p->kind == CRIA_EVENT_CALL) json_object_set_new(block, "input", json_object());
    send_block(g, "content_block_start", "content_block", block);
}

static void send_delta(generation *g, const char *type, const char *key, json_t *text)
{
    send_block(g, "content_block_delta", "delta", json_pack("{ss sO}", "type", type, key, text));
}

static void delta(generation *g, choice *c, const part *p, json_t *text)
{
    (void)c;
    if (p->kind == CRIA_EVENT_CALL) send_delta(g, "input_json_delta", "partial_json", text);
    else if (p->kind == CRIA_EVENT_REASONING) send_delta(g, "thinking_delta", "thinking", text);
    else send_delta(g, "text_delta", "text", text);
}

static void close_part(generation *g, choice *c, const part *p)
{
    (void)c;
    if (p->kind == CRIA_EVENT_REASONING)
        send_block(g, "content_block_delta", "delta",
                   json_pack("{ss ss}", "type", "signature_delta", "signature", ""));
    send_block(g, "content_block_stop", "", NULL);
}

static void end(generation *g)
{
    const choice *c = g->choices;
    send_named(g, json_pack("{ss so so so}", "type", "message_delta", "delta", describe_stop(c),
                            "usage", describe_usage(c), "timings", timings_of(&c->totals)));
    send_named(g, json_pack("{ss}", "type", "message_stop"));
}

/* Clients recognise an overflow by its exact words, and then compact the conversation. */
static json_t *error(const exchange *x, int status, const char *message)
{
    const char *type = status == 413   ? "request_too_large"
                       : status == 500 ? "api_error"
                       : status == 503 ? "overloaded_error"
                                       : error_type(status);
    json_t *text = x->overflow
                       ? json_sprintf("prompt is too long: %zu tokens > %zu maximum", x->overflow,
                                      CRIA_MIN((size_t)x->server->context, x->overflow - 1))
                       : string_from(message, strlen(message));
    return json_pack("{ss s{ss so}}", "type", "error", "error", "type", type, "message", text);
}

static void fail(generation *g, int status, const char *message)
{
    send_named(g, error(g->x, status, message));
}

static void heartbeat(generation *g)
{
    send_named(g, json_pack("{ss}", "type", "ping"));
}

const dialect messages_dialect = {
    .translate = translate,
    .answer = answer,
    .error = error,
    .begin = begin,
    .open_part = open_part,
    .delta = delta,
    .close_part = close_part,
    .end = end,
    .fail = fail,
    .heartbeat = heartbeat,
};
