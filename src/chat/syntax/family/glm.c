/* GLM; up to 4.6 it puts line ends between the tags:
 *
 *     <tool_call>NAME<arg_key>KEY</arg_key><arg_value>VALUE</arg_value></tool_call>
 */
#include "chat/syntax/syntax.h"

static bool read_key(cria_cursor *in, cria_argument *argument)
{
    argument->key = cria_cursor_take_word(in, "<");
    cria_cursor_take(in, "</arg_key>");
    return cria_cursor_expect(in, "<arg_value>");
}

static bool read_call(cria_cursor *in, cria_call *call)
{
    static const cria_tags tags = {NULL, "<arg_key>", "</arg_value>", read_key};
    return cria_call_take_name(call, in) && cria_read_tagged_arguments(in, call, &tags);
}

static void write_parameter(cria_rules *rules, const cria_parameter *parameter)
{
    cria_rules_literal(rules, "<arg_key>%s</arg_key>", parameter->name);
    cria_rules_add(rules, CRIA_LINE_END);
    cria_rules_literal(rules, "<arg_value>");
    cria_rules_tagged_value(rules, parameter, "", "</arg_value>");
    cria_rules_add(rules, CRIA_LINE_END);
}

static void write_rule(cria_rules *rules, const json_t *function)
{
    cria_rules_literal(rules, "%s", cria_tool_name(function));
    cria_rules_add(rules, CRIA_LINE_END);
    cria_rules_parameters(rules, function, "<", write_parameter);
}

const cria_call_syntax cria_glm_syntax = {
    .signature = {"<tool_call>", "<arg_key>"},
    .open = "<tool_call>",
    .close = "</tool_call>",
    .name_ends = "< ",
    .read = read_call,
    .write_rule = write_rule,
};
