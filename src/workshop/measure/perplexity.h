/* How well a model predicts a corpus, and how far its predictions lie from a base model's. */
#pragma once

#include "workshop/measure/baseline.h"
#include "workshop/measure/tally.h"
#include "workshop/measure/walk.h"

/* Over the scored predictions. A loss is minus the log-probability of the true token. */
typedef struct cria_quality {
    cria_tally loss;
    /* Only with a base. A shift is the true token's probability less the base's. */
    cria_tally base_loss, extra_loss, divergence, shift, squared_shift, same_top;
    float *divergences, *shifts; /* Each prediction's; in ascending order once all are done. */
} cria_quality;

typedef struct cria_evaluation {
    const cria_context *context;
    const cria_corpus *corpus;
    const cria_observer *observer; /* Optional. */
    cria_wanted_logits wanted;

    /* At most one of these three. */
    cria_writer *save;             /* Takes the model's predictions, and is committed. */
    const cria_baseline *baseline; /* Saved predictions to compare with. */
    const cria_context *base;      /* A model to compare with, which takes batches as large. */

    void (*progress)(void *user, int chunks_done, const cria_quality *so_far);
    void *user;
} cria_evaluation;

/* Free `out` even after a failure. */
cria_status cria_evaluate(cria_quality *out, const cria_evaluation *evaluation, cria_error *err);
void cria_quality_free(cria_quality *quality);
