/* What a delta net keeps: its matrices as they were at the start of the tile, and some rows for
 * each of the tile's tokens so far. The host only copies them, so that a token meets the same
 * numbers however its sequence came about. */
#pragma once

#include "backend/openvino/translate.h"

typedef enum ov_delta_rows {
    OV_DELTA_KEYS,
    OV_DELTA_ERRORS,
    OV_DELTA_LOGITS, /* Of all the decays and then all the strengths, as if of one head. */
    OV_DELTA_KINDS,
} ov_delta_rows;

/* Keeps a step's rows, of [1, heads, rows, width]. Returns the whole tile's, which are zeros after
 * the step's last token. */
ir_node cria_ov_delta_keep(ov_translation *t, const cria_op *op, ov_delta_rows kind, ir_node rows);

/* [1, heads, key_size, value_size]. The next tile's have OV_ENDS for that 1, and are taken only
 * from a step that completes its tile. */
ir_node cria_ov_delta_matrices(ov_translation *t, const cria_op *op);
void cria_ov_delta_set_next(ov_translation *t, const cria_op *op, ir_node matrices);

void cria_ov_delta_measure(const cria_openvino *ov, const cria_op *op, size_t *fixed, size_t *log);
void cria_ov_delta_replay(cria_openvino *ov, const cria_op *op, cria_block fixed, cria_block log,
                          int count);
