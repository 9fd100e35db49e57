/* Chooses an instruction-set level. */
#pragma once

#include "backend/cpu/kernels.h"
#include "base/error.h"

/* `isa` names a level; NULL is the best that this processor has. */
cria_status cria_kernels_init(cria_kernels *k, const char *isa, cria_error *err);

/* The names of the levels that this processor has, from "scalar" up; NULL past the last. */
const char *cria_kernels_level(int index);
