/* A context: a model placed on devices, ready to run. */
#pragma once

#include "cache/sequence.h"
#include "model/model.h"
#include "place/decide/decision.h"

typedef struct cria_context {
    const cria_model *model;
    cria_backend_options options; /* With the defaults filled in. */
    cria_backend *backend;
    cria_cache *cache;
    cria_decision *decision; /* NULL if MPI's ranks each make their own. */
    uint64_t host_left;      /* Of the machine's memory, by the weights and scratch. */

    cria_place_options asked;
    uint64_t memory;
    struct cria_pool *pool;
    bool warned;
} cria_context;

/* Zero options take defaults: a batch that suits the placement, the trained context, f16 rows.
 * `memory` bounds what weights, scratch and state take of the machine's; 0 is what it has free. */
cria_status cria_context_open(cria_context *out, const cria_model *model,
                              const cria_place_options *options, uint64_t memory, cria_error *err);
void cria_context_close(cria_context *context); /* Accepts a zeroed one. */

/* The same in two steps, of which the first loads nothing. Close it whatever their outcome. */
cria_status cria_context_decide(cria_context *out, const cria_model *model,
                                const cria_place_options *options, uint64_t memory,
                                cria_error *err);
cria_status cria_context_load(cria_context *context, cria_error *err);

/* Fails unless there is room for the context that was asked for, or else for some. Under MPI, that
 * is known only once it is loaded. */
cria_status cria_context_check_room(const cria_context *context, cria_error *err);

/* What running has found that the user should hear, once; or NULL. */
const char *cria_context_warning(cria_context *context);
