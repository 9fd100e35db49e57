/* One rank's shard of a plan: a share of each matrix's rows and of each attention's heads. Where an
 * op needs a whole row, the ranks gather their columns. No sum is ever split, so no bit changes. */
#pragma once

#include "plan/plan.h"

/* A value whose row is `runs` equal runs, of each of which rank r has columns bounds[r] up to
 * bounds[r + 1]. */
typedef struct cria_split_value {
    int runs;
    const int *bounds;
    cria_need need;
    const float *own; /* Where the shard sends its columns, */
    float *whole;     /* and where it receives all of them. */
} cria_split_value;

/* Before op `op` of the shard, every rank needs the others' columns of these values. */
typedef struct cria_gather {
    int op, n_values;
    cria_split_value *values;
} cria_gather;

typedef struct cria_shard {
    cria_plan plan; /* Borrows from the whole plan. Only rank 0's has `hidden` and draft heads. */
    cria_gather *gathers;
    int n_gathers;
    size_t widest; /* The most floats that a token has in one gather. */
    /* If it has bounds, the shard's logits are only its own columns. Otherwise rank 0 has all. */
    cria_split_value logits;
} cria_shard;

/* `shares` has a positive weight for each rank. Free `out->plan`, whatever the outcome. */
cria_status cria_shard_make(cria_shard *out, const cria_plan *plan, const double *shares, int ranks,
                            int rank, int max_tokens, cria_error *err);
