/* A block holds the tile's rows of each kind, as the graph takes them, and then the matrices. A log
 * is laid out alike, and ends in its span's position. That span can complete at most one tile, and
 * no two of its tokens have the same place in theirs. */
#include "backend/openvino/op/delta_state.h"

#include <string.h>

_Static_assert((int)CRIA_TENTATIVE_TOKENS <= OV_TILE, "a log has room for one tile");

static ir_list rows_shape(const cria_op *op, int kind, int rows)
{
    const cria_delta_op *how = &op->delta;
    if (kind == OV_DELTA_KEYS) return IR_LIST(1, how->key_heads, rows, how->key_size);
    if (kind == OV_DELTA_ERRORS) return IR_LIST(1, how->heads, rows, how->value_size);
    return IR_LIST(1, 1, rows, 2 * (int64_t)how->heads);
}

/* The matrices are at OV_DELTA_KINDS. */
static size_t offset_of(const cria_op *op, int kind)
{
    size_t offset = 0;
    while (kind-- > 0) offset += cria_ir_size(IR_F32, rows_shape(op, kind, OV_TILE));
    return offset;
}

static uint8_t *part_of(const cria_openvino *ov, const cria_op *op, cria_block block, int kind)
{
    return ov_fixed_bytes(ov, op, block) + offset_of(op, kind);
}

/* They are kept as precisely as the device would read them. */
static ov_port matrices_port(const cria_openvino *ov, const cria_op *op, int count,
                             void (*move)(ov_port *, const ov_step *))
{
    const cria_delta_op *how = &op->delta;
    return (ov_port){move, cria_ov_computes_in_f16(&ov->target) ? IR_F16 : IR_F32,
                     IR_LIST(count, how->heads, how->key_size, how->value_size), op};
}

static size_t matrices_size(const cria_openvino *ov, const cria_op *op)
{
    const ov_port port = matrices_port(ov, op, 1, NULL);
    return cria_ir_size(port.type, port.shape);
}

void cria_ov_delta_measure(const cria_openvino *ov, const cria_op *op, size_t *fixed, size_t *log)
{
    *fixed = offset_of(op, OV_DELTA_KINDS) + matrices_size(ov, op);
    *log = *fixed + sizeof(int);
}

static uint8_t *logged_position(const cria_openvino *ov, const cria_op *op, cria_block log)
{
    return ov_fixed_bytes(ov, op, log) + ov->places[op->state].size;
}

/* Copies `count` rows of each head into a tile, from a tensor that has `pitch` for each. */
static void copy_rows(ir_list shape, uint8_t *tile, int place, const uint8_t *from, int first,
                      int pitch, int count)
{
    const size_t size = (size_t)shape.at[3] * sizeof(float);
    for (size_t head = 0; head < (size_t)shape.at[1]; head++)
        memcpy(tile + (head * OV_TILE + place) * size, from + (head * pitch + first) * size,
               count * size);
}

static bool completes_tile(int position, int count)
{
    return position % OV_TILE + count >= OV_TILE;
}

static bool starts_in_log(const ov_step *step)
{
    return step->span->log && ov_tile_start(step) > step->span->position;
}

static void give_rows(ov_port *port, const ov_step *step)
{
    const cria_span *span = step->span;
    const size_t size = cria_ir_size(IR_F32, port->sizes);
    if (starts_in_log(step)) memset(port->data, 0, size);
    else memcpy(port->data, part_of(step->ov, port->op, span->fixed, port->subject), size);
    if (!span->log) return;
    const int first = CRIA_MAX(span->position - ov_tile_start(step), 0);
    copy_rows(port->sizes, port->data, first, part_of(step->ov, port->op, span->log, port->subject),
              first, OV_TILE, step->position % OV_TILE - first);
}

static void take_rows(ov_port *port, const ov_step *step)
{
    const cria_span *span = step->span;
    if (!span->log && completes_tile(step->position, step->count)) return;
    uint8_t *tile = part_of(step->ov, port->op, span->log ? span->log : span->fixed, port->subject);
    copy_rows(port->sizes, tile, step->position % OV_TILE, port->data, 0, step->rows, step->count);
}

ir_node cria_ov_delta_keep(ov_translation *t, const cria_op *op, ov_delta_rows kind, ir_node rows)
{
    cria_ov_output(t, (ov_port){take_rows, IR_F32, rows_shape(op, kind, OV_ROWS), op, kind}, rows);
    const ov_port so_far = {give_rows, IR_F32, rows_shape(op, kind, OV_TILE), op, kind};
    return ir_add(cria_ov_to_tile(t, rows), cria_ov_input(t, so_far));
}

/* For one conversation, it copies them once in a tile. */
static void give_matrices(ov_port *port, const ov_step *step)
{
    const cria_block block = starts_in_log(step) ? step->span->log : step->span->fixed;
    if (*port->stamps == *step->ov->blocks[block].stamps) return;
    *port->stamps = *step->ov->blocks[block].stamps;
    memcpy(port->data, part_of(step->ov, port->op, block, OV_DELTA_KINDS),
           matrices_size(step->ov, port->op));
}

static void set_matrices(cria_openvino *ov, const cria_op *op, cria_block block, const void *from)
{
    memcpy(part_of(ov, op, block, OV_DELTA_KINDS), from, matrices_size(ov, op));
    *ov->blocks[block].stamps = ++ov->stamp;
}

static void start_tile(cria_openvino *ov, const cria_op *op, cria_block fixed, const void *matrices)
{
    memset(ov_fixed_bytes(ov, op, fixed), 0, offset_of(op, OV_DELTA_KINDS));
    set_matrices(ov, op, fixed, matrices);
}

static void take_matrices(ov_port *port, const ov_step *step)
{
    const cria_span *span = step->span;
    if (span->log)
        memcpy(logged_position(step->ov, port->op, span->log), &span->position, sizeof(int));
    if (!completes_tile(step->position, step->count)) return;
    if (span->log) set_matrices(step->ov, port->op, span->log, port->data);
    else start_tile(step->ov, port->op, span->fixed, port->data);
}

ir_node cria_ov_delta_matrices(ov_translation *t, const cria_op *op)
{
    return cria_ir_convert(cria_ov_input(t, matrices_port(t->ov, op, 1, give_matrices)), IR_F32);
}

void cria_ov_delta_set_next(ov_translation *t, const cria_op *op, ir_node matrices)
{
    const ov_port port = matrices_port(t->ov, op, OV_ENDS, take_matrices);
    cria_ov_output(t, port, cria_ir_convert(matrices, port.type));
}

void cria_ov_delta_replay(cria_openvino *ov, const cria_op *op, cria_block fixed, cria_block log,
                          int count)
{
    int position;
    memcpy(&position, logged_position(ov, op, log), sizeof position);
    int first = position % OV_TILE;
    if (completes_tile(position, count)) {
        start_tile(ov, op, fixed, part_of(ov, op, log, OV_DELTA_KINDS));
        count -= OV_TILE - first;
        first = 0;
    }
    for (int kind = 0; kind < OV_DELTA_KINDS; kind++)
        copy_rows(rows_shape(op, kind, OV_TILE), part_of(ov, op, fixed, kind), first,
                  part_of(ov, op, log, kind), first, OV_TILE, count);
}
