/* An engine owns all that its parts borrow.
 *
 * A caller's thread builds a request and queues it (request/). From then until DONE, the engine's
 * thread owns it: it admits it, feeds it in batches and turns logits into events (schedule/, with
 * draft/). The two meet only under the queue's lock, which is never held while computing. */
#pragma once

#include "engine/options.h"
#include "engine/schedule/schedule.h"

struct cria_engine {
    cria_config config;
    cria_queue queue;
    cria_scheduler scheduler;

    /* Constant once open. */
    json_t *options; /* If they came as JSON: the contexts' options point into it. */
    char *properties;
    uint64_t memory;
    uint64_t requests_share; /* What the cache leaves for the text and events of requests. */
    cria_thread thread;
    bool has_thread;

    /* For the drafter: heads, or a draft model, or neither. */
    cria_model with_heads; /* The engine's model, borrowed, but for a plan with the heads. */
    cria_gguf *heads_file; /* If they have one of their own. */
    cria_model *draft_model;
    cria_context draft_context;
};

/* draft_models.c. The first chooses the kinds of draft, and opens their files. The second gives the
 * drafter what it borrows, decides where a draft model goes, and takes its share out of *memory.
 * The last comes after the engine's own context has closed. */
cria_status cria_draft_models_open(cria_engine *engine, const cria_engine_options *options,
                                   cria_error *err);
cria_status cria_draft_models_place(cria_engine *engine, const cria_place_options *how,
                                    uint64_t *memory, cria_error *err);
cria_status cria_draft_models_load(cria_engine *engine, cria_error *err);
void cria_draft_models_close(cria_engine *engine);

/* report.c. NULL if memory ran out. */
char *cria_engine_describe(const cria_engine *engine);
