/* What a case of the self-test builds its plan with. Errors are the builder's: sticky. */
#pragma once

#include "plan/builder.h"

enum { CRIA_TRIAL_VOCABULARY = 97, CRIA_TRIAL_CHECKS = 32 };

typedef struct cria_trial {
    cria_builder builder, *b;
    const cria_type_info *type; /* The one under test, if any. */
    uint64_t random;
    cria_value checks[CRIA_TRIAL_CHECKS];
    int n_checks;
} cria_trial;

typedef enum cria_case_kind {
    CRIA_CASE_OP,
    CRIA_CASE_WEIGHTS, /* Once for each weight type. */
    CRIA_CASE_CACHE,   /* Once for each cache type. */
} cria_case_kind;

typedef struct cria_case {
    const char *name;
    void (*build)(cria_trial *t);
    int tokens;
    double tolerance;
    cria_case_kind kind;
    bool plain_kernels; /* Without the device's optional instructions. */
} cria_case;

extern const cria_case cria_cases[]; /* Ends in a row without a name. */

uint32_t cria_trial_below(cria_trial *t, uint32_t limit);
float *cria_trial_floats(cria_trial *t, int count, float low, float high);

/* Any bytes that decode to moderate numbers; for i32, numbers below 5. */
const cria_tensor *cria_trial_tensor(cria_trial *t, cria_type type, int columns, int rows);
cria_matrix cria_trial_matrix(cria_trial *t, cria_type type, int columns, int rows, int count);

/* A random row for each token id, between -scale and scale. */
cria_value cria_trial_input(cria_trial *t, int width, float scale);

/* Has an f32 value compared. */
void cria_trial_check(cria_trial *t, cria_value value);
