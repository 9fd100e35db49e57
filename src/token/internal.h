/* What the files of this folder share.
 *
 * Everything works on pieces, the plain bytes that tokens stand for. The files' spellings (GPT-2's
 * printable alphabet, ▁ for a space, <0xNN>) are undone once, at load. */
#pragma once

#include "base/memory.h"
#include "base/utf8.h"
#include "token/split.h"
#include "token/tokenizer.h"
#include "token/trie.h"

#define CRIA_METASPACE "\xe2\x96\x81" /* ▁ */

/* Each token has one of the first seven bits. */
enum {
    CRIA_TOKEN_PLAIN = 1 << 0,   /* Made by merging. */
    CRIA_TOKEN_ADDED = 1 << 1,   /* Mere text, but matched whole before any merging. */
    CRIA_TOKEN_MARKER = 1 << 2,  /* Structure, such as <think>: matched outside literal ranges. */
    CRIA_TOKEN_CONTROL = 1 << 3, /* A marker that is matched only with `parse_special`. */
    CRIA_TOKEN_BYTE = 1 << 4,    /* Spells a character that has no token. */
    CRIA_TOKEN_STRAY = 1 << 5,   /* Text that a model may write, but encoding never gives. */
    CRIA_TOKEN_UNUSED = 1 << 6,
    CRIA_TOKEN_STOP = 1 << 7,
    CRIA_TOKEN_LSTRIP = 1 << 8, /* A special token that swallows the white space before it, */
    CRIA_TOKEN_RSTRIP = 1 << 9, /* or after it. */

    CRIA_TOKEN_TEXT = CRIA_TOKEN_PLAIN | CRIA_TOKEN_ADDED,
    CRIA_TOKEN_SPECIAL = CRIA_TOKEN_ADDED | CRIA_TOKEN_MARKER | CRIA_TOKEN_CONTROL,
};

/* Which runs of text between special tokens get a space in front. */
typedef enum cria_space_prefix {
    CRIA_SPACE_NEVER,
    CRIA_SPACE_ALWAYS,
    CRIA_SPACE_IF_MISSING,
    CRIA_SPACE_FIRST_IF_MISSING,
} cria_space_prefix;

typedef struct cria_token {
    uint32_t offset, size; /* Of its piece in `pieces`. */
    /* With merges, the first of the list of those that make it, or CRIA_NO_MERGE. Without them, its
     * score as a rank: the lowest is made first. */
    uint32_t rank;
    uint32_t flags;
} cria_token;

#define CRIA_NO_MERGE UINT32_MAX

/* Indexed by rank. The token that a merge makes and the size of its left half identify it. */
typedef struct cria_merge {
    uint32_t left_size, next;
} cria_merge;

typedef struct cria_slot {
    uint32_t hash, id_plus_one;
} cria_slot;

struct cria_tokenizer {
    int32_t size;
    cria_token *tokens;
    char *pieces;
    cria_slot *slots; /* Pieces to ids, by linear probing. */
    size_t slot_mask;
    cria_merge *merges; /* NULL when scores decide. */
    cria_trie specials;
    int32_t byte_ids[256]; /* -1 where a byte has no token. */
    bool lacks_bytes;

    /* A byte-level vocabulary has a splitter, and merges bytes. The others merge characters, and
     * cut the text between any two bytes that no piece holds side by side. */
    cria_splitter *splitter;
    uint8_t neighbours[256][256 / 8];

    bool nfc, whole_words;
    cria_space_prefix space_prefix;
    cria_token_roles roles;
};

/* keys.c: after the check, each key that is present has the type that its readers expect. */
cria_status cria_tokenizer_check_keys(const cria_gguf *gguf, cria_error *err);
cria_status cria_tokenizer_refuse(const char *key, cria_error *err);

/* pieces.c: fills `tokens`, `pieces`, `slots`, `byte_ids`, `neighbours` and, if `by_merges`,
 * `merges`. */
cria_status cria_pieces_load(cria_tokenizer *tokenizer, const cria_gguf *gguf, bool by_merges,
                             cria_error *err);

/* The token with this piece and one of these flags, or -1. A plain token is preferred. */
int32_t cria_pieces_find(const cria_tokenizer *tokenizer, cria_text piece, unsigned flags);

/* roles.c: finds the ids in `roles` and the stop tokens, and tells markers from added text. */
cria_status cria_roles_assign(cria_tokenizer *tokenizer, const cria_gguf *gguf, cria_error *err);

/* The size of the UTF-8 character that starts `text`, or 0 if it is malformed. */
static inline size_t cria_character_size(const char *text, size_t size)
{
    uint32_t point;
    return (uint8_t)*text < 0x80 ? 1 : cria_utf8_decode(text, size, &point);
}

/* normalize.c: appends `text` as the merger should see it. `marks` are ascending offsets into
 * `text`, and become offsets into `out`. */
void cria_normalize(const cria_tokenizer *tokenizer, cria_text text, size_t *marks, size_t n_marks,
                    cria_buffer *out);

/* The size of the white space at the start of `text`, and at its end. */
size_t cria_space_leading(cria_text text);
size_t cria_space_trailing(cria_text text);

/* merge.c. A word is a chain of symbols, each stored at the index of its first byte. */
typedef struct cria_symbol {
    uint32_t size, previous;
    int32_t id; /* -1 for a character that has no token. */
} cria_symbol;

/* Scratch space. Starts as {0}. */
typedef struct cria_merger {
    cria_symbol *symbols;
    struct cria_pair *heap;
    size_t symbols_capacity, heap_capacity, n_pairs;
} cria_merger;

/* Leaves the tokens of a word that is not empty in `symbols`. False when memory runs out. */
bool cria_merger_run(cria_merger *merger, const cria_tokenizer *tokenizer, cria_text word);
void cria_merger_free(cria_merger *merger);
