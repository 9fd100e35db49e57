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
    tokenizer->add_bos = row->add_bos;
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

static cria_status read_suppressed(cria_tokenizer *tokenizer, const cria_gguf *gguf,
                                   cria_error *err)
{
    const cria_gguf_key *list = cria_gguf_find_key(gguf, "tokenizer.ggml.suppress_tokens");
    if (!list) return CRIA_OK;
    tokenizer->suppressed = cria_alloc(list->count, sizeof *tokenizer->suppressed);
    if (!tokenizer->suppressed) return cria_fail_memory(err);
    for (size_t i = 0; i < list->count; i++) {
        const int64_t id = cria_gguf_int_at(list, i);
        if (id >= 0 && id < tokenizer->size)
            tokenizer->suppressed[tokenizer->n_suppressed++] = (int32_t)id;
    }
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
        tokenizer->add_bos = true;
    } else {
        return cria_fail(err, CRIA_BAD_MODEL,
                         "the model's tokenizer is \"%.64s\"; use a text model whose tokenizer is "
                         "llama, gpt2 or gemma4",
                         model);
    }
    CRIA_TRY(cria_tokenizer_check_keys(gguf, err));
    const bool by_merges = !llama || cria_gguf_int(gguf, "tokenizer.ggml.use_merges", false);
    CRIA_TRY(cria_pieces_load(tokenizer, gguf, by_merges, err));
    cria_roles_assign(tokenizer, gguf);

    /* Gemma 4 is ruined without BOS, although many of its files say not to add one. */
    const bool add_bos =
        gemma4 || cria_gguf_int(gguf, "tokenizer.ggml.add_bos_token", tokenizer->add_bos);
    tokenizer->add_bos = tokenizer->bos >= 0 && add_bos;
    tokenizer->add_eos =
        tokenizer->eos >= 0 && cria_gguf_int(gguf, "tokenizer.ggml.add_eos_token", false);
    tokenizer->nfc = cria_gguf_int(gguf, "tokenizer.ggml.normalizer.nfc", tokenizer->nfc);

    for (int32_t id = 0; id < tokenizer->size; id++)
        if ((tokenizer->tokens[id].flags & CRIA_TOKEN_SPECIAL) &&
            !cria_trie_add(&tokenizer->specials, cria_tokenizer_piece(tokenizer, id), id))
            return cria_fail_memory(err);
    return read_suppressed(tokenizer, gguf, err);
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
    cria_free(tokenizer->suppressed);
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

int32_t cria_tokenizer_bos(const cria_tokenizer *tokenizer)
{
    return tokenizer->bos;
}

int32_t cria_tokenizer_eos(const cria_tokenizer *tokenizer)
{
    return tokenizer->eos;
}

int32_t cria_tokenizer_fim(const cria_tokenizer *tokenizer, cria_fim role)
{
    return tokenizer->fim[role];
}

const int32_t *cria_tokenizer_suppressed(const cria_tokenizer *tokenizer, size_t *count)
{
    *count = tokenizer->n_suppressed;
    return tokenizer->suppressed;
}

bool cria_tokenizer_adds_bos(const cria_tokenizer *tokenizer)
{
    return tokenizer->add_bos;
}
