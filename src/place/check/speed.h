/* Whether a GPU that has been checked is faster than the CPU, for one model. */
#pragma once

#include "backend/driver.h"

/* Fails, with the way to use it anyway, unless it has a sound kernel for every op and is faster. It
 * is timed once, or twice if it loses narrowly, within `options->memory`, and the kernel folder
 * keeps the verdict. With `recalls` nothing runs: a device that has no verdict passes, and is
 * `unchecked`. */
cria_status cria_check_speed(cria_device *device, const cria_plan *plan,
                             const cria_backend_options *options, bool recalls, cria_error *err);
