#include "workshop/measure/corpus.h"

#include <string.h>

#include "base/utf8.h"

static cria_status tokenize_file(cria_tokens *out, const cria_model *model, const char *path,
                                 bool parse_special, cria_error *err)
{
    cria_buffer text = {0};
    cria_status status = cria_read_text(&text, path, err);
    if (status == CRIA_OK && text.size) {
        const cria_text body = {text.data, text.size - (text.data[text.size - 1] == '\n')};
        const cria_encoding how = {.add_special = true, .parse_special = parse_special};
        /* `head -c` may have cut the last character. */
        const size_t whole = body.size - cria_utf8_incomplete_tail(body.data, body.size);
        status = cria_utf8_check((cria_text){body.data, whole}, path, err);
        if (status == CRIA_OK)
            status = cria_tokenizer_encode(model->tokenizer, body, &how, out, err);
    }
    cria_buffer_free(&text);
    return status;
}

cria_status cria_corpus_read(cria_corpus *out, const cria_model *model, const char *path,
                             const cria_chunking *how, cria_error *err)
{
    cria_tokens tokens = {0};
    const cria_status status = tokenize_file(&tokens, model, path, how->parse_special, err);
    *out = (cria_corpus){.tokens = tokens.ids, .chunk_size = how->chunk_size};
    if (status != CRIA_OK) return status;

    const size_t size = (size_t)how->chunk_size, first = size * (size_t)how->skipped;
    if (!tokens.ids || tokens.count < first + size)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "%s has %zu tokens, and needs %zu to fill a chunk%s; use a longer text, "
                         "or lower -c",
                         path, tokens.count, first + size, first ? " after those skipped" : "");
    out->n_chunks = (int)CRIA_MIN((tokens.count - first) / size, (size_t)how->most);
    memmove(tokens.ids, tokens.ids + first, (size_t)out->n_chunks * size * sizeof *tokens.ids);
    return CRIA_OK;
}
