/* One model across the ranks of an MPI job. Rank 0 leads: one context at a time is spread over all
 * the ranks, behind one back end. The others follow its orders. MPI belongs to the process, and so
 * does all of this. */
#pragma once

#include "base/limits.h"
#include "model/model.h"
#include "place/decide/options.h"
#include "place/group/split.h"

/* What the leader was asked for. */
typedef struct cria_ranks_split {
    cria_split_mode mode;
    double shares[CRIA_MAX_RANKS]; /* Positive; or zeros, for layers by time and tensors alike. */
} cria_ranks_split;

typedef struct cria_ranks_options {
    int neighbours; /* Ranks on this host, this one included. They share its free memory. */
    void (*say)(const char *line); /* Gets the placement, and why a job is about to be ended. */
} cria_ranks_options;

/* Sets *rank. After a failure the process must exit, which ends the job. */
cria_status cria_ranks_join(const cria_ranks_options *options, int *rank, cria_error *err);
int cria_ranks_count(void); /* 1 outside a job. */

/* For the leader. `memory` is its own budget, or 0 for its share of what is free. */
void cria_ranks_configure(const cria_ranks_split *split, uint64_t memory);
void cria_ranks_leave(void); /* Ends the job, unless a context is still open. */

/* Whether the next context is to be spread. */
bool cria_ranks_are_free(void);

/* As cria_devices_fit. `memory` bounds the leader alone. */
cria_status cria_ranks_fit(cria_backend **out, const cria_model *model,
                           const cria_place_options *options, uint64_t memory, uint64_t *room,
                           cria_error *err);

/* How a follower uses its own machine. These start as the leader's path, threads and instruction
 * set. The batch, the context and the cache types are the leader's whatever is put here. */
typedef struct cria_follower {
    cria_buffer path;
    const char *heads; /* Our path to a file of draft heads, if not the leader's. */
    cria_place_options options;
    uint64_t memory; /* 0: its share of what is free. */
} cria_follower;

typedef cria_status cria_follower_setup(void *context, cria_follower *follower, cria_error *err);

/* For the others: serves the leader until it leaves the job. `setup` is called for each context. */
void cria_ranks_follow(cria_follower_setup *setup, void *context);
