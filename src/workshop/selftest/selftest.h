/* Checks a device against the scalar CPU kernels: every op, weight type and cache type, on small
 * plans of awkward shapes with random weights. */
#pragma once

#include "backend/driver.h"

typedef struct cria_verdict {
    char name[48];
    double error, tolerance; /* Relative RMS. */
    bool same_bits;          /* In one batch, and in many with drafts, forks and an export. */
} cria_verdict;

/* Cases are numbered from 0. Returns false past the last. */
bool cria_selftest_name(int number, cria_verdict *out);

/* Fails only if the case could not be run. `kernel_folder` may be NULL. */
cria_status cria_selftest_run(int number, const cria_device *device, const char *kernel_folder,
                              cria_verdict *out, cria_error *err);

static inline bool cria_verdict_passes(const cria_verdict *verdict)
{
    return verdict->error <= verdict->tolerance && verdict->same_bits;
}
