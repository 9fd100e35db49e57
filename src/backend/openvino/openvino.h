/* The OpenVINO back end. A plan is cut into runs of ops, each of which is one graph. A graph keeps
 * nothing: the host holds all state, and feeds it through the graph's ports at every step.
 *
 * A step computes consecutive tokens of one sequence, within one tile of positions. It is shown the
 * earlier tiles apart from its own, which it completes with its new rows. So all that a token
 * meets, and where in a tensor, depends on its position alone, and not on the batch. */
#pragma once

#include "backend/openvino/compile.h"

enum { OV_TILE = 32, OV_WIDE_TILE = 64, OV_PAGE_TILES = CRIA_PAGE_TOKENS / OV_TILE };

typedef struct cria_openvino cria_openvino;

typedef struct ov_step {
    cria_openvino *ov;
    const cria_span *span;
    int position, count;
    int rows;        /* Of the graph's tensors. Those past `count` repeat its last token. */
    int row, output; /* Its first token's number in the batch, and among those that want outputs. */
} ov_step;

/* Padding must stay finite, which zeros would not in a norm whose epsilon f16 cannot hold. */
static inline int ov_token_of(const ov_step *step, int row)
{
    return CRIA_MIN(row, step->count - 1);
}

static inline void ov_skip(ov_step *step, int tokens)
{
    step->position += tokens;
    step->row += tokens;
    step->output += tokens;
}

/* Sizes in a port's shape that follow the step: its rows, the earlier positions that it is shown,
 * and those with its tile. The last is 1 if its rows reach the tile's end, and else 0. */
enum { OV_ROWS = -1, OV_PAST = -2, OV_SEEN = -3, OV_ENDS = -4 };

/* One of a graph's inputs or outputs. */
typedef struct ov_port {
    /* Fills an input's `data` before each step, or takes an output's after it. */
    void (*move)(struct ov_port *port, const ov_step *step);
    ir_type type;
    ir_list shape;
    /* What it carries, as far as `move` needs to know. Inputs that agree in all this are one. */
    const cria_op *op;
    int subject, window;

    bool is_output;
    ir_node node;
    ov_tensor *tensor;
    void *data; /* An input's stays as it was left, until its sizes change. */
    ir_list sizes;
    /* For the use of `move`: one for each tile of OV_PAST, and one more. When the sizes change,
     * these and the data become zeros. */
    uint64_t *stamps;
    size_t n_stamps;
} ov_port;

typedef struct ov_run {
    int first, end; /* Ops. Those that the host does are among them, but not in the graph. */
    int due; /* The graph runs before this op: its end, or the first send that waits for it. */
    cria_need need;
    cria_ir ir; /* Until it is compiled. */
    cria_ov_program program;
    ov_port *ports;
    size_t n_ports, port_capacity;
    int shapes;  /* The powers of two that `rows` may be, as bits. All give a token the same. */
    int most;    /* Tokens in a step. */
    int heads;   /* Of its widest attention that has no window. */
    int sharers; /* The most heads of such an attention that read one part of the keys. */
} ov_run;

static inline int ov_narrowest(const ov_run *run)
{
    return run->shapes & -run->shapes;
}

/* Where a state lives in its block. Rows are [position][part][value]. */
typedef struct ov_place {
    int kind;
    size_t offset, size;
    size_t log_offset;          /* Of fixed state. */
    const cria_type_info *type; /* Of rows: f16 or f32. */
} ov_place;

typedef struct ov_block {
    uint8_t *data; /* NULL while the handle is free. */
    int kind;
    /* Tiles with the same stamp hold the same bytes, and 0 is all zeros. Fixed state and logs use
     * the first, for their delta nets' matrices alone. */
    uint64_t stamps[OV_PAGE_TILES];
} ov_block;

struct cria_openvino {
    cria_backend backend;
    cria_ov_target target;
    const cria_plan *plan;
    int tile; /* Positions in one. With fixed state, it is OV_TILE. */
    cria_arena arena;
    cria_need *needs;  /* Per value. */
    int *last_readers; /* Per value: an op, or -1. The plan's outputs are read at its end. */
    float *factors;    /* Per value: the power of two that graphs hold it times. */
    ov_run *runs;
    int n_runs;
    int heads;    /* Those of all the runs, added up. */
    float **rows; /* Per value: its rows for the batch, if it is ever outside a graph. */
    ov_place *places;
    ov_block *blocks;
    size_t block_capacity;
    uint64_t stamp; /* The latest. */
    const cria_batch *batch;
};

