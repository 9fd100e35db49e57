#pragma once

#include "plan/plan.h"

/* The fewest seconds for a prompt on one card, with all experts in RAM at the start. It comes from
 * the plan's shapes and the machine's rates alone. */
double prompt_bound(const cria_plan *plan, int tokens);
