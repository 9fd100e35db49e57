/* The bytes of a graph's constants. */
#pragma once

#include "backend/openvino/ir.h"
#include "backend/openvino/target.h"

/* `out` starts as zeros. */
cria_status cria_ov_constants_fill(const cria_ov_target *target, const cria_ir *ir, uint8_t *out,
                                   cria_error *err);

/* Adds what tells them from any others, without reading all the weights. */
cria_status cria_ov_constants_describe(const cria_ov_target *target, const cria_ir *ir,
                                       cria_buffer *facts, cria_error *err);
