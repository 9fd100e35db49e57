/* A JSON schema, as a format and as a tool's parameters. */
#include <string.h>

#include "base/json.h"
#include "sample/schema/schema.h"
#include "support.h"

static bool walk_written(const cria_buffer *rules, cria_buffer *text)
{
    cria_error err = {""};
    const bool complete = fuzz_walk((cria_text){rules->data, rules->size}, true, text, &err);
    fuzz_require(strncmp(err.message, "line ", 5) != 0, err.message);
    return complete;
}

static void as_format(const json_t *schema)
{
    cria_error err = {""};
    cria_buffer rules = {0}, text = {0};
    json_t *value = NULL;
    if (fuzz_succeeded(cria_schema_grammar(&rules, schema, &err), &err) &&
        walk_written(&rules, &text) &&
        !strstr(text.data, "\\u0000")) /* jansson refuses that in a key. */
        fuzz_require(cria_json_parse(&value, (cria_text){text.data, text.size}, text.data, &err) ==
                         CRIA_OK,
                     err.message);
    json_decref(value);
    cria_buffer_free(&rules);
    cria_buffer_free(&text);
}

static void count_calls(void *context, cria_reply_part part, cria_text text, const char *tool)
{
    (void)text;
    *(int *)context += part == CRIA_REPLY_CALL && tool;
}

static void as_tool(json_t *schema, unsigned syntax)
{
    cria_error err = {""};
    cria_buffer rules = {0}, text = {0};
    cria_reply *reply;
    int calls = 0;
    json_t *tools = json_pack("[{ss sO}]", "name", "f", "parameters", schema);
    const cria_text prompt = cria_text_of("</think><channel|><|start|>assistant");
    cria_reply_open(
        &reply, &(cria_reply_options){fuzz_template(syntax), prompt, tools, count_calls, &calls},
        NULL);
    cria_reply_constrain(reply, CRIA_CONSTRAIN_ALL);
    if (fuzz_succeeded(cria_reply_call_grammar(reply, false, &rules, &err), &err) &&
        walk_written(&rules, &text)) {
        cria_reply_feed(reply, (cria_text){text.data, text.size}, false, NULL);
        cria_reply_finish(reply, true, NULL);
        /* A call without a wrapper is text if a relaxed schema let it lack an argument. */
        const bool doubtful = *text.data == '{' && strstr(rules.data, CRIA_SCHEMA_NOTICE);
        fuzz_require(calls == 1 || doubtful, text.data);
    }
    cria_reply_close(reply);
    json_decref(tools);
    cria_buffer_free(&rules);
    cria_buffer_free(&text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    json_t *schema;
    if (cria_json_parse(&schema, (cria_text){(const char *)data, size}, "", NULL) != CRIA_OK)
        return 0;
    as_format(schema);
    as_tool(schema, (unsigned)size);
    json_decref(schema);
    return 0;
}
