/* What an op asks of whichever device runs it, estimated from the plan alone. */
#pragma once

#include "backend/backend.h"

typedef struct cria_effort {
    double prompt;  /* Time for a token of a long prompt, in multiply-adds of quantized weights. */
    double step;    /* Time for a step of a few replies, in bytes read. */
    double weights; /* Bytes. Embedding tables stay in the file, and `ram_experts` elsewhere. */
} cria_effort;

/* `needs` are those of cria_plan_needs. */
cria_effort cria_op_effort(const cria_plan *plan, const cria_op *op, const cria_need *needs,
                           const cria_backend_options *options, bool on_gpu);

/* Bytes for one sequence at the usual context, with a snapshot. */
double cria_state_size(const cria_state_info *state, const cria_backend_options *options);
