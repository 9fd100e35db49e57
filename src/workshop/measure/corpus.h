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

typedef enum cria_wanted_logits {
    CRIA_LOGITS_SCORED,
    CRIA_LOGITS_NONE,
    CRIA_LOGITS_ALL, /* For an observer of the output head. */
} cria_wanted_logits;

/* One model's way through a corpus, a batch at a time. Fill in the first four fields. */
typedef struct cria_walk {
    const cria_context *context;
    const cria_corpus *corpus;
    const cria_observer *observer; /* Optional. */
    cria_wanted_logits wanted;

    /* After a step: the batch's scored predictions, and the tokens that really came next. */
    const float *logits;
    const int32_t *truth;
    int rows;
    int chunks_done;

    cria_sequence *sequence;
    int32_t *batch;
    float *all_logits;
} cria_walk;

cria_status cria_walk_step(cria_walk *walk, cria_error *err);
void cria_walk_end(cria_walk *walk);
