/* A model's matrices, in the forms that OpenVINO's plug-ins keep compressed. */
#pragma once

#include "backend/openvino/ir.h"
#include "backend/openvino/target.h"

/* scale * (x Wᵀ) + bias, for matrix `index` of the stack. x is [rows, columns]. */
ir_node cria_ov_product(const cria_ov_target *target, ir_node x, const cria_matrix *matrix,
                        int index);

/* What one matrix of the stack takes of a graph's constants. */
size_t cria_ov_matrix_size(const cria_ov_target *target, const cria_matrix *matrix);

/* Reads a piece's matrix from the model's file, and lays it out. */
cria_status cria_ov_matrix_write(const cria_ov_target *target, const ir_piece *piece, void *out,
                                 cria_error *err);
