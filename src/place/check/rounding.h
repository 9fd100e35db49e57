/* Whether a device rounds as the CPU does. Random values would hardly ever meet the cases that
 * drivers get wrong, so this trial seeks them out: denormals, ties, and results close to a tie. */
#pragma once

#include "place/check/trial.h"

/* The first thing that differs. Each can spoil those after it. These numbers are stored. */
typedef enum cria_rounding {
    CRIA_ROUNDING_SAME,
    CRIA_ROUNDING_SUMS,
    CRIA_ROUNDING_DENORMALS,
    CRIA_ROUNDING_FUSING,
    CRIA_ROUNDING_QUOTIENTS,
    CRIA_ROUNDING_ROOTS,
    CRIA_ROUNDING_FROM_F16,
    CRIA_ROUNDING_TO_F16,
    CRIA_ROUNDING_UNKNOWN, /* The trial cannot run. */
} cria_rounding;

/* Starts the trial and builds it. The second is for once it has run on a device. */
void cria_rounding_start(cria_trial *t, const char *kernel_folder, cria_error *err);
cria_rounding cria_rounding_found(const cria_trial *t);

cria_rounding cria_rounding_try(const cria_device *device, const char *kernel_folder); /* Both. */

/* For a device's `differs`: NULL for the first, and for any number past the last. */
const char *cria_rounding_words(cria_rounding rounding);

/* Fails if the device `differs`, with the remedy for one who has asked for portable arithmetic. */
cria_status cria_require_exactness(const cria_device *device, cria_error *err);
