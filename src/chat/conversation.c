/* Checks a request's messages, and puts them in the form that templates expect. */
#include <string.h>

#include "base/json.h"
#include "base/limits.h"
#include "base/memory.h"
#include "chat/template.h"

cria_role cria_message_role(const json_t *message)
{
    static const char *const names[] = {"system", "developer", "user", "assistant", "tool"};
    const char *name = json_string_value(json_object_get(message, "role"));
    cria_role role = CRIA_SYSTEM;
    while (role < CRIA_OTHER_ROLE && !(name && strcmp(name, names[role]) == 0)) role++;
    return role;
}

static bool is_missing(const json_t *value)
{
    return !value || json_is_null(value);
}

static cria_status check_objects(const json_t *array, const char *name, cria_error *err)
{
    if (is_missing(array)) return CRIA_OK;
    if (!json_is_array(array))
        return cria_fail(err, CRIA_BAD_INPUT, "`%s` must be an array of objects", name);
    for (size_t i = 0; i < json_array_size(array); i++)
        if (!json_is_object(json_array_get(array, i)))
            return cria_fail(err, CRIA_BAD_INPUT, "`%s[%zu]` must be an object", name, i);
    return CRIA_OK;
}

static cria_status check_message(const json_t *message, cria_error *err)
{
    if (!json_is_string(json_object_get(message, "role")))
        return cria_fail(err, CRIA_BAD_INPUT, "`role` must be a string, such as \"user\"");
    /* Some templates take a tool's result as structured data. */
    const json_t *content = json_object_get(message, "content");
    if ((json_is_number(content) || json_is_boolean(content)) &&
        cria_message_role(message) != CRIA_TOOL)
        return cria_fail(err, CRIA_BAD_INPUT, "`content` must be a string or an array of parts");
    return check_objects(json_object_get(message, "tool_calls"), "tool_calls", err);
}

cria_status cria_conversation_check(const json_t *request, cria_error *err)
{
    const json_t *messages = json_object_get(request, "messages");
    const size_t count = json_array_size(messages);
    if (count == 0)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "`messages` must be an array with at least one message");
    if (count > CRIA_MAX_MESSAGES)
        return cria_fail(err, CRIA_BAD_INPUT, "there are %zu messages, and the limit is %d", count,
                         CRIA_MAX_MESSAGES);
    CRIA_TRY(check_objects(messages, "messages", err));
    size_t calls = 0; /* A repair may make a message of each. */
    for (size_t i = 0; i < count; i++) {
        calls += json_array_size(json_object_get(json_array_get(messages, i), "tool_calls"));
        if (check_message(json_array_get(messages, i), err) == CRIA_OK) continue;
        cria_error_prefix(err, "messages[%zu]: ", i);
        return CRIA_BAD_INPUT;
    }
    if (calls > CRIA_MAX_MESSAGES)
        return cria_fail(err, CRIA_BAD_INPUT, "there are %zu tool calls, and the limit is %d",
                         calls, CRIA_MAX_MESSAGES);
    CRIA_TRY(check_objects(json_object_get(request, "tools"), "tools", err));
    CRIA_TRY(check_objects(json_object_get(request, "documents"), "documents", err));

    const json_t *variables = json_object_get(request, "chat_template_kwargs");
    if (!is_missing(variables) && !json_is_object(variables))
        return cria_fail(err, CRIA_BAD_INPUT, "`chat_template_kwargs` must be an object");
    const json_t *effort = json_object_get(request, "reasoning_effort");
    if (!is_missing(effort) && !json_is_string(effort))
        return cria_fail(err, CRIA_BAD_INPUT,
                         "`reasoning_effort` must be a string, such as \"low\"");
    static const char *const switches[] = {"add_generation_prompt", "continue_final_message"};
    for (size_t i = 0; i < CRIA_COUNT(switches); i++) {
        const json_t *value = json_object_get(request, switches[i]);
        if (!is_missing(value) && !json_is_boolean(value))
            return cria_fail(err, CRIA_BAD_INPUT, "`%s` must be true or false", switches[i]);
    }
    return CRIA_OK;
}

json_t *cria_call_function(json_t *call)
{
    json_t *function = json_object_get(call, "function");
    return json_is_object(function) ? function : call;
}

/* Arguments travel as JSON text, but templates expect a mapping. Other text is left alone. */
static bool parse_arguments(json_t *function)
{
    const json_t *text = json_object_get(function, "arguments");
    if (!json_is_string(text)) return true;
    /* Not cria_json_parse, which would round a long integer that the model wrote. */
    const cria_text source = {json_string_value(text), json_string_length(text)};
    json_t *parsed;
    bool ok = cria_json_decode(&parsed, source, JSON_ALLOW_NUL, NULL) != CRIA_NO_MEMORY;
    if (json_is_object(parsed)) ok = json_object_set(function, "arguments", parsed) == 0;
    json_decref(parsed);
    return ok;
}

static bool prepare_message(json_t *message)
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
    if (reasoning && json_object_set(message, "reasoning_content", reasoning) != 0) return false;
    if (reasoning && !json_object_get(message, "thinking") &&
        json_object_set(message, "thinking", reasoning) != 0)
        return false;

    const json_t *calls = json_object_get(message, "tool_calls");
    for (size_t i = 0; i < json_array_size(calls); i++)
        if (!parse_arguments(cria_call_function(json_array_get(calls, i)))) return false;
    return true;
}

json_t *cria_conversation_prepare(const json_t *messages)
{
    json_t *copy = json_deep_copy(messages);
    for (size_t i = 0; i < json_array_size(copy); i++) {
        if (prepare_message(json_array_get(copy, i))) continue;
        json_decref(copy);
        return NULL;
    }
    return copy;
}

static json_t *as_parts(json_t *content)
{
    if (json_is_array(content)) return cria_json_copy(content);
    return json_pack("[{sssO}]", "type", "text", "text", content);
}

json_t *cria_content_join(json_t *content, const char *separator, json_t *more)
{
    if (!content || (json_is_string(content) && json_string_length(content) == 0))
        return json_incref(more);
    if (json_is_string(content) && json_is_string(more))
        return json_pack("s%++%", json_string_value(content), json_string_length(content),
                         separator, json_string_value(more), json_string_length(more));
    json_t *parts = as_parts(content), *tail = as_parts(more);
    const bool ok = json_array_extend(parts, tail) == 0;
    json_decref(tail);
    if (!ok) json_decref(parts);
    return ok ? parts : NULL;
}
