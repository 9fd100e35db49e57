/* The back ends that each run a shard of the same batch, as one of them sees the others. Each is
 * given the same batches, which are never cancelled, and waits for one before it starts the next.
 */
#pragma once

#include <stdatomic.h>

#include "plan/plan.h"

typedef struct cria_team cria_team;

/* Offered, as it opens, by a back end that has all of its shard's gathers, and can make them in its
 * stream if the others are of the same driver. */
typedef struct cria_carrier {
    const char *driver;
    cria_status (*connect)(void *context, cria_error *err);
    void (*leave)(void *context);
    void *context;
} cria_carrier;

/* Starts as zeros, with the fields down to `failed`. It outlives the back ends. */
struct cria_team {
    int rank, ranks;
    bool one_process; /* Then addresses, and devices' marks, mean the same to all. */
    /* `bytes` has a piece for each rank r, from offsets[r] to offsets[r + 1]. Sends ours to all the
     * others, and receives theirs. It returns only once all have called it, or else with false,
     * once any has failed. */
    bool (*gather)(cria_team *team, char *bytes, const size_t *offsets);
    const atomic_bool *failed; /* Set once any has. NULL if a failure ends every process. */

    int n_gathers;    /* In a shard. */
    uint64_t routing; /* Names its routers' arithmetic, if that is not the CPU's. */
    cria_carrier carrier;
    cria_error notice; /* Of the ways that failed as it connected. All members get the same. */
};

/* For all members at once, when all have opened. Without it, gathers go through the host. */
cria_status cria_team_connect(cria_team *team, cria_error *err);
/* Members reach into each other's memory, so none may close until all have left. */
void cria_team_leave(cria_team *team);

/* The team's `gather`, for `size` bytes from each. */
bool cria_team_tell(cria_team *team, void *all, size_t size);
bool cria_team_agree(cria_team *team, bool own); /* Whether all say so. */
cria_status cria_team_failure(cria_error *err);  /* What the others say when one has failed. */

/* A gather of `rows` tokens through the host. `room` has space for the whole of its values. */
typedef struct cria_exchange {
    const cria_op *op;
    size_t rows;
    float *room;
} cria_exchange;

size_t cria_gather_width(const cria_op *op); /* Of its outputs together. */
/* Where a rank's rows of in[value] lie, one after another. */
float *cria_exchange_piece(const cria_exchange *e, int rank, int value);
bool cria_exchange_run(const cria_exchange *e);
void cria_exchange_assemble(const cria_exchange *e, int value, size_t row, float *to);
