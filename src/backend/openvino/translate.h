/* Turns a run's ops into a graph. There, a value is a tensor of [rows, width]. */
#pragma once

#include "backend/openvino/nodes.h"
#include "backend/openvino/openvino.h"

typedef struct ov_translation {
    cria_openvino *ov;
    const cria_ov_target *target;
    ov_run *run;
    cria_ir *ir;
    ir_node *values; /* Those that the graph has so far. An op sets its outputs here. */
    ir_node *stored; /* Per state: the new rows, if this graph stores them. */
    ir_node *tiles;  /* Per state: those of the step's whole tile, once they have been read. */
    ir_node *turns;  /* Per op: see op/rope.c. */
} ov_translation;

typedef struct cria_ov_op {
    void (*translate)(ov_translation *t, const cria_op *op);
    /* Optional. If the op is beyond it, returns what to put after "has no op for". */
    const char *(*refuse)(const cria_plan *plan, const cria_op *op,
                          const cria_backend_options *options);
    /* For an op with fixed state. The first gives the bytes that it needs of such a block, and of a
     * log. Its ports keep the state, and heed tentative spans; snapshots are not their concern. */
    void (*measure)(const cria_openvino *ov, const cria_op *op, size_t *fixed, size_t *log);
    void (*replay)(cria_openvino *ov, const cria_op *op, cria_block fixed, cria_block log,
                   int count);
} cria_ov_op;

extern const cria_ov_op *const cria_ov_ops[CRIA_OP_KINDS]; /* NULL for those that it lacks. */

cria_status cria_ov_translate(cria_openvino *ov, ov_run *run, cria_error *err);

ir_node cria_ov_value(ov_translation *t, cria_value value);
ir_node cria_ov_held(ov_translation *t, cria_value value); /* The same, times its factor. */
ir_node cria_ov_input(ov_translation *t, ov_port port);
void cria_ov_output(ov_translation *t, ov_port port, ir_node x);

/* op/rows.c. A norm is of the last axis. */
ir_node cria_ov_normalise(ir_node x, cria_norm_kind kind, float epsilon);
ir_node cria_ov_apply(cria_function function, ir_node x);
ir_node cria_ov_gate(const cria_gating *gating, ir_node gate, ir_node up);

/* op/store.c. Puts a step's tokens, exactly, in their places in [tile, width], among zeros. */
ir_node cria_ov_to_tile(ov_translation *t, ir_node rows);

/* A state's rows, as [1, parts, positions, width]: those of the step's tile, and OV_PAST before it.
 * Position p of the past is at p modulo its size. */
ir_node cria_ov_tile_rows(ov_translation *t, cria_state state);
ir_node cria_ov_past_rows(ov_translation *t, cria_state state, int window);
