/* How long drafts should be: what steps of each size were measured to cost, and the lengths that
 * then give the most tokens per second. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    CRIA_MAX_DRAFT = 31,      /* With the token before it, a draft is one tentative span. */
    CRIA_MAX_DRAFT_STEP = 64, /* The most tokens in a step that has drafts. */
};

/* Starts as {0}. A step's time drifts with the context and the machine's load, so only ratios
 * between neighbouring steps are kept. */
typedef struct cria_costs {
    struct cria_step_cost {
        double cost; /* In steps of one token. */
        int samples;
        int64_t measured_at;
    } sizes[CRIA_MAX_DRAFT_STEP + 1];
    double unit;         /* Seconds in a step of one token, lately. */
    double pass_seconds; /* Of one pass of a draft network. */
    int64_t steps;
    int last_requests, last_tokens;
    double last_seconds;
    bool beside_others; /* The next step will not run alone, so it cannot be measured. */
} cria_costs;

void cria_costs_note_step(cria_costs *costs, int requests, int tokens, double seconds);
void cria_costs_note_pass(cria_costs *costs, double seconds);

/* What one request's drafter could propose. */
typedef struct cria_proposal {
    int least, most;
    double chance[CRIA_MAX_DRAFT]; /* That token i and all before it are accepted. */
    bool needs_passes;             /* Token i takes pass i of a network, which requests share. */
    int length;                    /* The choice. */
} cria_proposal;

/* Sets the length of each generating request's draft. They add up to at most `room`. Returns the
 * tokens that they promise in the time of a step of one. */
double cria_choose_lengths(const cria_costs *costs, cria_proposal *proposals, int count, int room);
