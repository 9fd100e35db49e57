/* DeepSeek V4; V3.2 calls the wrapper function_calls. With string="false" the value is JSON:
 *
 *     <｜DSML｜tool_calls>
 *     <｜DSML｜invoke name="NAME">
 *     <｜DSML｜parameter name="KEY" string="true">VALUE</｜DSML｜parameter>
 *     </｜DSML｜invoke>
 *     </｜DSML｜tool_calls>
 */
#include "chat/syntax/syntax.h"

#define DSML "｜DSML｜"
#define INVOKE "<" DSML "invoke name=\""
#define INVOKE_END "</" DSML "invoke>"
#define PARAMETER "<" DSML "parameter name=\""
#define PARAMETER_END "</" DSML "parameter>"

static bool read_key(cria_cursor *in, cria_argument *argument)
{
    argument->key = cria_cursor_take_word(in, "\"");
    if (!cria_cursor_take(in, "\"")) return false;
    if (cria_cursor_expect(in, "string=\"true\"")) argument->spelling = CRIA_SPELT_STRING;
    else if (cria_cursor_take(in, "string=\"false\"")) argument->spelling = CRIA_SPELT_JSON;
    return cria_cursor_expect(in, ">");
}

static bool read_call(cria_cursor *in, cria_call *call)
{
    static const cria_tags tags = {INVOKE, PARAMETER, PARAMETER_END, read_key};
    return cria_cursor_take(in, INVOKE) && cria_call_take_name(call, in) &&
           cria_cursor_take(in, "\">") && cria_read_tagged_arguments(in, call, &tags);
}

static void write_parameter(cria_rules *rules, const cria_parameter *parameter)
{
    cria_rules_literal(rules, PARAMETER "%s\" string=\"%s\">", parameter->name,
                       parameter->is_text ? "true" : "false");
    cria_rules_tagged_value(rules, parameter, "", PARAMETER_END);
    cria_rules_literal(rules, "\n");
}

static void write_rule(cria_rules *rules, const json_t *function)
{
    cria_rules_literal(rules, INVOKE "%s\">\n", cria_tool_name(function));
    cria_rules_parameters(rules, function, "\"", write_parameter);
    /* V4 leaves an empty line where there are no arguments. */
    cria_rules_add(rules, CRIA_LINE_END);
    cria_rules_literal(rules, INVOKE_END);
}

#define SYNTAX(wrapper)                                                                            \
    {                                                                                              \
        .signature = {DSML, wrapper ">"}, .open = "<" DSML wrapper ">",                            \
        .close = "</" DSML wrapper ">", .end = INVOKE_END, .name_ends = "\"", CRIA_ON_OWN_LINES,   \
        .between = CRIA_LINE_END, .bare = CRIA_BARE_ANYWHERE, .read = read_call,                   \
        .write_rule = write_rule,                                                                  \
    }

const cria_call_syntax cria_dsml_syntax = SYNTAX("tool_calls");
const cria_call_syntax cria_dsml_v3_syntax = SYNTAX("function_calls");
