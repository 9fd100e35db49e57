/* How a model is shared among the members of a group. */
#pragma once

#include "backend/backend.h"

typedef enum cria_split_mode { CRIA_SPLIT_LAYERS, CRIA_SPLIT_TENSORS } cria_split_mode;

/* Opens a member's back end, on the member's thread, so several run at once. `share` is its part of
 * a partition, or its shard. A failure leaves *out NULL. */
typedef cria_status cria_share_opener(void *context, int member, cria_backend **out,
                                      const cria_plan *share, cria_error *err);

typedef struct cria_split {
    cria_split_mode mode;
    int members;
    /* Layers: each op's member. It never falls, and skips none. Across processes there is one stage
     * more, the tail, which is the leader's: so neither logits nor drafts cross the network. */
    const int *stage_of;
    const double *shares; /* Tensors: a positive weight for each member. */
    cria_share_opener *open;
    void *context;
} cria_split;

/* How many batches may be on their way through the layers of one process, each with its own slot of
 * every port: one running on each member, one ready behind the first, and one being recorded. */
static inline int cria_thread_group_slots(int members)
{
    return members + 2;
}
