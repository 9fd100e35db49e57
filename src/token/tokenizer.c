/* Opens a tokenizer, and answers questions about its tokens. */
#include "token/internal.h"

#include <string.h>

/* Files from before April 2024 name none, and Ollama writes "default" for any that it does not
 * know. A special token in its own place tells these vocabularies from all others. */
static const char *name_pretokenizer(const cria_gguf *gguf)
{
    static const struct {
        size_t id;
        const char *token, *name;
    } known[] = {
        {128000, "<|begin_of_text|>", "llama-bpe"},
        {151643, "<|endoftext|>", "qwen2"},
        {32013, "<｜begin▁of▁sentence｜>", "deepseek-coder"},
        {100000, "<｜begin▁of▁sentence｜>", "deepseek-llm"},
    };
    const char *name = cria_gguf_string(gguf, "tokenizer.ggml.pre", "");
    if (*name && strcmp(name, "default") != 0) return name;
    const cria_gguf_key *tokens = cria_gguf_find_key(gguf, "tokenizer.ggml.tokens");
    for (size_t i = 0; tokens && tokens->strings && i < CRIA_COUNT(known); i++)
        if (known[i].id < tokens->count &&
            cria_text_is(tokens->strings[known[i].id], known[i].token))
            return known[i].name;
    return "default";
}

static cria_status open_byte_level(cria_tokenizer *tokenizer, const cria_gguf *gguf,
                                   cria_error *err)
{
    const char *name = name_pretokenizer(gguf);
    const cria_pretokenizer *row = cria_pretokenizer_find(name);
    if (!row)
        return cria_fail(err, CRIA_BAD_MODEL,
                         "the pre-tokenizer \"%.64s\" is unknown, and a guess would spoil the "
                         "model's answers; update cria, or use a model whose pre-tokenizer "
                         "docs/users/tokenizers.md lists",
                         name);
    const char *prefix = "tokenizer.ggml.add_space_prefix";
    if (cria_gguf_int(gguf, prefix, false)) return cria_tokenizer_refuse(prefix, err);
    tokenizer->nfc = row->nfc;
    tokenizer->whole_words = cria_gguf_int(gguf, "tokenizer.ggml.ignore_merges", row->whole_words);
    tokenizer->roles.add_bos = row->add_bos;
    return cria_splitter_open(&tokenizer->splitter, row, err);
}

static cria_status read_space_prefix(cria_space_prefix *out, const cria_gguf *gguf, bool by_default,
                                     cria_error *err)
{
    const char *key = "tokenizer.ggml.metaspace.prepend_scheme";
    const char *scheme = cria_gguf_string(gguf, key, "");
    const bool adds = cria_gguf_int(gguf, "tokenizer.ggml.add_space_prefix", by_default);
    if (!adds || strcmp(scheme, "never") == 0) *out = CRIA_SPACE_NEVER;
    else if (strcmp(scheme, "first") == 0) *out = CRIA_SPACE_FIRST_IF_MISSING;
    else if (strcmp(scheme, "always") == 0) *out = CRIA_SPACE_IF_MISSING;
    else if (!*scheme) *out = CRIA_SPACE_ALWAYS;
    else return cria_tokenizer_refuse(key, err);
    return CRIA_OK;
}

