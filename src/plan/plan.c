#include "plan/plan.h"

const char *cria_op_name(cria_op_kind kind)
{
    static const char *const names[CRIA_OP_KINDS] = {
        [CRIA_OP_EMBED] = "embed",
        [CRIA_OP_NORM] = "norm",
        [CRIA_OP_LINEAR] = "linear",
        [CRIA_OP_FFN] = "ffn",
        [CRIA_OP_ROUTE] = "route",
        [CRIA_OP_ROPE] = "rope",
        [CRIA_OP_STORE] = "store",
        [CRIA_OP_ATTENTION] = "attention",
        [CRIA_OP_SELECT] = "select",
        [CRIA_OP_COMPRESS] = "compress",
        [CRIA_OP_SINKHORN] = "sinkhorn",
        [CRIA_OP_MAP] = "map",
        [CRIA_OP_ADD] = "add",
        [CRIA_OP_MULTIPLY] = "multiply",
        [CRIA_OP_MIX] = "mix",
        [CRIA_OP_JOIN] = "join",
        [CRIA_OP_SPLIT] = "split",
        [CRIA_OP_DOT] = "dot",
        [CRIA_OP_CONVOLUTION] = "convolution",
        [CRIA_OP_DELTA] = "delta",
        [CRIA_OP_NGRAM] = "ngram",
    };
    return names[kind];
}

void cria_plan_free(cria_plan *plan)
{
    cria_free(plan->ops);
    cria_free(plan->values);
    cria_free(plan->states);
    cria_arena_free(&plan->arena);
    *plan = (cria_plan){0};
}
