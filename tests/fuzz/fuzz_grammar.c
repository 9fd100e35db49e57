/* GBNF. */
#include "base/utf8.h"
#include "support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cria_error err = {""};
    cria_buffer text = {0};
    if (fuzz_walk((cria_text){(const char *)data, size}, false, &text, &err))
        fuzz_require(cria_utf8_valid(text.data, text.size), "a grammar matches only UTF-8");
    cria_buffer_free(&text);
    return 0;
}
