/* How a matrix lies among a graph's constants: weight = code * scale + offset.
 *
 * It is cut into strips of columns, each of which is a product of its own. The codes come first,
 * and then the scales, both as [strip][row][column]. The offsets are [row][column], uncut. */
#pragma once

#include "backend/openvino/ir.h"
#include "backend/openvino/target.h"

typedef struct ov_layout {
    ir_type codes, scales; /* Offsets have the type of scales. */
    int rows, columns;     /* Any rows past the matrix's own are zeros. */
    int strip;             /* Columns in each but the last. */
    int group;             /* Weights to a scale, or 0 if the codes are the weights. */
    int span;   /* If not 0, the weights are rounded anew, with one scale for this many. */
    int centre; /* Taken from the file's codes, and made up for in the offsets. */
    bool has_offsets;
    bool verbatim; /* The file's own floats. Any other layout includes the matrix's `scale`. */
    size_t scales_at, offsets_at, size; /* Bytes. */
} ov_layout;

/* Of one matrix of the stack. `layer` is that of its op. */
ov_layout cria_ov_layout(const cria_ov_target *target, const cria_matrix *matrix, int layer);

/* Both are for the strip that begins at column `first`. */
static inline int ov_strip_width(const ov_layout *layout, int first)
{
    return CRIA_MIN(layout->strip, layout->columns - first);
}

static inline int64_t ov_weights_before(const ov_layout *layout, int first, int64_t row)
{
    return (int64_t)first * layout->rows + row * ov_strip_width(layout, first);
}

/* In bytes: the codes, and the scales, of so many weights. */
static inline size_t ov_codes_size(const ov_layout *layout, int64_t weights)
{
    return cria_ir_size(layout->codes, IR_LIST(weights));
}

static inline size_t ov_scales_size(const ov_layout *layout, int64_t weights)
{
    return layout->group ? cria_ir_size(layout->scales, IR_LIST(weights / layout->group)) : 0;
}

/* repack.c. Reads a piece's matrix from the model's file. */
cria_status cria_ov_matrix_write(const cria_ov_target *target, const ir_piece *piece, void *out,
                                 cria_error *err);
