/* Hermes, Qwen 2.5 and Qwen 3:
 *
 *     <tool_call>
 *     {"name": "NAME", "arguments": {"KEY": VALUE}}
 *     </tool_call>
 */
#include "chat/syntax/syntax.h"

void cria_write_hermes_rule(cria_rules *rules, const json_t *function)
{
    cria_write_json_call_rule(rules, function, "arguments");
}

#define SYNTAX                                                                                     \
    .open = "<tool_call>", .close = "</tool_call>", .end = "}", .bare = CRIA_BARE_AT_START,        \
    .read = cria_read_json_call, .write_rule = cria_write_hermes_rule, CRIA_ON_OWN_LINES

const cria_call_syntax cria_hermes_syntax = {.signature = {"<tool_call>"}, SYNTAX};
const cria_call_syntax cria_fallback_syntax = {SYNTAX};
