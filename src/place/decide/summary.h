/* A decision in words. */
#pragma once

#include "place/decide/decision.h"

/* What a card's memory holds, or with d->count the machine's: "layers 0 to 22, the output". */
cria_status cria_part_describe(cria_error *out, const cria_decision *d, int part, cria_error *err);

/* One line for the whole. */
cria_status cria_decision_describe(cria_error *out, const cria_decision *d, cria_error *err);

/* How much the foreign devices run, and what else the CPU has. */
cria_error cria_decision_introduce(const cria_decision *d);

/* How to have more of the model on GPUs, if a shorter context is enough for that. */
cria_error cria_decision_advise(const cria_decision *d);

typedef struct cria_reasons {
    cria_error list[16];
    int count;
} cria_reasons;

void cria_decision_explain(cria_reasons *out, const cria_decision *d);
