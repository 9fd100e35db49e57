/* Four threads decode a unit of a row. An id outside the table gives NaN, or -1. */
#include "backend/cuda/kernels/common/functions.h"
#include "backend/cuda/kernels/types/types.h"
#include "backend/gpu/records/product.h"

KERNEL(embed, GPU_EMBED_THREADS, 4, gpu_embed_arguments, no_shared)
{
    const u32 number = group_x() * GPU_EMBED_THREADS + thread(), word = number % 4;
    const u32 piece = number / 4 / a->table.units, unit = number / 4 % a->table.units;
    await_inputs();
    if (piece >= a->ids.width) return;
    const u32 id = words_of(a->ids, group_y())[piece];
    const bool known = id < a->table.rows;
    u32 *y = words_of(a->y, group_y()) + (u64)piece * a->width;
    float x[2][4];
    decode_words(a->type, matrix_row(&a->table, 0, known ? id : 0), unit, word, x);
    UNROLLED (u32 i = 0; i < 8; i++) {
        const u32 column = unit * GPU_UNIT + i / 4 * 16 + 4 * word + i % 4;
        const float value = x[i / 4][i % 4];
        if (column < a->width)
            y[column] = known ? float_bits(a->type == TYPE_I32 ? value : value * a->scale) : ~0u;
    }
}
