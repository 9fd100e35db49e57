/* Pre-tokenizers: the patterns that cut a text into words before byte-level BPE merges them. */
#pragma once

#include "base/buffer.h"

enum { CRIA_MAX_SPLIT_PASSES = 6 };

/* Kimi's two classes of letters. PCRE2 cannot intersect classes, so they list what they lack. */
#define CRIA_HAN_OR_NO_LETTER "\\p{N}\\p{P}\\p{S}\\p{Z}\\p{C}\\p{sc:Han}"
#define CRIA_UPPER_WITHOUT_HAN "[^\\p{Ll}" CRIA_HAN_OR_NO_LETTER "]"
#define CRIA_LOWER_WITHOUT_HAN "[^\\p{Lu}\\p{Lt}" CRIA_HAN_OR_NO_LETTER "]"

typedef struct cria_pretokenizer {
    /* Values of tokenizer.ggml.pre, separated by spaces. The converter writes the first. */
    const char *names;
    /* As the maker's tokenizer.json has them. Each pass cuts every word of the one before it at
     * both ends of every match. */
    const char *patterns[CRIA_MAX_SPLIT_PASSES];
    /* Defaults for what a file does not say. */
    bool nfc;
    bool whole_words; /* A word that is a token skips merging. */
    bool add_bos;
} cria_pretokenizer;

extern const cria_pretokenizer cria_pretokenizers[]; /* Ends in a row without names. */

const cria_pretokenizer *cria_pretokenizer_find(const char *name); /* Or NULL. */

typedef struct cria_splitter cria_splitter; /* Immutable; threads may share it. */

/* Close *out even after a failure. */
cria_status cria_splitter_open(cria_splitter **out, const cria_pretokenizer *row, cria_error *err);
void cria_splitter_close(cria_splitter *splitter); /* Accepts NULL. */

typedef cria_status cria_word_sink(void *context, cria_text word);

/* Hands `sink` words that together are exactly `text`, which must be valid UTF-8. */
cria_status cria_splitter_run(const cria_splitter *splitter, cria_text text, cria_word_sink *sink,
                              void *context, cria_error *err);
