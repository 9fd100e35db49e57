#pragma once

#include "plan/plan.h"

typedef enum bound_kind {
    PLAIN_BOUND, /* The card keeps no experts, and everything overlaps. */
    /* Experts already fill all of the card that the other weights and the prompt's state leave, so
     * that there is no room for activations. */
    FULL_CARD,
    /* The CPU waits for each layer's choices, and so rests while the card attends. */
    WAITING_CPU,
    BOUND_KINDS
} bound_kind;

/* The fewest seconds for a prompt on one card with experts in RAM, from the plan's shapes and the
 * machine's rates alone. */
double prompt_bound(const cria_plan *plan, int tokens, bound_kind kind);
