/* Gemma 4. Keys are bare, and strings sit unescaped between quote tokens:
 *
 *     <|tool_call>call:NAME{KEY:<|"|>TEXT<|"|>,KEY:3}<tool_call|>
 */
#include "chat/syntax/syntax.h"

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
    if (!cria_cursor_take(in, "call:") || !cria_call_begin(call, cria_cursor_take_word(in, "{<")) ||
        !cria_cursor_take(in, "{"))
        return false;
    cria_buffer scratch = {0};
    const bool ok = read_arguments(in, call, &scratch) && cria_call_end(call);
    call->arguments.failed |= scratch.failed;
    cria_buffer_free(&scratch);
    return ok;
}

/* Lists and objects are held only to this notation, not to their schemas. */
static void define_values(cria_rules *rules)
{
    if (!cria_rules_begin(rules, "gemma-value")) return;
    cria_rules_literal(rules, CRIA_GEMMA_QUOTE);
    cria_rules_until(rules, CRIA_GEMMA_QUOTE);
    cria_rules_add(rules, "| gemma-list | gemma-object | \"true\" | \"false\" | \"null\" | "
                          "\"-\"? (\"0\" | [1-9] [0-9]*) (\".\" [0-9]+)? ([eE] [+-]? [0-9]+)?");
    cria_rules_add(rules, "\ngemma-list ::= \"[\" (gemma-value (\",\" gemma-value)*)? \"]\"");
    cria_rules_add(rules, "\ngemma-member ::= [a-zA-Z0-9_$.-]+ \":\" gemma-value");
    cria_rules_add(rules, "\ngemma-object ::= \"{\" (gemma-member (\",\" gemma-member)*)? \"}\"");
    cria_rules_end(rules);
}

static void write_parameter(cria_rules *rules, const cria_parameter *parameter)
{
    cria_rules_literal(rules, "%s:%s", parameter->name, parameter->is_text ? CRIA_GEMMA_QUOTE : "");
    if (parameter->is_text) {
        cria_rules_tagged_value(rules, parameter, "", CRIA_GEMMA_QUOTE);
    } else if (parameter->types & (CRIA_TYPE_ARRAY | CRIA_TYPE_OBJECT)) {
        define_values(rules);
        cria_rules_add(rules, parameter->types == CRIA_TYPE_ARRAY    ? "gemma-list"
                              : parameter->types == CRIA_TYPE_OBJECT ? "gemma-object"
                                                                     : "gemma-value");
    } else {
        cria_rules_json_value(rules, parameter);
    }
}

static void write_rule(cria_rules *rules, const json_t *function)
{
    cria_rules_literal(rules, "call:%s{", cria_tool_name(function));
    cria_rules_parameters(rules, function, write_parameter, "\",\"");
    cria_rules_literal(rules, "}");
}

const cria_call_syntax cria_gemma_syntax = {
    .signs = {"<|tool_call>", "<tool_call|>"},
    .open = "<|tool_call>",
    .close = "<tool_call|>",
    .padding = "",
    .read = read_call,
    .write_rule = write_rule,
};
