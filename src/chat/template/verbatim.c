/* Hands a request to a template as transformers does: with nothing repaired. */
#include "base/fields.h"
#include "chat/template/template.h"

/* Arguments travel as JSON text, but templates expect a mapping. Other text is left alone. */
static void parse_arguments(cria_conversation *c, json_t *call)
{
    json_t *function = cria_tool_function(call);
    json_t *parsed = cria_conversation_parse(c, cria_field(function, "arguments"));
    if (parsed) cria_conversation_set(c, function, "arguments", json_incref(parsed));
}

static void prepare(cria_conversation *c, json_t *message)
{
    const char *key;
    json_t *value;
    void *next;
    json_object_foreach_safe(message, next, key, value)
    {
        if (json_is_null(value)) json_object_del(message, key);
    }
    json_t *reasoning = json_object_get(message, "reasoning_content");
    if (!reasoning) reasoning = json_object_get(message, "thinking");
    if (!reasoning) reasoning = json_object_get(message, "reasoning");
    if (reasoning) cria_conversation_set(c, message, "reasoning_content", json_incref(reasoning));
    if (reasoning && !json_object_get(message, "thinking"))
        cria_conversation_set(c, message, "thinking", json_incref(reasoning));

    const json_t *calls = json_object_get(message, "tool_calls");
    for (size_t i = 0; i < json_array_size(calls); i++)
        parse_arguments(c, json_array_get(calls, i));
}

static cria_status check(const json_t *message, size_t place, cria_error *err)
{
    const json_t *role = cria_field(message, "role"), *content = cria_field(message, "content");
    if (!json_is_string(role))
        return cria_fail(err, CRIA_BAD_INPUT, "messages[%zu]: `role` must be a string", place);
    if (cria_text_is(cria_json_text(role), "tool") ||
        !(json_is_number(content) || json_is_boolean(content)))
        return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT,
                     "messages[%zu]: `content` must be a string or an array of parts", place);
}

static cria_status mark_end(cria_rendering *r, json_t *holder, cria_error *err)
{
    const json_t *parts = json_object_get(holder, "content");
    const char *key = json_is_array(parts) ? "text" : "content";
    for (size_t i = 0; i < json_array_size(parts); i++)
        if (json_object_get(json_array_get(parts, i), key)) holder = json_array_get(parts, i);
    cria_text text = cria_json_text(json_object_get(holder, key));
    if (!text.data)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "`continue_final_message` needs a last message with text");
    text = cria_mark_after(r, text, CRIA_MARK_CUT);
    cria_conversation_set(r->c, holder, key, json_stringn_nocheck(text.data, text.size));
    return CRIA_OK;
}

static cria_status set_variables(cria_rendering *r, const json_t *request, json_t *given,
                                 cria_error *err)
{
    const char *effort = NULL;
    json_t *variables = cria_field(request, "chat_template_kwargs"), *tools = json_null();
    CRIA_TRY(cria_field_string(request, "reasoning_effort", &effort, err));
    CRIA_TRY(cria_field_objects(request, "tools", &tools, err));
    if (variables && !json_is_object(variables))
        return cria_fail(err, CRIA_BAD_INPUT, "`chat_template_kwargs` must be an object");
    if (effort) cria_rendering_set(r, "reasoning_effort", json_string(effort));
    if (effort && cria_text_is(cria_text_of(effort), "none"))
        cria_rendering_set(r, "enable_thinking", json_false());
    r->c->failed |= variables && json_object_update(r->variables, variables) != 0;
    cria_rendering_set(r, "tools", json_incref(tools));
    if (r->c->documents) cria_rendering_set(r, "documents", json_incref(r->c->documents));

    for (size_t i = 0; i < json_array_size(given); i++)
        CRIA_TRY(check(json_array_get(given, i), i, err));
    json_t *messages = json_deep_copy(given);
    for (size_t i = 0; i < json_array_size(messages); i++)
        prepare(r->c, json_array_get(messages, i));
    cria_rendering_set(r, "messages", messages);
    if (r->c->failed) return cria_fail_memory(err);
    if (!r->c->continues_reply) return CRIA_OK;
    return mark_end(r, json_array_get(messages, json_array_size(messages) - 1), err);
}

cria_status cria_prompt_verbatim(cria_prompt *out, const cria_template *chat, const json_t *request,
                                 cria_error *err)
{
    *out = (cria_prompt){0};
    cria_conversation c;
    json_t *messages;
    CRIA_TRY(cria_conversation_outline(&c, &messages, request, err));
    cria_rendering r;
    const cria_variant variant = cria_template_unprobed(chat, cria_field(request, "tools"));
    cria_status status = cria_rendering_open(&r, &variant, &c, NULL, err);
    if (status == CRIA_OK) status = set_variables(&r, request, messages, err);
    if (status == CRIA_OK) status = cria_rendering_run(&r, err);
    if (status == CRIA_OK) status = cria_rendering_finish(&r, out, err);
    if (status != CRIA_OK) cria_prompt_free(out);
    cria_rendering_free(&r);
    cria_conversation_free(&c);
    return status;
}
