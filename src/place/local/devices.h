/* This machine's devices, as one back end. */
#pragma once

#include "place/local/options.h"

/* Weights that would leave less than 1/8 of the memory do not fit. */
static inline uint64_t cria_weights_budget(uint64_t memory)
{
    return memory - memory / 8;
}

/* Places each op of `plan` as the options ask, within `memory` bytes, of which *room are left for
 * state. Under MPI, `plan` is this rank's share. The caller closes *out, even after a failure. */
cria_status cria_devices_fit(cria_backend **out, const cria_plan *plan,
                             const cria_place_options *options, uint64_t memory, uint64_t *room,
                             cria_error *err);
