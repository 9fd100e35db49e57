/* From a body of OpenAI's responses to the library's.
 *
 * A model knows only functions with plain names. So a namespace's tool is shown as NAMESPACE__NAME,
 * and a custom tool as a function of one string, `input`. The generation's notes map each name that
 * was shown to the tool's own `name`, `namespace` and whether it is `custom`. */
#include <string.h>

#include "base/macros.h"
#include "server/translate.h"

static json_t *shown_name(const json_t *space, const json_t *name)
{
    const cria_text prefix = text_of(space);
    if (!prefix.size || cria_text_is(prefix, "functions")) /* The default namespace. */
        return json_string(text_of(name).data);
    return json_sprintf("%s%s%s", prefix.data, prefix.data[prefix.size - 1] == '_' ? "" : "__",
                        text_of(name).data);
}

/* The model is shown a custom tool's grammar, but not held to it. */
static json_t *custom_parameters(server *s, const json_t *tool)
{
    const json_t *format = field(tool, "format");
    json_t *input = json_pack("{ss ss}", "type", "string", "description", "The tool's raw input.");
    if (field(format, "definition")) {
        json_object_set_new(input, "description",
                            json_sprintf("The tool's raw input, in this %s grammar:\n%s",
                                         field_text(format, "syntax"),
                                         field_text(format, "definition")));
        if (!atomic_exchange(&s->noted_custom_grammar, true))
            server_log("the grammars of custom tools are shown to the model, but not enforced");
    }
    return json_pack("{ss s{so} s[s]}", "type", "object", "properties", "input", input, "required",
                     "input");
}

/* Other types, such as web_search, are tools that OpenAI's own servers run. */
static cria_status add_tool(generation *g, json_t *tools, const json_t *space, const json_t *tool,
                            cria_error *err)
{
    const bool custom = field_is(tool, "type", "custom");
    if (!custom && !field_is(tool, "type", "function")) return CRIA_OK;
    if (!*field_text(tool, "name"))
        return cria_fail(err, CRIA_BAD_INPUT, "a tool needs a `name` beside its `type`");
    json_t *name = shown_name(space, field(tool, "name"));
    json_t *note =
        json_pack("{sO sO* sb}", "name", field(tool, "name"), "namespace", space, "custom", custom);
    const json_t *known = field(g->notes, text_of(name).data);
    cria_status status = CRIA_OK;
    if (!known) {
        json_t *parameters =
            custom ? custom_parameters(g->x->server, tool) : json_incref(field(tool, "parameters"));
        json_array_append_new(tools, function_tool(name, field(tool, "description"), parameters));
        json_object_set(g->notes, text_of(name).data, note);
        json_decref(parameters);
    } else if (!json_equal(known, note)) {
        status = cria_fail(err, CRIA_BAD_INPUT, "two tools would be named %.100s; rename one",
                           text_of(name).data);
    }
    json_decref(name);
    json_decref(note);
    return status;
}

static cria_status add_tools(generation *g, json_t *tools, const json_t *given, cria_error *err)
{
    if (given && !json_is_array(given))
        return cria_fail(err, CRIA_BAD_INPUT, "`tools` must be a list");
    for (size_t i = 0; i < json_array_size(given); i++) {
        const json_t *tool = json_array_get(given, i);
        const json_t *members = field_is(tool, "type", "namespace") ? field(tool, "tools") : NULL;
        CRIA_TRY(add_tool(g, tools, NULL, tool, err));
        for (size_t j = 0; j < json_array_size(members); j++)
            CRIA_TRY(add_tool(g, tools, field(tool, "name"), json_array_get(members, j), err));
    }
    return CRIA_OK;
}

