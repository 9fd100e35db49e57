/* Qwen3-Coder, Qwen 3.5 and later, and Step. One line end on each side of a value is framing:
 *
 *     <tool_call>
 *     <function=NAME>
 *     <parameter=KEY>
 *     VALUE
 *     </parameter>
 *     </function>
 *     </tool_call>
 */
#include "chat/syntax/syntax.h"

#define KEY_ENDS ">"

static bool take_tag_end(cria_cursor *in)
{
    return cria_cursor_take(in, ">") || cria_cursor_sees(in, "\n");
}

static bool read_key(cria_cursor *in, cria_argument *argument)
{
    argument->key = cria_cursor_take_word(in, KEY_ENDS);
    return take_tag_end(in);
}

static bool read_call(cria_cursor *in, cria_call *call)
{
    static const cria_tags tags = {"<function=", "<parameter=", "</parameter>", read_key, true};
    return cria_cursor_take(in, tags.call_open) && cria_call_take_name(call, in) &&
           take_tag_end(in) && cria_read_tagged_arguments(in, call, &tags);
}

static void write_parameter(cria_rules *rules, const cria_parameter *parameter)
{
    cria_rules_literal(rules, "<parameter=%s>\n", parameter->name);
    cria_rules_tagged_value(rules, parameter, "\n", "</parameter>");
    cria_rules_literal(rules, "\n");
}

static void write_rule(cria_rules *rules, const json_t *function)
{
    cria_rules_literal(rules, "<function=%s>\n", cria_tool_name(function));
    cria_rules_parameters(rules, function, KEY_ENDS, write_parameter);
    cria_rules_literal(rules, "</function>");
}

const cria_call_syntax cria_qwen_syntax = {
    .signature = {"<tool_call>", "<parameter="},
    .open = "<tool_call>",
    .close = "</tool_call>",
    .end = "</function>",
    CRIA_ON_OWN_LINES,
    .bare = CRIA_BARE_ANYWHERE,
    .name_ends = "<>",
    .read = read_call,
    .write_rule = write_rule,
};
