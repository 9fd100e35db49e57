/* From a body of Anthropic's messages to the library's. */
#include <string.h>

#include "server/dialect/shared.h"

typedef struct history {
    json_t *messages, *tools; /* As translated; the tools by name. */
} history;

/* Claude Code opens its system prompt with a line that changes in every request, and would defeat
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
 * the top of the prompt would defeat the cache. */
static void define_tool(const history *h, json_t *message, const json_t *name)
{
    json_t *tool = cria_field(h->tools, text_of(name).data);
    char *definition = json_dumps(cria_field(tool, "function"), 0);
    append_text(message, "content", definition ? cria_text_of(definition) : text_of(name));
    if (cria_field(tool, "unlisted")) json_object_set_new(tool, "unlisted", json_true());
    cria_free(definition);
}

static cria_status add_tool_result(const history *h, const json_t *block, cria_error *err)
{
    json_t *message = add_result(h->messages, cria_field(block, "tool_use_id"));
    const json_t *content = cria_field(block, "content");
    if (field_true(block, "is_error")) append_text(message, "content", cria_text_of("Error:"));
    for (size_t i = 0; i < json_array_size(content); i++)
        if (field_is(json_array_get(content, i), "type", "tool_reference"))
            define_tool(h, message, cria_field(json_array_get(content, i), "tool_name"));
    return append_content(message, "content", content, err);
}

/* Blocks join the turn before them, if that has their role. */
static cria_status add_block(const history *h, const char *role, const json_t *block,
                             cria_error *err)
{
    if (field_is(block, "type", "tool_result")) return add_tool_result(h, block, err);
    if (field_is(block, "type", "redacted_thinking")) return CRIA_OK; /* Nobody can read it. */
    json_t *turn = current_turn(h->messages, role);
    if (field_is(block, "type", "thinking"))
        return append_content(turn, "reasoning_content", cria_field(block, "thinking"), err);
    if (field_is(block, "type", "tool_use")) {
        add_call(turn, cria_field(block, "id"), cria_field(block, "name"),
                 cria_field(block, "input"));
        return CRIA_OK;
    }
    if (field_is(block, "type", "tool_reference"))
        define_tool(h, turn, cria_field(block, "tool_name"));
    json_t *alone = json_pack("[O]", block);
    const cria_status status = append_content(turn, "content", alone, err);
    json_decref(alone);
    return status;
}

static cria_status add_turn(const history *h, const json_t *turn, cria_error *err)
{
    const char *role = field_text(turn, "role");
    const json_t *content = cria_field(turn, "content");
    if (strcmp(role, "system") == 0) return add_system(h->messages, content, err);
    if (strcmp(role, "user") != 0 && strcmp(role, "assistant") != 0)
        return cria_fail(err, CRIA_BAD_INPUT, "`role` must be user, assistant or system");
    if (json_array_size(cria_field(turn, "tool_calls")))
        return cria_fail(err, CRIA_BAD_INPUT,
                         "this route takes `tool_use` blocks, not `tool_calls`");
    if (json_is_string(content)) return add_block(h, role, content, err);
    if (!json_is_array(content))
        return cria_fail(err, CRIA_BAD_INPUT, "`content` must be a string or a list of blocks");
    for (size_t i = 0; i < json_array_size(content); i++)
        CRIA_TRY(add_block(h, role, json_array_get(content, i), err));
    return CRIA_OK;
}

static cria_status add_turns(json_t *body, const json_t *turns, cria_error *err)
{
    const history h = {cria_field(body, "messages"), json_object()};
    for (size_t i = 0; i < json_array_size(cria_field(body, "tools")); i++) {
        json_t *tool = json_array_get(cria_field(body, "tools"), i);
        set_field(h.tools, field_text(cria_field(tool, "function"), "name"), tool);
    }
    cria_status status = CRIA_OK;
    for (size_t i = 0; status == CRIA_OK && i < json_array_size(turns); i++) {
        status = add_turn(&h, json_array_get(turns, i), err);
        if (status != CRIA_OK) cria_error_prefix(err, "messages[%zu]: ", i);
    }
    json_decref(h.tools);
    return status;
}

static cria_status translate_choice(json_t *body, const json_t *given, cria_error *err)
{
    json_t *choice;
    if (!given) return CRIA_OK;
    if (field_is(given, "type", "tool")) choice = named_tool_choice(given);
    else if (field_is(given, "type", "any")) choice = json_string("required");
    else if (field_is(given, "type", "auto") || field_is(given, "type", "none"))
        choice = json_incref(cria_field(given, "type"));
    else
        return cria_fail(err, CRIA_BAD_INPUT, "`tool_choice.type` must be auto, any, tool or none");
    json_object_set_new(body, "tool_choice", choice);
    if (field_true(given, "disable_parallel_tool_use"))
        json_object_set_new(body, "parallel_tool_calls", json_false());
    return CRIA_OK;
}

cria_status messages_translate(generation *g, json_t *bodies, cria_error *err)
{
    const json_t *given = g->x->body, *turns = cria_field(given, "messages");
    if (!json_array_size(turns))
        return cria_fail(err, CRIA_BAD_INPUT, "`messages` must be a list of at least one message");
    json_t *body = add_body(g, bodies), *messages = set_list(body, "messages");
    CRIA_TRY(add_tools(g, set_list(body, "tools"), cria_field(given, "tools"), err));
    CRIA_TRY(add_system(messages, cria_field(given, "system"), err));
    CRIA_TRY(add_turns(body, turns, err));
    CRIA_TRY(join_texts(messages, err));
    continue_last_reply(body);
    json_object_del(body, "system");
    set_field(body, "reasoning_effort", cria_field(cria_field(given, "output_config"), "effort"));
    set_format(body, cria_field(given, "output_format"));
    set_format(body, cria_field(cria_field(given, "output_config"), "format"));
    return translate_choice(body, cria_field(given, "tool_choice"), err);
}
