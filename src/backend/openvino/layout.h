/* How a matrix lies among a graph's constants. */
#pragma once

#include "backend/openvino/ir.h"
#include "backend/openvino/target.h"

enum { OV_WHOLE_STACK = -1 }; /* As the index of a piece. */

typedef struct ov_layout {
    ir_type codes, scales; /* Offsets have the type of scales. */
    int rows, columns;
    int group;  /* Weights that share a scale, or 0 if the codes are floats. */
    int centre; /* Taken from the file's codes, and made up for in the offsets. */
    bool has_offsets;
    size_t scales_at, offsets_at, size; /* Bytes. The codes come first. */
} ov_layout;

ov_layout cria_ov_layout(const cria_ov_target *target, const cria_matrix *matrix, int index);

/* What one matrix of the stack takes of a graph's constants. */
size_t cria_ov_matrix_size(const cria_ov_target *target, const cria_matrix *matrix);

/* Reads a piece's matrices from the model's file, and lays them out. */
cria_status cria_ov_matrix_write(const cria_ov_target *target, const ir_piece *piece, void *out,
                                 cria_error *err);
