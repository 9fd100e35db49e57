#pragma once

#include "plan/plan.h"

/* The fewest seconds for a prompt on one card with experts in RAM, from the plan's shapes and the
 * machine's rates alone. With `keeps`, experts already fill all of the card that the other weights
 * and the prompt's state leave, so that there is no room for activations. */
double prompt_bound(const cria_plan *plan, int tokens, bool keeps);
