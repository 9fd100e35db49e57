/* A vocabulary in a GGUF file, whose last bytes are also the text. */
#include "base/memory.h"
#include "support.h"

enum { TEXT_BYTES = 200 };

static void encode(const cria_tokenizer *tokenizer, cria_text text, bool special)
{
    cria_error err = {""};
    cria_tokens tokens = {0};
    const cria_encoding how = {.add_special = special, .parse_special = special};
    if (fuzz_succeeded(cria_tokenizer_encode(tokenizer, text, &how, &tokens, &err), &err)) {
        for (size_t i = 0; i < tokens.count; i++) {
            const int32_t id = tokens.ids[i];
            fuzz_require(id >= 0 && id < cria_tokenizer_size(tokenizer),
                         "ids are in the vocabulary");
            const cria_text piece = cria_tokenizer_piece(tokenizer, id);
            fuzz_require(piece.data[piece.size] == '\0', "a NUL follows a piece");
        }
    }
    cria_free(tokens.ids);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    cria_error err = {""};
    cria_gguf *gguf;
    cria_tokenizer *tokenizer;
    if (!fuzz_succeeded(cria_gguf_open(&gguf, fuzz_file("vocabulary.gguf", data, size, 0), &err),
                        &err))
        return 0;
    if (fuzz_succeeded(cria_tokenizer_open(&tokenizer, gguf, &err), &err)) {
        const size_t tail = CRIA_MIN(size, TEXT_BYTES);
        for (int special = 0; special < 2; special++)
            encode(tokenizer, (cria_text){(const char *)data + size - tail, tail}, special);
        cria_tokenizer_close(tokenizer);
    }
    cria_gguf_close(gguf);
    return 0;
}
