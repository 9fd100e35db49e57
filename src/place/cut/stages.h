/* Where to cut a plan into the stages of a pipeline. Both functions give each op its stage. */
#pragma once

#include "backend/backend.h"

/* Stage s of the first `count` has about shares[s] parts of the weights, and one more has the
 * output matrix and any draft heads, which count as stage 0's. A cut falls between layers, or where
 * as little crosses: between a layer's attention and its FFN. */
cria_status cria_stages_cut(int *stage_of, const cria_plan *plan, const double *shares, int count,
                            cria_error *err);

/* What runs a stage. A CPU's speed is its threads. GPUs' have any unit, but the same for all. */
typedef struct cria_stage_host {
    double speed;
    uint64_t room; /* For its weights, and its state at the usual context. */
    bool is_gpu;   /* The first host's decides how ops compare. */
} cria_stage_host;

/* Cuts so that the slowest stage is as fast as it can be, with each within its room; if no cut is,
 * the fullest exceeds its own by the least part. A stage's time is its share of a prompt's, or nine
 * tenths of its share of a step of replies if that is more. With `tail`, the output matrix and
 * draft heads are one more stage, as above, which may begin a layer or so earlier. Otherwise they
 * end the last.
 *
 * A cut may also fall where a few more values cross, if that pays for them. One that has two stages
 * keep the same rows is made only for want of room. `options` must have their types and context. */
cria_status cria_stages_balance(int *stage_of, const cria_plan *plan,
                                const cria_backend_options *options, const cria_stage_host *hosts,
                                int count, bool tail, cria_error *err);
