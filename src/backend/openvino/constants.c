#include "backend/openvino/constants.h"

#include <string.h>

#include "backend/openvino/layout.h"

static cria_status fill(const cria_ov_target *target, const ir_piece *piece, void *out,
                        cria_error *err)
{
    if (!piece->bytes) return cria_ov_matrix_write(target, piece, out, err);
    memcpy(out, piece->bytes, piece->size);
    return CRIA_OK;
}

cria_status cria_ov_constants_fill(const cria_ov_target *target, const cria_ir *ir, uint8_t *out,
                                   cria_error *err)
{
    for (const ir_piece *piece = ir->pieces; piece < ir->pieces + ir->n_pieces; piece++)
        CRIA_TRY(fill(target, piece, out + piece->offset, err));
    return CRIA_OK;
}

/* No change to a file leaves its change time as it was. The first row, as it is laid out, tells
 * apart files whose times and inodes an image has made equal, and builds that lay out otherwise. */
static cria_status describe_matrix(const cria_ov_target *target, const ir_piece *piece,
                                   cria_buffer *facts, cria_error *err)
{
    cria_matrix m = *piece->matrix;
    const cria_path_info file = cria_file_inspect(m.tensor->file);
    const uint64_t numbers[] = {file.size,        file.inode,  file.changed, m.tensor->type->type,
                                m.tensor->offset, m.first_row, m.step,       m.run,
                                m.pitch,          piece->index};
    cria_buffer_add(facts, numbers, sizeof numbers);
    m.rows = 1;
    const ir_piece row = {.size = cria_ov_layout(target, &m, piece->layer).size,
                          .matrix = &m,
                          .index = piece->index,
                          .layer = piece->layer};
    void *bytes = cria_alloc(row.size, 1);
    const cria_status status = bytes ? fill(target, &row, bytes, err) : cria_fail_memory(err);
    if (status == CRIA_OK) cria_buffer_add(facts, bytes, row.size);
    cria_free(bytes);
    return status;
}

cria_status cria_ov_constants_describe(const cria_ov_target *target, const cria_ir *ir,
                                       cria_buffer *facts, cria_error *err)
{
    cria_buffer_printf(facts, "%s %d ", CRIA_VERSION_STRING, target->options.requantize);
    for (const ir_piece *piece = ir->pieces; piece < ir->pieces + ir->n_pieces; piece++)
        if (piece->bytes) cria_buffer_add(facts, piece->bytes, piece->size);
        else CRIA_TRY(describe_matrix(target, piece, facts, err));
    return CRIA_OK;
}
