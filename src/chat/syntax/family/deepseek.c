/* DeepSeek V3.1, and below it V3 and R1, inside <｜tool▁calls▁begin｜> and <｜tool▁calls▁end｜>:
 *
 *     <｜tool▁call▁begin｜>NAME<｜tool▁sep｜>{"KEY": VALUE}<｜tool▁call▁end｜>
 *
 *     <｜tool▁call▁begin｜>function<｜tool▁sep｜>NAME
 *     ```json
 *     {"KEY": VALUE}
 *     ```<｜tool▁call▁end｜>
 */
#include "chat/syntax/syntax.h"

#define OPEN "<｜tool▁calls▁begin｜>"
#define BEGIN "<｜tool▁call▁begin｜>"
#define SEPARATOR "<｜tool▁sep｜>"
#define END "<｜tool▁call▁end｜>"
#define FENCE "```"

static bool read_call(cria_cursor *in, cria_call *call)
{
    in->ending = "<｜";
    if (!cria_cursor_take(in, BEGIN) || !cria_call_take_name(call, in)) return false;
    cria_cursor_take(in, SEPARATOR);
    return cria_loose_object(in, &call->arguments);
}

static bool read_fenced_call(cria_cursor *in, cria_call *call)
{
    in->ending = FENCE;
    if (!cria_cursor_take(in, BEGIN "function" SEPARATOR) || !cria_call_take_name(call, in))
        return false;
    const bool fenced = cria_cursor_expect(in, FENCE);
    cria_cursor_take(in, "json");
    if (!cria_loose_object(in, &call->arguments)) return false;
    if (fenced) cria_cursor_expect(in, FENCE);
    return true;
}

static void write_rule(cria_rules *rules, const json_t *function)
{
    cria_rules_literal(rules, BEGIN "%s" SEPARATOR, cria_tool_name(function));
    cria_rules_arguments(rules, function, NULL);
    cria_rules_literal(rules, END);
}

static void write_fenced_rule(cria_rules *rules, const json_t *function)
{
    cria_rules_literal(rules, BEGIN "function" SEPARATOR "%s\n" FENCE "json\n",
                       cria_tool_name(function));
    cria_rules_arguments(rules, function, NULL);
    cria_rules_literal(rules, "\n" FENCE END);
}

#define SYNTAX                                                                                     \
    .open = OPEN, .close = "<｜tool▁calls▁end｜>", .end = END, .bare = CRIA_BARE_ANYWHERE,         \
    .between = CRIA_LINE_END, .name_ends = "<{`"

const cria_call_syntax cria_deepseek_syntax = {
    .signature = {OPEN, SEPARATOR}, .read = read_call, .write_rule = write_rule, SYNTAX};
const cria_call_syntax cria_deepseek_fenced_syntax = {.signature = {OPEN, FENCE "json"},
                                                      .read = read_fenced_call,
                                                      .write_rule = write_fenced_rule,
                                                      SYNTAX};
