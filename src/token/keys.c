/* Each key under tokenizer.ggml is used, or known to be harmless, or refuses the file. */
#include "token/internal.h"

#include <fnmatch.h>
#include <string.h>

#define PREFIX "tokenizer.ggml."

typedef enum expected { ANY, NUMBER, NUMBERS, TEXT, OFF } expected;

/* The first match counts. */
static const struct {
    const char *pattern;
    expected expected;
} known[] = {
    /* pieces.c checks these four. */
    {"tokens", ANY},
    {"merges", ANY},
    {"scores", ANY},
    {"token_type", ANY},
    {"model", TEXT},
    {"pre", TEXT},
    {"metaspace.prepend_scheme", TEXT},
    {"*_token_id", NUMBER},
    {"add_bos_token", NUMBER},
    {"add_eos_token", NUMBER},
    {"add_space_prefix", NUMBER},
    {"ignore_merges", NUMBER},
    {"use_merges", NUMBER},
    {"normalizer.nfc", NUMBER},
    {"[be]os_token_ids", NUMBERS},
    {"[lr]strip_token_ids", NUMBERS},
    {"suppress_tokens", NUMBERS},
    /* For pairs of texts, and for tidying a decoded one. */
    {"add_sep_token", ANY},
    {"token_type_count", ANY},
    {"clean_spaces", ANY},
    /* Harmless only when false or empty. */
    {"add_*_token", OFF},
    {"normalizer.*", OFF},
    {"remove_extra_whitespaces", OFF},
    {"precompiled_charsmap", OFF},
};

/* What the key should hold instead, or NULL. */
static const char *mismatch(const cria_gguf_key *key, expected wanted)
{
    const bool text = key->kind == CRIA_GGUF_STRING;
    const bool whole = !text && key->kind != CRIA_GGUF_F32 && key->kind != CRIA_GGUF_F64;
    if (wanted == NUMBER && (!whole || key->is_array)) return "a whole number or a flag";
    if (wanted == NUMBERS && !whole && key->count) return "whole numbers";
    return wanted == TEXT && (!text || key->is_array) ? "text" : NULL;
}

cria_status cria_tokenizer_refuse(const char *key, cria_error *err)
{
    return cria_fail(
        err, CRIA_BAD_MODEL,
        "the key %.100s asks for something that cria's tokenizer lacks, and ignoring it "
        "could give wrong answers; update cria, or use another model",
        key);
}

static cria_status check(const cria_gguf_key *key, cria_error *err)
{
    size_t i = 0;
    while (i < CRIA_COUNT(known) && fnmatch(known[i].pattern, key->name + strlen(PREFIX), 0) != 0)
        i++;
    if (i == CRIA_COUNT(known) || (known[i].expected == OFF && !cria_gguf_all_are(key, 0)))
        return cria_tokenizer_refuse(key->name, err);
    const char *wanted = mismatch(key, known[i].expected);
    if (!wanted) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_MODEL,
                     "the key %.100s should hold %s; download or convert the model again",
                     key->name, wanted);
}

cria_status cria_tokenizer_check_keys(const cria_gguf *gguf, cria_error *err)
{
    for (size_t i = 0; i < gguf->n_keys; i++)
        if (strncmp(gguf->keys[i].name, PREFIX, strlen(PREFIX)) == 0)
            CRIA_TRY(check(&gguf->keys[i], err));
    return CRIA_OK;
}
