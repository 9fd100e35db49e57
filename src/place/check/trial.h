/* A trial is a small plan with random weights, whose values a device must compute as the CPU does.
 * The self-test and the first-start check are both made of them. */
#pragma once

#include "backend/driver.h"
#include "plan/builder.h"

enum { CRIA_TRIAL_VOCABULARY = 97, CRIA_TRIAL_CHECKS = 128 };

/* The error allowed to matrix units, which round their inputs to 16 bits. */
#define CRIA_MATRIX_UNIT_TOLERANCE 1e-2

/* The errors allowed to a device that does not round as the CPU. The second is for ops that make
 * codes of activations or state, of which it will now and then round one to the next. */
#define CRIA_FLOAT_TOLERANCE 2e-5
#define CRIA_CODE_TOLERANCE 3e-3

/* What one of those two comes to on this device, with weights that are `requantized` or not. A
 * foreign one makes other codes than the CPU's, or none, which alone is an error of about 5e-3. */
static inline double cria_tolerance(const cria_device *device, double usual, bool requantized)
{
    if (!device->driver->is_foreign) return usual;
    if (usual > CRIA_FLOAT_TOLERANCE) return requantized ? 0.4 : 3e-2;
    return device->in_f16 ? 2e-2 : 1e-4;
}

typedef struct cria_trial {
    cria_plan plan;
    cria_builder builder, *b;
    const cria_type_info *type; /* The one under test, if any. */
    uint64_t random;
    bool faint;  /* Tensors drawn meanwhile have only faint blocks, and matrices no bias. */
    bool gentle; /* For a foreign driver: no check is of NaN, or of what is beyond f16's range. */
    cria_value checks[CRIA_TRIAL_CHECKS];
    int n_checks;

    cria_backend_options options;
    int past, count; /* Tokens that only fill the state, and those after them that are compared. */
    int32_t *tokens;
    float *want, *whole, *split; /* The CPU's rows, and a device's from one batch and from many. */
} cria_trial;

/* trial.c builds the plan. Errors are the builder's: sticky. */

void cria_trial_start(cria_trial *t, uint64_t seed, cria_error *err);
void cria_trial_free(cria_trial *t);

uint32_t cria_trial_below(cria_trial *t, uint32_t limit);
float *cria_trial_floats(cria_trial *t, int count, float low, float high);

/* Any bytes that decode to moderate numbers; for i32, numbers below 5. A few blocks are faint:
 * their scales, or their 16-bit floats, are below the normal range of f16. */
const cria_tensor *cria_trial_tensor(cria_trial *t, cria_type type, int columns, int rows);
cria_matrix cria_trial_matrix(cria_trial *t, cria_type type, int columns, int rows, int count);

/* A random row for each token id, between -scale and scale. */
cria_value cria_trial_input(cria_trial *t, int width, float scale);

/* The same from -1 to 1, for state, but some tokens' are below the normal range of f16. */
cria_value cria_trial_rows(cria_trial *t, int width);

/* Has an f32 value compared. */
void cria_trial_check(cria_trial *t, cria_value value);

/* Has all the experts so far live in the machine's memory, for a driver that shares them. */
void cria_trial_keep_in_ram(cria_trial *t);

/* compare.c runs it. */

typedef struct cria_score {
    double error; /* Relative RMS, of the worst value. */
    int strays;  /* The most tokens, of one value, that are off by more than a float's tolerance. */
    bool exact;  /* The CPU's bits, but for those of a NaN. */
    bool steady; /* The same bits in one batch, and in many with drafts, forks and an export. */
} cria_score;

/* Ends the plan, and runs it on the CPU. The caller sets `past`, `count` and the cache types. */
cria_status cria_trial_expect(cria_trial *t, cria_error *err);

/* `backend` was opened with the trial's plan and options. */
cria_status cria_trial_run(cria_trial *t, cria_backend *backend, cria_error *err);
cria_status cria_trial_run_on(cria_trial *t, const cria_device *device, cria_error *err);

/* Of the latest run, over the checks from `first` up to `end`. */
cria_score cria_trial_score(const cria_trial *t, int first, int end);

/* On a large GPU, a trial's small matrices would never be given the kernels for large ones. */
static inline cria_device cria_as_if_small(cria_device device)
{
    device.multiprocessors = 1;
    return device;
}

/* Whether a device that rounds as the CPU may give this op other bits, unless told to be portable.
 */
bool cria_op_may_differ(const cria_op *op);
