/* This machine's devices, as one back end. */
#pragma once

#include "backend/backend.h"

/* Places each op of `plan` as the options ask. Under MPI, `plan` is this rank's share of the model.
 */
cria_status cria_devices_open(cria_backend **out, const cria_plan *plan,
                              const cria_backend_options *options, cria_error *err);