static cria_status load(cria_tokenizer *tokenizer, const cria_gguf *gguf, cria_error *err)
{
    const char *model = cria_gguf_string(gguf, "tokenizer.ggml.model", "none");
    const bool llama = strcmp(model, "llama") == 0, gemma4 = strcmp(model, "gemma4") == 0;
    if (strcmp(model, "gpt2") == 0) {
        CRIA_TRY(open_byte_level(tokenizer, gguf, err));
    } else if (llama || gemma4) {
        CRIA_TRY(read_space_prefix(&tokenizer->space_prefix, gguf, llama, err));
        tokenizer->roles.add_bos = true;
    } else {
        return cria_fail(err, CRIA_BAD_MODEL,
                         "the model's tokenizer is \"%.64s\"; use a text model whose tokenizer is "
                         "llama, gpt2 or gemma4",
                         model);
    }
    CRIA_TRY(cria_tokenizer_check_keys(gguf, err));
    const bool by_merges = !llama || cria_gguf_int(gguf, "tokenizer.ggml.use_merges", false);
    CRIA_TRY(cria_pieces_load(tokenizer, gguf, by_merges, err));
    CRIA_TRY(cria_roles_assign(tokenizer, gguf, err));

    /* Gemma 4 is ruined without BOS, although many of its files say not to add one. */
    cria_token_roles *roles = &tokenizer->roles;
    const bool bos = gemma4 || cria_gguf_int(gguf, "tokenizer.ggml.add_bos_token", roles->add_bos);
    roles->add_bos = roles->bos >= 0 && bos;
    roles->add_eos = roles->eos >= 0 && cria_gguf_int(gguf, "tokenizer.ggml.add_eos_token", false);
    tokenizer->nfc = cria_gguf_int(gguf, "tokenizer.ggml.normalizer.nfc", tokenizer->nfc);

    for (int32_t id = 0; id < tokenizer->size; id++)
        if ((tokenizer->tokens[id].flags & CRIA_TOKEN_SPECIAL) &&
            !cria_trie_add(&tokenizer->specials, cria_tokenizer_piece(tokenizer, id), id))
            return cria_fail_memory(err);
    return CRIA_OK;
}

cria_status cria_tokenizer_open(cria_tokenizer **out, const cria_gguf *gguf, cria_error *err)
{
    *out = NULL;
    cria_tokenizer *tokenizer = cria_alloc(1, sizeof *tokenizer);
    if (!tokenizer) return cria_fail_memory(err);
    const cria_status status = load(tokenizer, gguf, err);
    if (status == CRIA_OK) *out = tokenizer;
    else cria_tokenizer_close(tokenizer);
    return status;
}

void cria_tokenizer_close(cria_tokenizer *tokenizer)
{
    if (!tokenizer) return;
    cria_splitter_close(tokenizer->splitter);
    cria_trie_free(&tokenizer->specials);
    cria_free(tokenizer->roles.suppressed.ids);
    cria_free(tokenizer->merges);
    cria_free(tokenizer->slots);
    cria_free(tokenizer->pieces);
    cria_free(tokenizer->tokens);
    cria_free(tokenizer);
}

cria_text cria_tokenizer_piece(const cria_tokenizer *tokenizer, int32_t id)
{
    if (id < 0 || id >= tokenizer->size) return (cria_text){"", 0};
    const cria_token *token = &tokenizer->tokens[id];
    return (cria_text){tokenizer->pieces + token->offset, token->size};
}

int32_t cria_tokenizer_find(const cria_tokenizer *tokenizer, cria_text piece)
{
    int32_t id = cria_pieces_find(tokenizer, piece, CRIA_TOKEN_SPECIAL);
    if (id < 0) id = cria_pieces_find(tokenizer, piece, ~0u);
    return id;
}

static bool has_flag(const cria_tokenizer *tokenizer, int32_t id, unsigned flags)
{
    return id >= 0 && id < tokenizer->size && (tokenizer->tokens[id].flags & flags);
}

bool cria_tokenizer_is_control(const cria_tokenizer *tokenizer, int32_t id)
{
    return has_flag(tokenizer, id, CRIA_TOKEN_CONTROL | CRIA_TOKEN_UNUSED);
}

bool cria_tokenizer_is_stop(const cria_tokenizer *tokenizer, int32_t id)
{
    return has_flag(tokenizer, id, CRIA_TOKEN_STOP);
}

int32_t cria_tokenizer_size(const cria_tokenizer *tokenizer)
{
    return tokenizer->size;
}

const cria_token_roles *cria_tokenizer_roles(const cria_tokenizer *tokenizer)
{
    return &tokenizer->roles;
}
