/* A model's output. The first byte picks the syntax and how the prompt ended. */
#include <string.h>

#include "base/json.h"
#include "base/macros.h"
#include "base/utf8.h"
#include "support.h"

typedef struct record {
    cria_buffer text;
    int last;
} record;

static void note(void *context, cria_reply_part part, cria_text text, const char *tool)
{
    record *events = context;
    fuzz_require(cria_utf8_valid(text.data, text.size), "events are UTF-8");
    fuzz_require(!tool || cria_utf8_valid(tool, strlen(tool)), "names are UTF-8");
    if (tool) cria_buffer_printf(&events->text, "\xff%s\xff", tool);
    else if ((int)part != events->last) cria_buffer_printf(&events->text, "\xff%d", part);
    events->last = (int)part;
    cria_buffer_add(&events->text, text.data, text.size);
    if (!tool) return;

    /* JSON allows what jansson does not: huge numbers, NUL in keys, half a surrogate pair. */
    json_error_t problem;
    json_t *arguments = json_loadb(text.data, text.size, JSON_ALLOW_NUL, &problem);
    fuzz_require(json_is_object(arguments) ||
                     json_error_code(&problem) == json_error_numeric_overflow ||
                     memmem(text.data, text.size, "\\u", 2),
                 "arguments are a JSON object");
    json_decref(arguments);
}

static record parse(unsigned how, cria_text output, size_t piece)
{
    static const char *const prompts[] = {"", "<think>", "</think>", "<|start|>assistant"};
    static json_t *tools;
    if (!tools)
        tools =
            json_loads("[{\"name\": \"f\", \"parameters\": {\"required\": [\"s\"], \"properties\": "
                       "{\"s\": {\"type\": \"string\"}, \"n\": {\"type\": \"integer\"}, "
                       "\"a\": {\"type\": [\"array\", \"object\", \"null\"]}}}}]",
                       0, NULL);
    record events = {.last = -1};
    cria_buffer_add_string(&events.text, "");
    const cria_text prompt = cria_text_of(prompts[how / 8 % CRIA_COUNT(prompts)]);
    cria_reply *reply;
    cria_reply_open(&reply,
                    &(cria_reply_options){fuzz_template(how % 8 + how / 128 * 8), prompt,
                                          how & 32 ? NULL : tools, note, &events},
                    NULL);
    for (size_t at = 0; at < output.size; at += piece)
        cria_reply_feed(reply, (cria_text){output.data + at, CRIA_MIN(piece, output.size - at)},
                        false, NULL);
    cria_reply_finish(reply, !(how & 64), NULL);
    cria_reply_close(reply);
    return events;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0) return 0;
    const cria_text output = {(const char *)data + 1, size - 1};
    record whole = parse(*data, output, size), split = parse(*data, output, 1);
    fuzz_require(whole.text.size == split.text.size &&
                     memcmp(whole.text.data, split.text.data, whole.text.size) == 0,
                 "events do not depend on where the output is split");
    cria_buffer_free(&whole.text);
    cria_buffer_free(&split.text);
    return 0;
}
