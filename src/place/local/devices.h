/* This machine's devices, as one back end. */
#pragma once

#include "place/decide/decision.h"

/* Finds the GPUs, and places each op of `plan` as the options ask, within `memory` bytes. `out`
 * starts as zeros, and the caller frees it, whatever the outcome. */
cria_status cria_devices_decide(cria_decision *out, const cria_plan *plan,
                                const cria_place_options *options, uint64_t memory,
                                cria_error *err);

/* Carries a decision out. If a GPU that nobody named fails, the decision changes to the CPU. Once
 * this has returned, the back end needs only its plan, and any `pool` of the options. */
cria_status cria_devices_open(cria_backend **out, cria_decision *d, cria_error *err);

/* Both, for one rank's share of a model. Leaves in *memory what its weights and scratch do not
 * take. *room is the budget for its blocks. */
cria_status cria_devices_fit(cria_backend **out, const cria_plan *plan,
                             const cria_place_options *options, uint64_t *memory, uint64_t *room,
                             cria_error *err);
