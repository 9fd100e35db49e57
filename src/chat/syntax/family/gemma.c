/* Gemma 4. Keys are bare, and strings sit unescaped between quote tokens:
 *
 *     <|tool_call>call:NAME{KEY:<|"|>TEXT<|"|>,KEY:3}<tool_call|>
 */
#include "chat/syntax/syntax.h"

#define CLOSE "<tool_call|>"

static bool take_end(cria_cursor *in)
{
    return cria_cursor_expect(in, "}") || cria_cursor_sees(in, CLOSE);
}

/* Whether the call's end comes next, or an argument that it lacks. */
static bool follows_string(cria_cursor *in, const cria_call *call, cria_text own_key)
{
    if (cria_cursor_take(in, "}")) return cria_cursor_awaits(in, CLOSE);
    if (!cria_cursor_take(in, ",")) return false;
    const cria_text key = cria_trim_blanks(cria_cursor_take_word(in, ":,<}"));
    return cria_cursor_take(in, ":") && !cria_same_text(key, own_key) && cria_call_lacks(call, key);
}

/* From after its opening quote. If the next quote ends no argument, the closing one was dropped. */
static bool read_string(cria_cursor *in, const cria_call *call, cria_argument *argument)
{
    const size_t begin = in->at;
    if (cria_cursor_take_until(in, CRIA_GEMMA_QUOTE, &argument->value) &&
        (cria_cursor_awaits(in, ",") || cria_cursor_awaits(in, "}") ||
         cria_cursor_awaits(in, CLOSE)))
        return true;
    for (size_t size = 0; size < argument->value.size && !cria_call_is_constrained(call); size++) {
        in->at = begin + size;
        if (!follows_string(in, call, argument->key)) continue;
        in->at = begin + size;
        argument->value.size = size;
        return true;
    }
    return false;
}

static bool read_argument(cria_cursor *in, cria_call *call, cria_buffer *key, cria_buffer *json)
{
    cria_buffer_truncate(key, 0);
    cria_buffer_truncate(json, 0);
    if (!cria_loose_text(in, key) || key->failed || !cria_cursor_expect(in, ":")) return false;
    cria_argument argument = {{key->data, key->size}, .spelling = CRIA_SPELT_STRING};
    if (cria_cursor_expect(in, CRIA_GEMMA_QUOTE)) {
        if (!read_string(in, call, &argument)) return false;
    } else {
        const bool quoted = cria_loose_sees_quote(in);
        if (!(quoted ? cria_loose_text : cria_loose_value)(in, json) || json->failed) return false;
        argument.value = (cria_text){json->data, json->size};
        if (!quoted) argument.spelling = CRIA_SPELT_JSON;
    }
    cria_call_add(call, &argument);
    return true;
}

static bool read_arguments(cria_cursor *in, cria_call *call, cria_buffer *key, cria_buffer *json)
{
    while (!take_end(in)) {
        if (!read_argument(in, call, key, json)) return false;
        if (!cria_cursor_expect(in, ",")) return take_end(in);
    }
    return true;
}

static bool read_call(cria_cursor *in, cria_call *call)
{
    if (!cria_cursor_take(in, "call:") || !cria_call_take_name(call, in) ||
        !cria_cursor_take(in, "{"))
        return false;
    cria_buffer key = {0}, json = {0};
    const bool ok = read_arguments(in, call, &key, &json) && cria_call_end(call);
    call->arguments.failed |= key.failed || json.failed;
    cria_buffer_free(&key);
    cria_buffer_free(&json);
    return ok;
}

static void write_rule(cria_rules *rules, const json_t *function)
{
    static const cria_quoting quoting = {CRIA_GEMMA_QUOTE, "", CRIA_GEMMA_QUOTE};
    cria_rules_literal(rules, "call:%s", cria_tool_name(function));
    cria_rules_arguments(rules, function, &quoting);
}

const cria_call_syntax cria_gemma_syntax = {
    .signature = {"<|tool_call>", CLOSE},
    .open = "<|tool_call>",
    .close = CLOSE,
    .end = "}",
    .name_ends = "{<",
    .read = read_call,
    .write_rule = write_rule,
};
