/* Finding the names of markers in text. */
#include "token/internal.h"

bool cria_is_marker(const cria_tokenizer *tokenizer, int32_t id)
{
    return tokenizer && id >= 0 && id < tokenizer->size &&
           tokenizer->tokens[id].flags & (CRIA_TOKEN_MARKER | CRIA_TOKEN_CONTROL);
}

int32_t cria_marker_at(const cria_tokenizer *tokenizer, cria_text text)
{
    int32_t longest = -1;
    uint32_t node = 0;
    for (size_t at = 0; tokenizer && at < text.size; at++) {
        if (!(node = cria_trie_step(&tokenizer->specials, node, text.data[at]))) break;
        const int32_t id = tokenizer->specials.nodes[node].value;
        if (cria_is_marker(tokenizer, id)) longest = id;
    }
    return longest;
}

int32_t cria_marker_next(const cria_tokenizer *tokenizer, cria_text *text, cria_text *before)
{
    *before = (cria_text){text->data, 0};
    for (; text->size > 0; before->size++, text->data++, text->size--) {
        const int32_t id = cria_marker_at(tokenizer, *text);
        if (id < 0) continue;
        text->data += tokenizer->tokens[id].size;
        text->size -= tokenizer->tokens[id].size;
        return id;
    }
    return -1;
}

bool cria_names_marker(const cria_tokenizer *tokenizer, cria_text text)
{
    return cria_marker_next(tokenizer, &text, &(cria_text){0}) >= 0;
}
