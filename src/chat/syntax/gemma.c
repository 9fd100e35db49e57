/* Gemma 4. Keys are bare, and strings sit unescaped between quote tokens:
 *
 *     <|tool_call>call:NAME{KEY:<|"|>TEXT<|"|>,KEY:3}<tool_call|>
 */
#include "chat/syntax/syntax.h"

#define NAME_ENDS "{<"

/* `scratch` takes the key, and then a decoded string. */
static bool read_argument(cria_cursor *in, cria_call *call, cria_buffer *scratch)
{
    cria_buffer_truncate(scratch, 0);
    if (!cria_loose_text(in, scratch) || !cria_cursor_expect(in, ":")) return false;
    cria_cursor_skip_space(in);
    const size_t key_size = scratch->size, begin = in->at;
    const bool quoted = cria_loose_sees_quote(in);
    if (!(quoted ? cria_loose_text : cria_loose_value)(in, scratch) || scratch->failed)
        return false;
    const cria_text value = quoted ? (cria_text){scratch->data + key_size, scratch->size - key_size}
                                   : (cria_text){in->text.data + begin, in->at - begin};
    cria_call_add(call, (cria_text){scratch->data, key_size}, value,
                  quoted ? CRIA_SPELT_STRING : CRIA_SPELT_JSON);
    return true;
}

static bool read_arguments(cria_cursor *in, cria_call *call, cria_buffer *scratch)
{
    while (!cria_cursor_expect(in, "}")) {
        if (!read_argument(in, call, scratch)) return false;
        if (!cria_cursor_expect(in, ",")) return cria_cursor_take(in, "}");
    }
    return true;
}

static bool read_call(cria_cursor *in, cria_call *call)
{
    if (!cria_cursor_take(in, "call:") ||
        !cria_call_begin(call, cria_cursor_take_word(in, NAME_ENDS)) || !cria_cursor_take(in, "{"))
        return false;
    cria_buffer scratch = {0};
    const bool ok = read_arguments(in, call, &scratch) && cria_call_end(call);
    call->arguments.failed |= scratch.failed;
    cria_buffer_free(&scratch);
    return ok;
}

static void write_rule(cria_rules *rules, const json_t *function)
{
    static const cria_quoting quoting = {CRIA_GEMMA_QUOTE, "", CRIA_GEMMA_QUOTE};
    cria_rules_literal(rules, "call:%s",
                       cria_rules_name(rules, cria_tool_name(function), NAME_ENDS));
    cria_rules_arguments(rules, function, &quoting);
}

const cria_call_syntax cria_gemma_syntax = {
    .signs = {"<|tool_call>", "<tool_call|>"},
    .open = "<|tool_call>",
    .close = "<tool_call|>",
    .padding = "",
    .read = read_call,
    .write_rule = write_rule,
};
