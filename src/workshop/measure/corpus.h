/* A text as llama.cpp's tools measure it: tokenized once, then cut into chunks that are each
 * computed from an empty context. Only a chunk's second half is scored, so that every prediction
 * has something to go on. */
#pragma once

#include "place/context.h"

enum { CRIA_SMALLEST_CHUNK = 4 };

typedef struct cria_corpus {
    int32_t *tokens; /* [n_chunks][chunk_size]. Release with cria_free. */
    int chunk_size, n_chunks;
} cria_corpus;

typedef struct cria_chunking {
    int chunk_size;
    int skipped, most; /* Chunks left out at the start, and the most to keep after those. */
    bool parse_special;
} cria_chunking;

/* The file's last line end, and tokens that do not fill a chunk, are dropped. */
cria_status cria_corpus_read(cria_corpus *out, const cria_model *model, const char *path,
                             const cria_chunking *how, cria_error *err);

/* Predictions scored in a chunk: from its middle to the token before its last. */
static inline int cria_scored_per_chunk(int chunk_size)
{
    return chunk_size - chunk_size / 2 - 1;
}
