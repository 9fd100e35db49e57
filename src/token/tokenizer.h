/* Text to token ids and back. A tokenizer is immutable; threads may share it. */
#pragma once

#include "format/gguf.h"

typedef struct cria_tokenizer cria_tokenizer;

/* The values in tokenizer.ggml.token_type. */
enum {
    CRIA_TOKEN_TYPE_NORMAL = 1,
    CRIA_TOKEN_TYPE_UNKNOWN,
    CRIA_TOKEN_TYPE_CONTROL,
    CRIA_TOKEN_TYPE_USER_DEFINED,
    CRIA_TOKEN_TYPE_UNUSED,
    CRIA_TOKEN_TYPE_BYTE,
};

/* A growing list of ids. Starts as {0}; release `ids` with cria_free. */
typedef struct cria_tokens {
    int32_t *ids;
    size_t count, capacity;
} cria_tokens;

static inline bool cria_tokens_push(cria_tokens *tokens, int32_t id)
{
    if (!cria_grow(&tokens->ids, &tokens->capacity, tokens->count + 1, sizeof id)) return false;
    tokens->ids[tokens->count++] = id;
    return true;
}

typedef struct cria_range {
    size_t begin, end;
} cria_range;

typedef struct cria_encoding {
    bool add_special;   /* Add BOS and EOS where the model asks for them, but never a second BOS. */
    bool parse_special; /* Turn the text of control tokens into those tokens. */
    bool goes_on;       /* A reply will follow, so no EOS is added. */
    bool has_begun;     /* Other text comes before it, so no BOS is added. */
    /* Sorted, disjoint byte ranges that came from messages. No marker token, control or
     * user-defined, is recognised where its text overlaps one. Added tokens that are mere text,
     * such as runs of white space, still are. */
    const cria_range *literal;
    size_t n_literal;
    /* Ascending byte offsets. Each is replaced by the number of ids, counted from the start of the
     * output list, that lie wholly before it. */
    size_t *marks;
    size_t n_marks;
    /* If not 0, more ids than this are of no use. A text that has far more may then be left
     * unfinished: the ids are not its own, but are more than this, and no more than it has. */
    size_t useful;
} cria_encoding;

/* `gguf` must outlive the tokenizer. */
cria_status cria_tokenizer_open(cria_tokenizer **out, const cria_gguf *gguf, cria_error *err);
void cria_tokenizer_close(cria_tokenizer *tokenizer); /* Accepts NULL. */

/* Appends the ids of `text`, which may be any bytes. */
cria_status cria_tokenizer_encode(const cria_tokenizer *tokenizer, cria_text text,
                                  const cria_encoding *how, cria_tokens *out, cria_error *err);

/* The bytes that a token stands for, perhaps part of a character; a control token's are its name.
 * A NUL follows them. An id outside the vocabulary stands for nothing. */
cria_text cria_tokenizer_piece(const cria_tokenizer *tokenizer, int32_t id);

int32_t cria_tokenizer_size(const cria_tokenizer *tokenizer);
int32_t cria_tokenizer_find(const cria_tokenizer *tokenizer, cria_text piece); /* Or -1. */
bool cria_tokenizer_is_control(const cria_tokenizer *tokenizer, int32_t id);
bool cria_tokenizer_is_stop(const cria_tokenizer *tokenizer, int32_t id); /* Ends a reply. */

/* The tokens that frame a fill-in-the-middle prompt. */
typedef enum cria_fim {
    CRIA_FIM_PREFIX,
    CRIA_FIM_SUFFIX,
    CRIA_FIM_MIDDLE,
    CRIA_FIM_PAD,
    CRIA_FIM_REPOSITORY,
    CRIA_FIM_FILE,
    CRIA_FIM_COUNT,
} cria_fim;

/* The tokens that have a job. Each id is -1 where there is none. */
typedef struct cria_token_roles {
    int32_t bos, eos, unknown, fim[CRIA_FIM_COUNT];
    bool add_bos, add_eos;  /* Whether encoding with `add_special` does. */
    cria_tokens suppressed; /* Those that the model's maker says must never be generated. */
} cria_token_roles;

const cria_token_roles *cria_tokenizer_roles(const cria_tokenizer *tokenizer);

/* markers.c. Markers are the tokens, control or user-defined, that stand for structure rather than
 * text. A NULL tokenizer has none. */
bool cria_is_marker(const cria_tokenizer *tokenizer, int32_t id);

/* The longest marker whose name begins `text`, or -1. */
int32_t cria_marker_at(const cria_tokenizer *tokenizer, cria_text text);

/* Splits *text after the first marker that it names, which is returned. *before is what precedes
 * that name. If there is none, all is before, and the result is -1. */
int32_t cria_marker_next(const cria_tokenizer *tokenizer, cria_text *text, cria_text *before);

bool cria_names_marker(const cria_tokenizer *tokenizer, cria_text text);
