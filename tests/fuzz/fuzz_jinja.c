/* A template, rendered with a small conversation. */
#include "chat/jinja/jinja.h"
#include "support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static json_t *variables;
    if (!variables)
        variables =
            json_loads("{\"messages\": [{\"role\": \"user\", \"content\": \"H\\u00e9 <b>\"}, "
                       "{\"role\": \"assistant\", \"content\": null, \"tool_calls\": "
                       "[{\"name\": \"f\", \"arguments\": {\"x\": [1, 2.5, true]}}]}]}",
                       0, NULL);
    cria_error err = {""};
    cria_jinja *program;
    if (!fuzz_succeeded(cria_jinja_compile(&program, (cria_text){(const char *)data, size}, &err),
                        &err))
        return 0;
    cria_buffer text = {0}, flags = {0};
    if (fuzz_succeeded(cria_jinja_render(program, variables, &text, &flags, NULL, &err), &err))
        fuzz_require(text.size == flags.size, "each byte has flags");
    cria_buffer_free(&text);
    cria_buffer_free(&flags);
    cria_jinja_free(program);
    return 0;
}
