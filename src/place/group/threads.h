/* A group whose members are threads of this process, each with a back end of its own. */
#pragma once

#include "backend/backend.h"

typedef enum cria_split_mode { CRIA_SPLIT_LAYERS, CRIA_SPLIT_TENSORS } cria_split_mode;

/* Opens a member's back end, on the member's thread, so several run at once. `share` is its part of
 * a partition, or its shard. A failure leaves *out NULL. */
typedef cria_status cria_share_opener(void *context, int member, cria_backend **out,
                                      const cria_plan *share, cria_error *err);

typedef struct cria_thread_group {
    cria_split_mode mode;
    int members;
    const int *stage_of;  /* Layers: each op's member. It never falls, and skips none. */
    const double *shares; /* Tensors: a positive weight for each member. */
    cria_share_opener *open;
    void *context;
} cria_thread_group;

/* How many slots the ports between layers have: one for each batch that may be on its way. */
static inline int cria_thread_group_slots(int members)
{
    return members + 2;
}

/* Sizes are the sums of the members', and `state_limit` keeps each within its own. Each gets
 * batches of up to options->max_tokens. `how` is needed only during the call, and `plan` until the
 * end. */
cria_status cria_thread_group_open(cria_backend **out, const cria_plan *plan,
                                   const cria_thread_group *how,
                                   const cria_backend_options *options, cria_error *err);
