/* The back ends that each run a shard of the same batch, as one of them sees the others. */
#pragma once

#include "base/error.h"

typedef struct cria_team cria_team;

struct cria_team {
    int rank, ranks;
    bool one_process; /* Then addresses, and devices' marks, mean the same to all. */
    /* `bytes` has a piece for each rank r, from offsets[r] to offsets[r + 1]. Sends ours to all the
     * others, and receives theirs. It returns only once all have called it, or else with false,
     * once any has failed. */
    bool (*gather)(cria_team *team, char *bytes, const size_t *offsets);
};