static void add_past_call(json_t *messages, const json_t *item)
{
    json_t *name = shown_name(field(item, "namespace"), field(item, "name"));
    json_t *arguments = field_is(item, "type", "custom_tool_call")
                            ? json_pack("{sO*}", "input", field(item, "input"))
                            : json_incref(field(item, "arguments"));
    add_call(current_turn(messages, "assistant"), field(item, "call_id"), name, arguments);
    json_decref(name);
    json_decref(arguments);
}

/* An interrupted reply leaves reasoning that led to nothing, and is no turn. */
static void drop_orphan_reasoning(json_t *messages)
{
    const size_t last = json_array_size(messages) - 1;
    const json_t *turn = json_array_get(messages, last);
    if (field_is(turn, "role", "assistant") && !*field_text(turn, "content") &&
        !field(turn, "tool_calls"))
        json_array_remove(messages, last);
}

/* A reply's reasoning, text and calls are separate items, which become one turn again. */
static cria_status add_item(generation *g, json_t *body, const json_t *item, cria_error *err)
{
    json_t *messages = field(body, "messages");
    const json_t *content = field(item, "content");
    const char *type = field_text(item, "type"), *role = field_text(item, "role");
    if (strcmp(type, "additional_tools") == 0)
        return add_tools(g, field(body, "tools"), field(item, "tools"), err);
    if (strcmp(type, "item_reference") == 0)
        return cria_fail(err, CRIA_BAD_INPUT, "cria stores no items; send the item itself");
    if (strcmp(type, "reasoning") == 0)
        return append_content(current_turn(messages, "assistant"), "reasoning_content",
                              json_array_size(content) ? content : field(item, "summary"), err);
    if (strcmp(type, "function_call") == 0 || strcmp(type, "custom_tool_call") == 0) {
        add_past_call(messages, item);
        return CRIA_OK;
    }
    if (strcmp(type, "function_call_output") == 0 || strcmp(type, "custom_tool_call_output") == 0)
        return append_content(add_result(messages, field(item, "call_id")), "content",
                              field(item, "output"), err);
    if (*type && strcmp(type, "message") != 0) return refuse_media(item, err);
    if (!*role) return cria_fail(err, CRIA_BAD_INPUT, "a message needs a `role`, such as \"user\"");
    if (strcmp(role, "assistant") == 0)
        return append_content(current_turn(messages, role), "content", content, err);
    drop_orphan_reasoning(messages);
    return append_content(add_message(messages, role), "content", content, err);
}

static cria_status add_input(generation *g, json_t *body, cria_error *err)
{
    json_t *messages = set_list(body, "messages");
    const json_t *instructions = field(g->x->body, "instructions");
    const json_t *input = field(g->x->body, "input");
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
    drop_orphan_reasoning(messages);
    return join_texts(messages, err);
}

cria_status responses_translate(generation *g, json_t *bodies, cria_error *err)
{
    static const char *const stateful[] = {"previous_response_id", "conversation", "background",
                                           "prompt"};
    const json_t *given = g->x->body, *choice = field(given, "tool_choice");
    for (size_t i = 0; i < CRIA_COUNT(stateful); i++)
        if (field(given, stateful[i]) && !json_is_false(field(given, stateful[i])))
            return cria_fail(err, CRIA_BAD_INPUT,
                             "cria stores no responses; leave out `%s`, and send the whole "
                             "conversation as `input`",
                             stateful[i]);

    json_t *body = add_body(g, bodies);
    CRIA_TRY(add_tools(g, set_list(body, "tools"), field(given, "tools"), err));
    CRIA_TRY(add_input(g, body, err));
    set_field(body, "max_tokens", field(given, "max_output_tokens"));
    set_field(body, "reasoning_effort", field(field(given, "reasoning"), "effort"));
    set_format(body, field(field(given, "text"), "format"));
    if (field(choice, "name")) {
        json_t *name = shown_name(field(choice, "namespace"), field(choice, "name"));
        json_object_set_new(body, "tool_choice", named_tool_choice(name));
        json_decref(name);
    }
    return CRIA_OK;
}
