/* A context: a model placed on devices, ready to run. */
#pragma once

#include "cache/sequence.h"
#include "model/model.h"
#include "place/local/options.h"

typedef struct cria_context {
    const cria_model *model;
    cria_backend_options options; /* With the defaults filled in. */
    cria_backend *backend;
    cria_cache *cache;
} cria_context;

/* Zero options take defaults: 512 tokens a batch, the trained context, f16 rows. `memory` bounds
 * weights, scratch and state together; 0 is what the machine has free. */
cria_status cria_context_open(cria_context *out, const cria_model *model,
                              const cria_place_options *options, uint64_t memory, cria_error *err);
void cria_context_close(cria_context *context); /* Accepts a zeroed one. */
