/* Llama 3. The call is the whole reply, perhaps after <|python_tag|>:
 *
 *     {"name": "NAME", "parameters": {"KEY": VALUE}}
 */
#include "chat/syntax/syntax.h"

static void write_rule(cria_rules *rules, const json_t *function)
{
    cria_write_json_call_with(rules, function, "parameters");
}

const cria_call_syntax cria_llama_syntax = {
    .signature = {"<|start_header_id|>ipython", "\"parameters\""},
    .open = "<|python_tag|>",
    .close = ";", /* Between calls. */
    .bare = CRIA_BARE_AT_START,
    .alone = true,
    .read = cria_read_json_call,
    .write_rule = write_rule,
};
