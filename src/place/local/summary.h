/* A decision in words. */
#pragma once

#include "place/local/decision.h"

/* What a card has, or with d->count the CPU: "layers 0 to 22, the output". */
cria_status cria_part_describe(cria_error *out, const cria_decision *d, int part, cria_error *err);

/* One line for the whole. */
cria_status cria_decision_describe(cria_error *out, const cria_decision *d, cria_error *err);
