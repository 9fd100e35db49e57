/* This machine's devices, as one back end. */
#pragma once

#include "place/local/options.h"

/* Places each op of `plan` as the options ask. Under MPI, `plan` is this rank's share of the model.
 */
cria_status cria_devices_open(cria_backend **out, const cria_plan *plan,
                              const cria_place_options *options, cria_error *err);

/* Weights that would leave less than 1/8 of the memory do not fit. */
static inline uint64_t cria_weights_budget(uint64_t memory)
{
    return memory - memory / 8;
}

/* The same, within `memory` bytes, of which *room are left for state. The caller closes *out, even
 * after a failure. */
cria_status cria_devices_fit(cria_backend **out, const cria_plan *plan,
                             const cria_place_options *options, uint64_t memory, uint64_t *room,
                             cria_error *err);
