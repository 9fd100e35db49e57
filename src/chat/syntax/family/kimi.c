/* Kimi K2. Its calls are numbered:
 *
 *     <|tool_calls_section_begin|>
 *     <|tool_call_begin|>functions.NAME:0<|tool_call_argument_begin|>{...}<|tool_call_end|>
 *     <|tool_calls_section_end|>
 */
#include <ctype.h>

#include "chat/syntax/syntax.h"

#define OPEN "<|tool_calls_section_begin|>"
#define BEGIN "<|tool_call_begin|>"
#define ARGUMENTS "<|tool_call_argument_begin|>"
#define END "<|tool_call_end|>"

static cria_text without_number(cria_text id)
{
    size_t size = id.size;
    while (size > 0 && isdigit((unsigned char)id.data[size - 1])) size--;
    return size > 0 && id.data[size - 1] == ':' ? (cria_text){id.data, size - 1} : id;
}

static bool read_call(cria_cursor *in, cria_call *call)
{
    in->ending = "<|";
    if (!cria_cursor_take(in, BEGIN)) return false;
    cria_cursor_expect(in, "functions.");
    if (!cria_call_begin(call, without_number(cria_cursor_take_word(in, call->syntax->name_ends))))
        return false;
    cria_cursor_expect(in, ARGUMENTS);
    cria_cursor_skip_space(in);
    return cria_cursor_sees(in, END) ? cria_call_end(call)
                                     : cria_loose_object(in, &call->arguments);
}

static void write_rule(cria_rules *rules, const json_t *function)
{
    cria_rules_literal(rules, BEGIN "functions.%s:", cria_tool_name(function));
    cria_rules_add(rules, "[0-9]{1,6}");
    cria_rules_literal(rules, ARGUMENTS);
    cria_rules_arguments(rules, function, NULL);
    cria_rules_literal(rules, END);
}

const cria_call_syntax cria_kimi_syntax = {
    .signature = {OPEN, ARGUMENTS},
    .open = OPEN,
    .close = "<|tool_calls_section_end|>",
    .end = END,
    .bare = CRIA_BARE_ANYWHERE,
    .name_ends = "<{ ",
    .read = read_call,
    .write_rule = write_rule,
    .between = "",
};
