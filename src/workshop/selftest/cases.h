/* The cases of the self-test. */
#pragma once

#include "place/check/trial.h"

#define INPUT(width) cria_trial_input(t, width, 1)
#define CHECK(value) cria_trial_check(t, value)

typedef enum cria_case_kind {
    CRIA_CASE_OP,
    CRIA_CASE_WEIGHTS, /* Once for each weight type. */
    CRIA_CASE_CACHE,   /* Once for each cache type. */
} cria_case_kind;

typedef struct cria_case {
    const char *name;
    void (*build)(cria_trial *t);
    int tokens;
    double tolerance; /* For a device that does not round as the CPU. */
    cria_case_kind kind;
    bool plain_kernels; /* Without the device's optional instructions. */
    int past;           /* Tokens before those, which only fill the state and so cost little. */
} cria_case;

extern const cria_case cria_cases[]; /* Ends in a row without a name. */

/* product_cases.c */
typedef void cria_case_builder(cria_trial *t);
cria_case_builder cria_case_weights, cria_case_products, cria_case_plain_products,
    cria_case_long_rows, cria_case_half_floats, cria_case_feed_forward, cria_case_experts,
    cria_case_busy_experts, cria_case_idle_experts, cria_case_ram_experts;
