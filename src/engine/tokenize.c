/* The public functions that need no engine. */
#include "base/utf8.h"
#include "model/model.h"

const char *cria_version(void)
{
    return CRIA_VERSION_STRING;
}

cria_status cria_tokenize(const cria_model *model, const char *text, size_t size, unsigned flags,
                          int32_t **ids, size_t *count, cria_error *err)
{
    const cria_encoding how = {.add_special = flags & CRIA_ADD_SPECIAL,
                               .parse_special = flags & CRIA_PARSE_SPECIAL};
    cria_tokens tokens = {0};
    const cria_status status =
        flags & ~(unsigned)(CRIA_ADD_SPECIAL | CRIA_PARSE_SPECIAL)
            ? cria_fail(err, CRIA_BAD_INPUT, "flags %#x need a later release of cria", flags)
            : cria_tokenizer_encode(model->tokenizer, (cria_text){text, size}, &how, &tokens, err);
    if (status != CRIA_OK) {
        cria_free(tokens.ids);
        tokens = (cria_tokens){0};
    }
    *ids = tokens.ids;
    *count = tokens.count;
    return status;
}

const char *cria_token_bytes(const cria_model *model, int32_t id, size_t *size)
{
    *size = 0;
    if (id < 0 || id >= model->vocabulary) return NULL;
    const cria_text piece = cria_tokenizer_piece(model->tokenizer, id);
    *size = piece.size;
    return piece.size ? piece.data : "";
}

cria_status cria_detokenize(const cria_model *model, const int32_t *ids, size_t count, char **text,
                            size_t *size, cria_error *err)
{
    *text = NULL;
    *size = 0;
    for (size_t i = 0; i < count; i++)
        if (ids[i] < 0 || ids[i] >= model->vocabulary)
            return cria_fail(err, CRIA_BAD_INPUT, "there is no token %d; use ids 0 to %d", ids[i],
                             model->vocabulary - 1);
    cria_buffer bytes = {0}, repaired = {0};
    for (size_t i = 0; i < count; i++) {
        const cria_text piece = cria_tokenizer_piece(model->tokenizer, ids[i]);
        cria_buffer_add(&bytes, piece.data, piece.size);
    }
    cria_utf8_add_repaired(&repaired, bytes.data, bytes.size);
    cria_buffer_add_byte(&repaired, '\0');
    const bool failed = bytes.failed || repaired.failed;
    cria_buffer_free(&bytes);
    if (failed) {
        cria_buffer_free(&repaired);
        return cria_fail_memory(err);
    }
    *text = repaired.data;
    *size = repaired.size - 1;
    return CRIA_OK;
}
