/* Mistral. Up to its tokenizer's version 7 the calls are one list; since 11 each has its marker,
 * and since 13 no id:
 *
 *     [TOOL_CALLS][{"name": "NAME", "arguments": {"KEY": VALUE}, "id": "ID"}, ...]
 *     [TOOL_CALLS]NAME[CALL_ID]ID[ARGS]{"KEY": VALUE}
 */
#include "chat/syntax/syntax.h"

#define OPEN "[TOOL_CALLS]"
#define NAME_ENDS "[{ "

static bool read_call(cria_cursor *in, cria_call *call)
{
    if (!cria_call_take_name(call, in)) return false;
    if (cria_cursor_take(in, "[CALL_ID]")) cria_cursor_take_word(in, NAME_ENDS);
    if (!cria_cursor_take(in, "[ARGS]") && !call->function) return false;
    return cria_loose_object(in, &call->arguments);
}

static void write_rule(cria_rules *rules, const json_t *function)
{
    cria_rules_literal(rules, "%s", cria_tool_name(function));
    cria_rules_add(rules, "(");
    cria_rules_literal(rules, "[CALL_ID]");
    cria_rules_add(rules, "[a-zA-Z0-9]{9})?");
    cria_rules_literal(rules, "[ARGS]");
    cria_rules_arguments(rules, function, NULL);
}

const cria_call_syntax cria_mistral_syntax = {
    .signature = {OPEN, "[ARGS]"},
    .open = OPEN,
    .close = "",
    .end = "}",
    .name_ends = NAME_ENDS,
    .read = read_call,
    .write_rule = write_rule,
};

static bool read_listed_call(cria_cursor *in, cria_call *call)
{
    in->ending = "]";
    if (!cria_cursor_take(in, "[")) cria_cursor_take(in, ",");
    cria_cursor_skip_space(in);
    return cria_read_json_call(in, call);
}

const cria_call_syntax cria_mistral_list_syntax = {
    .signature = {OPEN},
    .open = OPEN,
    .close = "",
    .end = "]",
    .read = read_listed_call,
    .write_rule = cria_write_json_call,
    .before = "\" \"? \"[\"",
    .between = "\",\" \" \"?",
    .after = "\"]\"",
};
