/* Products with a model's matrices, in the patterns that OpenVINO's plug-ins keep compressed. */
#pragma once

#include "backend/openvino/layout.h"

/* scale * (x Wᵀ) + bias, for matrix `index` of the stack. x is [rows, columns]. */
ir_node cria_ov_product(const cria_ov_target *target, ir_node x, const cria_matrix *matrix,
                        int index, int layer);
