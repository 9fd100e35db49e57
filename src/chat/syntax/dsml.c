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

static bool read_parameter(cria_cursor *in, cria_call *call)
{
    const cria_text key = cria_cursor_take_word(in, "\"");
    if (!cria_cursor_take(in, "\"")) return false;
    cria_spelling spelling = CRIA_SPELT_BARE;
    if (cria_cursor_expect(in, "string=\"true\"")) spelling = CRIA_SPELT_STRING;
    else if (cria_cursor_take(in, "string=\"false\"")) spelling = CRIA_SPELT_JSON;
    cria_text value;
    if (!cria_cursor_expect(in, ">") ||
        !cria_cursor_take_value(in, PARAMETER_END, PARAMETER, INVOKE_END, &value))
        return false;
    cria_call_add(call, key, value, spelling);
    return true;
}

static bool read_call(cria_cursor *in, cria_call *call)
{
    if (!cria_cursor_take(in, INVOKE) || !cria_call_begin(call, cria_cursor_take_word(in, "\"")) ||
        !cria_cursor_take(in, "\">"))
        return false;
    while (cria_cursor_expect(in, PARAMETER))
        if (!read_parameter(in, call)) return false;
    return cria_cursor_take(in, INVOKE_END) && cria_call_end(call);
}

static void write_parameter(cria_rules *rules, const cria_parameter *parameter)
{
    cria_rules_literal(rules, PARAMETER "%s\" string=\"%s\">",
                       cria_rules_name(rules, parameter->name, "\""),
                       parameter->is_text ? "true" : "false");
    cria_rules_tagged_value(rules, parameter, "", PARAMETER_END);
    cria_rules_literal(rules, "\n");
}

static void write_rule(cria_rules *rules, const json_t *function)
{
    cria_rules_literal(rules, INVOKE "%s\">\n",
                       cria_rules_name(rules, cria_tool_name(function), "\""));
    cria_rules_parameters(rules, function, write_parameter);
    cria_rules_add(rules, "\"\\n\"?"); /* V4 leaves an empty line where there are no arguments. */
    cria_rules_literal(rules, INVOKE_END);
}

#define SYNTAX(wrapper)                                                                            \
    {                                                                                              \
        .signs = {DSML, wrapper ">"}, .open = "<" DSML wrapper ">",                                \
        .close = "</" DSML wrapper ">", .padding = "\n", .shares_wrapper = true,                   \
        .bare = CRIA_BARE_ANYWHERE, .read = read_call, .write_rule = write_rule,                   \
    }

const cria_call_syntax cria_dsml_syntax = SYNTAX("tool_calls");
const cria_call_syntax cria_dsml_v3_syntax = SYNTAX("function_calls");
