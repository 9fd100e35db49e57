/* Whether stored state is of this model, and computed in this way: docs/contributors/formats.md. */
#pragma once

#include "cache/block_files.h"
#include "cache/sequence.h"

/* How state is computed. */
typedef struct cria_computation {
    int arithmetic;
    const char *device;
    uint64_t layout;
} cria_computation;

cria_computation cria_cache_computation(const cria_cache *cache);

/* A hash of everything but the history that the bits of state depend on. */
cria_status cria_identity(cria_key *out, cria_computation how, const cria_gguf *weights,
                          cria_error *err);

/* A hash that a copy of the weights has too. It may miss a small change in them, so it can justify
 * computing a prompt again, but never trusting its state. */
cria_status cria_fingerprint(cria_key *out, const cria_gguf *weights, cria_error *err);
