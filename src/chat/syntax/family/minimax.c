/* MiniMax M2:
 *
 *     <minimax:tool_call>
 *     <invoke name="NAME">
 *     <parameter name="KEY">VALUE</parameter>
 *     </invoke>
 *     </minimax:tool_call>
 */
#include "chat/syntax/syntax.h"

#define NAME_ENDS "\"'>"

/* Reads "NAME"> with either kind of quotes, or none. */
static bool read_name(cria_cursor *in, cria_text *name)
{
    if (!cria_cursor_take(in, "\"")) cria_cursor_take(in, "'");
    *name = cria_cursor_take_word(in, NAME_ENDS);
    if (!cria_cursor_take(in, "\"")) cria_cursor_take(in, "'");
    return cria_cursor_take(in, ">");
}

static bool read_key(cria_cursor *in, cria_argument *argument)
{
    return read_name(in, &argument->key);
}

static bool read_call(cria_cursor *in, cria_call *call)
{
    static const cria_tags tags = {"<invoke name=", "<parameter name=", "</parameter>", read_key};
    cria_text name;
    return cria_cursor_take(in, tags.call_open) && read_name(in, &name) &&
           cria_call_begin(call, name) && cria_read_tagged_arguments(in, call, &tags);
}

static void write_parameter(cria_rules *rules, const cria_parameter *parameter)
{
    cria_rules_literal(rules, "<parameter name=\"%s\">", parameter->name);
    cria_rules_tagged_value(rules, parameter, "", "</parameter>");
    cria_rules_literal(rules, "\n");
}

static void write_rule(cria_rules *rules, const json_t *function)
{
    cria_rules_literal(rules, "<invoke name=\"%s\">\n", cria_tool_name(function));
    cria_rules_parameters(rules, function, NAME_ENDS, write_parameter);
    cria_rules_literal(rules, "</invoke>");
}

const cria_call_syntax cria_minimax_syntax = {
    .signature = {"<minimax:tool_call>"},
    .open = "<minimax:tool_call>",
    .close = "</minimax:tool_call>",
    .end = "</invoke>",
    CRIA_ON_OWN_LINES,
    .between = CRIA_LINE_END,
    .bare = CRIA_BARE_ANYWHERE,
    .name_ends = NAME_ENDS,
    .read = read_call,
    .write_rule = write_rule,
};
