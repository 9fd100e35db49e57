/* Several back ends in one process, as one. Each holds the weights and state of its own ops alone.
 * They are given their stages in the order of the plan, and hand values over as parcels, so the
 * host waits only where the CPU, or a GPU without queues, needs one. */
#pragma once

#include "backend/backend.h"

/* Opens the back end for one part, which has at least one op. Parts are opened in order. */
typedef cria_status cria_part_opener(void *context, int part, cria_backend **out,
                                     const cria_plan *plan, cria_error *err);

typedef struct cria_placement {
    const int *part_of; /* For each op; place/cut/partition.h says what follows from it. */
    int n_parts;
    cria_part_opener *open;
    void *context;
} cria_placement;

/* Sizes are the sums of the parts', and `state_limit` keeps each part within its own. `placement`
 * is needed only during the call, and `plan` until the back end closes. */
cria_status cria_composite_open(cria_backend **out, const cria_plan *plan,
                                const cria_placement *placement,
                                const cria_backend_options *options, cria_error *err);
