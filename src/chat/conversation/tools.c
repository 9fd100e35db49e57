/* Reads a request's tools into the form of chat completions. */
#include "base/fields.h"
#include "chat/conversation/conversation.h"

/* A new reference. Other APIs leave out the wrapper, and Anthropic's renames the schema. */
static json_t *wrapped(const json_t *tool)
{
    json_t *copy = cria_json_copy(tool), *schema = cria_field(tool, "input_schema");
    json_object_del(copy, "unlisted");
    if (cria_field(tool, "function") && cria_field(tool, "type")) return copy;
    json_t *function = cria_field(tool, "function") ? cria_field(tool, "function") : copy;
    const bool ok = !schema || json_object_set(function, "parameters", schema) == 0;
    json_object_del(function, "input_schema");
    json_object_del(function, "type");
    json_t *result = ok ? json_pack("{ss sO}", "type", "function", "function", function) : NULL;
    json_decref(copy);
    return result;
}

static cria_status read_tool(cria_conversation *c, const json_t *given, cria_error *err)
{
    const char *type = "function", *description;
    bool unlisted = false, strict;
    CRIA_TRY(cria_field_string(given, "type", &type, err));
    CRIA_TRY(cria_field_bool(given, "unlisted", &unlisted, err));
    if (!cria_text_is(cria_text_of(type), "function"))
        return cria_fail(err, CRIA_BAD_INPUT,
                         "a tool of type `%.40s` cannot be offered; declare it as a function",
                         type);
    json_t *tool = wrapped(given);
    if (json_array_append_new(c->tools, tool) != 0 ||
        (!unlisted && json_array_append(c->listed, tool) != 0))
        return cria_fail_memory(err);

    const json_t *function = cria_field(tool, "function");
    const json_t *parameters = cria_field(function, "parameters");
    if (!json_string_length(cria_field(function, "name")))
        return cria_fail(err, CRIA_BAD_INPUT, "a tool needs a `function.name`");
    if (parameters && !json_is_object(parameters))
        return cria_fail(err, CRIA_BAD_INPUT, "`parameters` must be a JSON schema, as an object");
    CRIA_TRY(cria_field_string(function, "description", &description, err));
    return cria_field_bool(function, "strict", &strict, err);
}

cria_status cria_conversation_read_tools(cria_conversation *c, const json_t *tools, cria_error *err)
{
    if (!json_array_size(tools)) return CRIA_OK;
    c->tools = cria_conversation_keep(c, json_array());
    c->listed = cria_conversation_keep(c, json_array());
    for (size_t i = 0; i < json_array_size(tools); i++) {
        const cria_status status = read_tool(c, json_array_get(tools, i), err);
        if (status == CRIA_OK) continue;
        cria_error_prefix(err, "tools[%zu]: ", i);
        return status;
    }
    if (!json_array_size(c->listed)) c->listed = NULL;
    return CRIA_OK;
}
