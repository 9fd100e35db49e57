/* From a body of OpenAI's responses to the library's. */
#include <string.h>

#include "base/macros.h"
#include "server/dialect/shared.h"

static void add_past_call(json_t *messages, const json_t *item)
{
    json_t *name = shown_name(cria_field(item, "namespace"), cria_field(item, "name"));
    json_t *arguments = field_is(item, "type", "custom_tool_call")
                            ? json_pack("{sO*}", "input", cria_field(item, "input"))
                            : json_incref(cria_field(item, "arguments"));
    add_call(current_turn(messages, "assistant"), cria_field(item, "call_id"), name, arguments);
    json_decref(name);
    json_decref(arguments);
}

/* An interrupted reply leaves reasoning that led to nothing, and is no turn. */
static void drop_lone_reasoning(json_t *messages)
{
    const size_t last = json_array_size(messages) - 1;
    const json_t *turn = json_array_get(messages, last);
    if (field_is(turn, "role", "assistant") && !*field_text(turn, "content") &&
        !cria_field(turn, "tool_calls"))
        json_array_remove(messages, last);
}

/* A reply's reasoning, text and calls are separate items, which become one turn again. */
static cria_status add_item(generation *g, json_t *body, const json_t *item, cria_error *err)
{
    json_t *messages = cria_field(body, "messages");
    const json_t *content = cria_field(item, "content");
    const char *type = field_text(item, "type"), *role = field_text(item, "role");
    if (strcmp(type, "additional_tools") == 0)
        return add_tools(g, cria_field(body, "tools"), cria_field(item, "tools"), err);
    if (strcmp(type, "item_reference") == 0)
        return cria_fail(err, CRIA_BAD_INPUT, "cria stores no items; send the item itself");
    if (strcmp(type, "reasoning") == 0)
        return append_content(current_turn(messages, "assistant"), "reasoning_content",
                              json_array_size(content) ? content : cria_field(item, "summary"),
                              err);
    if (strcmp(type, "function_call") == 0 || strcmp(type, "custom_tool_call") == 0) {
        add_past_call(messages, item);
        return CRIA_OK;
    }
    if (strcmp(type, "function_call_output") == 0 || strcmp(type, "custom_tool_call_output") == 0)
        return append_content(add_result(messages, cria_field(item, "call_id")), "content",
                              cria_field(item, "output"), err);
    if (*type && strcmp(type, "message") != 0) return refuse_type(item, "item", err);
    if (json_array_size(cria_field(item, "tool_calls")))
        return cria_fail(err, CRIA_BAD_INPUT,
                         "this route takes `function_call` items, not `tool_calls`");
    if (strcmp(role, "tool") == 0)
        return append_content(add_result(messages, cria_field(item, "tool_call_id")), "content",
                              content, err);
    if (!*role) return cria_fail(err, CRIA_BAD_INPUT, "a message needs a `role`, such as \"user\"");
    if (strcmp(role, "assistant") == 0)
        return append_content(current_turn(messages, role), "content", content, err);
    drop_lone_reasoning(messages);
    return append_content(add_message(messages, role), "content", content, err);
}

static cria_status add_input(generation *g, json_t *body, cria_error *err)
{
    json_t *messages = set_list(body, "messages");
    const json_t *instructions = cria_field(g->x->body, "instructions");
    const json_t *input = cria_field(g->x->body, "input");
    if (cria_field(g->x->body, "messages"))
        return cria_fail(err, CRIA_BAD_INPUT, "this route takes `input`, not `messages`");
    if (instructions && !json_is_string(instructions))
        return cria_fail(err, CRIA_BAD_INPUT, "`instructions` must be text");
    if (json_string_length(instructions))
        append_text(add_message(messages, "system"), "content", text_of(instructions));
    if (json_is_string(input))
        return append_content(add_message(messages, "user"), "content", input, err);
    if (!json_array_size(input))
        return cria_fail(err, CRIA_BAD_INPUT, "`input` must be text or a list of items");
    for (size_t i = 0; i < json_array_size(input); i++) {
        const cria_status status = add_item(g, body, json_array_get(input, i), err);
        if (status == CRIA_OK) continue;
        cria_error_prefix(err, "input[%zu]: ", i);
        return status;
    }
    drop_lone_reasoning(messages);
    return join_texts(messages, err);
}

static bool asks_for_logprobs(const json_t *given)
{
    const json_t *include = cria_field(given, "include");
    for (size_t i = 0; i < json_array_size(include); i++)
        if (strstr(text_of(json_array_get(include, i)).data, "logprobs")) return true;
    return field_integer(given, "top_logprobs") > 0;
}

cria_status responses_translate(generation *g, json_t *bodies, cria_error *err)
{
    static const char *const stateful[] = {"previous_response_id", "conversation", "background",
                                           "prompt"};
    const json_t *given = g->x->body;
    for (size_t i = 0; i < CRIA_COUNT(stateful); i++)
        if (cria_field(given, stateful[i]) && !json_is_false(cria_field(given, stateful[i])))
            return cria_fail(err, CRIA_BAD_INPUT,
                             "cria stores no responses; leave out `%s`, and send the whole "
                             "conversation as `input`",
                             stateful[i]);

    if (asks_for_logprobs(given))
        return cria_fail(err, CRIA_BAD_INPUT,
                         "responses have no logprobs; use /v1/chat/completions, or leave out "
                         "`top_logprobs` and that member of `include`");

    json_t *body = add_body(g, bodies);
    CRIA_TRY(add_tools(g, set_list(body, "tools"), cria_field(given, "tools"), err));
    CRIA_TRY(add_input(g, body, err));
    json_object_del(body, "instructions");
    json_object_del(body, "prompt");
    set_format(body, cria_field(cria_field(given, "text"), "format"));
    translate_tool_choice(body);
    return CRIA_OK;
}