static inline int ov_tile_start(const ov_step *step)
{
    return step->position / step->ov->tile * step->ov->tile;
}

static inline int ov_width(const cria_openvino *ov, cria_value value)
{
    return ov->plan->values[value].width;
}

static inline float ov_factor(const cria_openvino *ov, cria_value value)
{
    return ov->factors[cria_whole(ov->plan, value)];
}

/* What an op with fixed state has of such a block, or of a log. */
static inline uint8_t *ov_fixed_bytes(const cria_openvino *ov, const cria_op *op, cria_block block)
{
    const ov_place *place = &ov->places[op->state];
    const ov_block *whole = &ov->blocks[block];
    return whole->data + (whole->kind == CRIA_BLOCK_LOG ? place->log_offset : place->offset);
}

/* open.c. Starting cuts and translates the plan, and touches no device. Any *out is closed, even
 * after a failure. */
cria_status cria_ov_start(cria_openvino **out, const cria_ov_target *target, const cria_plan *plan,
                          cria_error *err);
cria_status cria_ov_load(cria_openvino *ov, cria_error *err);

/* prepare.c */
cria_status cria_ov_prepare_runs(cria_openvino *ov, cria_error *err);

/* runs.c */
cria_status cria_ov_cut(cria_openvino *ov, cria_error *err);
bool cria_ov_is_in_graph(const cria_openvino *ov, const cria_op *op);
/* The most scores that one of a run's `heads` may have in a step that sees this many positions. */
int64_t cria_ov_most_scores(const cria_openvino *ov, int64_t seen);

/* rooms.c */
cria_status cria_ov_place_values(cria_openvino *ov, cria_error *err);
bool cria_ov_leaves_run(const cria_openvino *ov, const ov_run *run, cria_value value);

/* memory.c. It is for a plan that has been started, but not loaded. */
cria_device_needs cria_ov_needs(const cria_openvino *ov);

/* range.c */
cria_status cria_ov_choose_factors(cria_openvino *ov, cria_error *err);
bool cria_ov_meets_squares(const cria_plan *plan, const cria_op *op);

/* host.c: the ops that are in no graph, and the rows of values. */
bool cria_ov_is_for_host(const cria_op *op);
cria_status cria_ov_host_run(cria_openvino *ov, const cria_op *op, cria_error *err);
float *cria_ov_row(const ov_step *step, cria_value value, int token); /* NULL if it has none. */

/* step.c */
cria_status cria_ov_submit(cria_backend *backend, const cria_batch *batch, cria_error *err);
/* Moves on to all the tokens of the next span that have this need. `all` starts as {ov}. */
bool cria_ov_next_span(ov_step *all, cria_need need);
/* The first leaves the outputs in their ports, and changes nothing else. The second takes them. */
cria_status cria_ov_step_compute(const ov_step *step, ov_run *run, cria_error *err);
void cria_ov_step_commit(const ov_step *step, ov_run *run);
/* What the shape of a port comes to, in a step of these rows at this position. */
ir_list cria_ov_port_sizes(const cria_openvino *ov, const ov_port *port, int rows, int position);

/* trial.c. Runs each of a run's shapes, and keeps those that give the same bits. */
cria_status cria_ov_try_shapes(cria_openvino *ov, ov_run *run, cria_error *err);

/* blocks.c */
cria_status cria_ov_place_states(cria_openvino *ov, cria_error *err);
cria_status cria_ov_block_new(cria_backend *backend, int kind, cria_block *out, cria_error *err);
void cria_ov_block_free(cria_backend *backend, cria_block block);
void cria_ov_block_copy(cria_backend *backend, cria_block to, cria_block from);
void cria_ov_block_export(cria_backend *backend, cria_block block, void *bytes);
void cria_ov_block_import(cria_backend *backend, cria_block block, const void *bytes);
