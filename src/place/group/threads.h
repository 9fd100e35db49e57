/* A group whose members are threads of this process, each with a back end of its own. The caller's
 * thread is the first. There are at most CRIA_MAX_DEVICES. */
#pragma once

#include "place/group/split.h"

/* Sizes are the sums of the members', and `state_limit` keeps each within its own. Each gets
 * batches of up to options->max_tokens. `how` is needed only during the call, and `plan`, which is
 * a whole model's, until the end. */
cria_status cria_thread_group_open(cria_backend **out, const cria_plan *plan, const cria_split *how,
                                   const cria_backend_options *options, cria_error *err);
