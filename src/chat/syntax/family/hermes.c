/* Hermes, Qwen 2.5 and Qwen 3:
 *
 *     <tool_call>
 *     {"name": "NAME", "arguments": {"KEY": VALUE}}
 *     </tool_call>
 */
#include "chat/syntax/syntax.h"

const cria_call_syntax cria_hermes_syntax = {
    .signature = {"<tool_call>"},
    .open = "<tool_call>",
    .close = "</tool_call>",
    .end = "}",
    CRIA_ON_OWN_LINES,
    .bare = CRIA_BARE_AT_START,
    .read = cria_read_json_call,
    .write_rule = cria_write_json_call,
};
