/* One model's way through a corpus, a batch at a time. On a pipeline, later batches are already
 * under way. */
#pragma once

#include "workshop/measure/corpus.h"

typedef enum cria_wanted_logits {
    CRIA_LOGITS_SCORED,
    CRIA_LOGITS_NONE,
    CRIA_LOGITS_ALL,
} cria_wanted_logits;

/* Fill in the first group of fields. */
typedef struct cria_walk {
    const cria_context *context;
    const cria_corpus *corpus;
    const cria_observer *observer; /* Optional. */
    cria_wanted_logits wanted;
    bool verbatim; /* Otherwise a model that wants BOS gets it in place of a chunk's first token. */

    /* After a step: the batch's scored predictions, and the tokens that really came next; */
    const float *logits;
    const int32_t *truth;
    int rows;
    const float *all_logits; /* and all that were wanted. */
    int all_rows;
    int chunks_done;

    struct cria_walk_lane {
        cria_feed feed;
        float *logits;
    } * lanes;
    int n_lanes;
    int64_t started, finished; /* Batches. */
    int chunks_fed;
    cria_sequence *sequence; /* Of a chunk that is partly fed. */
    int32_t *batch;
} cria_walk;

cria_status cria_walk_step(cria_walk *walk, cria_error *err);
void cria_walk_end(cria_walk *walk);
