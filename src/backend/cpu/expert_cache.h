/* Experts that do not fit in memory, read from disk by threads of their own while others compute.
 *
 * Each stack of experts keeps those most used of late in its resident set. The rest pass through a
 * small ring. An op lists the matrices that it needs, then takes them in that order. */
#pragma once

#include "backend/cpu/weights.h"

typedef struct cria_expert_cache cria_expert_cache;

/* What streaming these stacks takes even if it keeps no expert. */
size_t cria_expert_cache_least(cria_weights *const *stacks, int count);

/* Takes at most `budget` bytes, which is no less than that, and sets each stack's `resident`. */
cria_status cria_expert_cache_open(cria_expert_cache **out, const cria_kernels *k,
                                   cria_weights *const *stacks, int count, size_t budget,
                                   cria_error *err);
void cria_expert_cache_close(cria_expert_cache *cache); /* Also after a failure. Accepts NULL. */

/* Adds a matrix that `tokens` tokens need to the list. It may be there once, with those of at most
 * CRIA_OP_OUTPUTS stacks. */
void cria_expert_cache_ask(cria_expert_cache *cache, const cria_weights *stack, int index,
                           int tokens);

/* Begins to read the list, which is complete for a batch of `tokens`. */
void cria_expert_cache_start(cria_expert_cache *cache, int tokens);

/* Says that the list's first `done` matrices are no longer needed, and waits for its first `least`,
 * which is at most two more. Returns how many from its start have arrived. */
int cria_expert_cache_await(cria_expert_cache *cache, int done, int least);

/* Empties the list, all of which has arrived. A failure means that some matrices held garbage. */
cria_status cria_expert_cache_finish(cria_expert_cache *cache, cria_error *err);

/* Holds all the matrices, and is as large as the budget. */
void *cria_expert_cache_memory(const cria_expert_cache *cache);

/* Whether a matrix is in the resident set. It stays there until a list of its stack leaves it out.
 */
bool cria_is_resident(const struct cria_resident_set *set, int index);

/* The packed tiles of a matrix that has arrived. */
const uint8_t *cria_resident_tiles(const struct cria_resident_set *set, int index);
