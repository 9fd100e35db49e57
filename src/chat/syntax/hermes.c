/* Hermes, Qwen 2.5 and Qwen 3:
 *
 *     <tool_call>
 *     {"name": "NAME", "arguments": {"KEY": VALUE}}
 *     </tool_call>
 */
#include "chat/syntax/syntax.h"

typedef struct members {
    cria_buffer key, name, arguments, other;
} members;

static cria_text text_in(const cria_buffer *buffer)
{
    return (cria_text){buffer->data ? buffer->data : "", buffer->size};
}

/* Some models write the object inside a string, as it is on the wire. */
static bool read_arguments(cria_cursor *in, members *found)
{
    cria_buffer_truncate(&found->arguments, 0);
    if (cria_cursor_take(in, "null")) return true;
    if (!cria_loose_sees_quote(in)) return cria_loose_object(in, &found->arguments);
    if (!cria_loose_text(in, &found->other)) return false;
    cria_cursor inner = {.text = cria_trim_blanks(text_in(&found->other))};
    return cria_cursor_at_end(&inner) ||
           (cria_loose_object(&inner, &found->arguments) && cria_cursor_at_end(&inner));
}

static bool read_member(cria_cursor *in, members *found, bool strict)
{
    cria_buffer_truncate(&found->key, 0);
    cria_buffer_truncate(&found->other, 0);
    if (!cria_loose_text(in, &found->key) || !cria_cursor_expect(in, ":")) return false;
    cria_cursor_skip_space(in);
    const cria_text key = text_in(&found->key);
    if (cria_text_is(key, "name"))
        return found->name.size == 0 && cria_loose_text(in, &found->name);
    if (cria_text_is(key, "arguments") || cria_text_is(key, "parameters"))
        return read_arguments(in, found);
    return (!strict || cria_text_is(key, "type")) && cria_loose_value(in, &found->other);
}

static bool read_members(cria_cursor *in, members *found, bool strict)
{
    if (!cria_cursor_take(in, "{")) return false;
    while (!cria_cursor_expect(in, "}")) {
        if (!read_member(in, found, strict)) return false;
        /* After a long value, the outer brace is the one that models forget. */
        if (!cria_cursor_expect(in, ","))
            return cria_cursor_take(in, "}") || cria_cursor_sees(in, "</tool_call>");
    }
    return true;
}

bool cria_read_json_call(cria_cursor *in, cria_call *call, bool strict)
{
    members found = {0};
    const bool ok = read_members(in, &found, strict) && cria_call_begin(call, text_in(&found.name));
    if (ok && found.arguments.size)
        cria_buffer_add(&call->arguments, found.arguments.data, found.arguments.size);
    else if (ok) cria_call_end(call);
    call->arguments.failed |=
        found.key.failed || found.name.failed || found.arguments.failed || found.other.failed;
    cria_buffer_free(&found.key);
    cria_buffer_free(&found.name);
    cria_buffer_free(&found.arguments);
    cria_buffer_free(&found.other);
    return ok;
}

void cria_write_json_call_rule(cria_rules *rules, const json_t *function, const char *key)
{
    cria_rules_name(rules, cria_tool_name(function), "");
    cria_rules_literal(rules, "{\"name\": ");
    cria_rules_json_literal(rules, json_object_get(function, "name"));
    cria_rules_literal(rules, ", \"%s\": ", key);
    cria_rules_arguments(rules, function, NULL);
    cria_rules_literal(rules, "}");
}

static bool read_call(cria_cursor *in, cria_call *call)
{
    return cria_read_json_call(in, call, false);
}

static void write_rule(cria_rules *rules, const json_t *function)
{
    cria_write_json_call_rule(rules, function, "arguments");
}

const cria_call_syntax cria_hermes_syntax = {
    .signs = {"<tool_call>"},
    .open = "<tool_call>",
    .close = "</tool_call>",
    .padding = "\n",
    .read = read_call,
    .write_rule = write_rule,
};

const cria_call_syntax cria_taught_syntax = {
    .open = "<tool_call>",
    .close = "</tool_call>",
    .padding = "\n",
    .read = read_call,
    .write_rule = write_rule,
};
