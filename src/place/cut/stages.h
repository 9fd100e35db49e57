/* Where to cut a plan into the stages of a pipeline. */
#pragma once

#include "plan/plan.h"

/* Gives each op its stage. Stage s of the first `count` has about shares[s] parts of the weights,
 * and one more has the output matrix and any draft heads, which count as stage 0's. A cut falls
 * between layers, or where as little crosses: between a layer's attention and its FFN. */
cria_status cria_stages_cut(int *stage_of, const cria_plan *plan, const double *shares, int count,
                            cria_error *err);
