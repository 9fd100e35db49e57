#include "backend/openvino/weights.h"

#include "backend/openvino/nodes.h"

size_t cria_ov_matrix_size(const cria_ov_target *target, const cria_matrix *matrix)
{
    (void)target;
    return cria_ir_size(IR_F32, IR_LIST(matrix->rows, matrix->columns));
}

ir_node cria_ov_product(const cria_ov_target *target, ir_node x, const cria_matrix *matrix,
                        int index)
{
    const ir_piece piece = {
        .size = cria_ov_matrix_size(target, matrix), .matrix = matrix, .index = index};
    const ir_node weights = cria_ir_constant_at(
        x.ir, IR_F32, IR_LIST(matrix->rows, matrix->columns), cria_ir_reserve(x.ir, piece));
    const ir_node y =
        ir_scale(ir_matmul(x, weights, true), matrix->scale ? matrix->scale[index] : 1);
    if (!matrix->bias) return y;
    return ir_add(y, ir_vector(x.ir, matrix->bias + (size_t)index * matrix->rows, matrix->rows));
}

cria_status cria_ov_matrix_write(const cria_ov_target *target, const ir_piece *piece, void *out,
                                 cria_error *err)
{
    const cria_matrix *matrix = piece->matrix;
    const size_t count = (size_t)matrix->rows * matrix->columns;
    void *stored = cria_alloc(cria_type_size(matrix->tensor->type, count), 1);
    (void)target;
    if (!stored) return cria_fail_memory(err);
    const cria_status status = cria_matrix_read(matrix, piece->index, 0, matrix->rows, stored, err);
    cria_decode(matrix->tensor->type, stored, out, count);
    cria_free(stored);
    return status;
}
