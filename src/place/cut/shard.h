/* One rank's shard of a plan: a share of each matrix's rows, and of the heads of attention and
 * delta nets. Where an op needs a whole row, the ranks gather their columns. No sum is ever split,
 * so no bit changes. */
#pragma once

#include "backend/team.h"

typedef struct cria_shard {
    cria_plan plan; /* Borrows from the whole plan. Only rank 0's has `hidden` and draft heads. */
    int n_gathers;
    /* If it has bounds, the shard's logits are only its own columns. Otherwise rank 0 has all. */
    cria_split_value logits;
} cria_shard;

/* `shares` has a positive weight for each rank. A shard with no `team` can only be measured. Free
 * `out->plan`, whatever the outcome. */
cria_status cria_shard_make(cria_shard *out, const cria_plan *plan, const double *shares, int ranks,
                            int rank, cria_team *team, cria_error *err);
