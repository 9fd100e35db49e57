/* Streams a model's tensors into a GGUF file, each in its target type. Memory grows with the
 * threads, not with the model, and the bytes do not depend on the threads. */
#pragma once

#include "base/pool.h"
#include "workshop/quantize/source.h"

/* What the stages of quantizing work with. */
typedef struct cria_workers {
    cria_pool *pool;
    int threads;
    unsigned cpu; /* CRIA_CPU_ features. */
    /* Optional. Told how many bytes of input a stage has been through; returning false cancels. */
    bool (*progress)(void *user, const char *stage, uint64_t done, uint64_t total);
    void *user;
} cria_workers;

static inline cria_status cria_workers_report(const cria_workers *workers, const char *stage,
                                              uint64_t done, uint64_t total, cria_error *err)
{
    if (!workers->progress || workers->progress(workers->user, stage, done, total)) return CRIA_OK;
    return cria_fail(err, CRIA_CANCELLED, "interrupted; nothing was written");
}

/* The tensors must have been declared to `writer`, in their order. */
cria_status cria_recode(cria_model_source *source, cria_gguf_writer *writer,
                        const cria_workers *workers, cria_error *err);
