/* Checks a device against the scalar CPU kernels: every op, weight type and cache type, on small
 * plans of awkward shapes with random weights. */
#pragma once

#include "backend/driver.h"

typedef enum cria_outcome { CRIA_PASSED, CRIA_FAILED, CRIA_SKIPPED, CRIA_OUTCOMES } cria_outcome;

typedef struct cria_case_name {
    char text[48];
} cria_case_name;

/* Cases are numbered from 0. Returns false past the last. */
bool cria_selftest_name(int number, cria_case_name *out);

/* Says in `report` what was compared and found. Heeds `portable`, `requantize` and `kernel_folder`.
 * A device that `differs` need only be close. */
cria_outcome cria_selftest_run(int number, const cria_device *device,
                               const cria_backend_options *options, cria_error *report);
