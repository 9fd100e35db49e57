/* A loaded model, and a context: that model placed on a device, ready to run. */
#pragma once

#include "cache/sequence.h"
#include "token/tokenizer.h"

struct cria_model {
    cria_gguf *gguf;
    cria_tokenizer *tokenizer;
    cria_plan plan;
    const cria_gguf *heads; /* Where the plan's draft heads come from, if it has any. Borrowed. */
    const char *architecture;
    const char *pooling; /* "mean" or "last" if the file says how to embed a text; or NULL. */
    int vocabulary;      /* The width of the logits. */
};

typedef struct cria_context {
    const cria_model *model;
    cria_backend_options options; /* With the defaults filled in. */
    cria_backend *backend;
    cria_cache *cache;
} cria_context;

/* Zero options take defaults: 512 tokens a batch, the trained context, f16 rows. `memory` bounds
 * weights, scratch and state together; 0 is what the machine has free. */
cria_status cria_context_open(cria_context *out, const cria_model *model,
                              const cria_backend_options *options, uint64_t memory,
                              cria_error *err);
void cria_context_close(cria_context *context); /* Accepts a zeroed one. */
