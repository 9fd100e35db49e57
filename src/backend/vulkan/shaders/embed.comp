#version 460
// Four threads decode a unit of a row, and each keeps a quarter. An id outside the table gives NaN,
// or -1.
#include "common.glsl"
#include "machine.glsl"
#include "types.glsl"

layout(constant_id = 0) const uint TYPE = TYPE_F32;
layout(local_size_x = GPU_EMBED_THREADS) in;
ARGUMENTS(gpu_embed_arguments);

void main()
{
    const uint number = group_x() * GPU_EMBED_THREADS + thread(), quarter = number % 4;
    const uint piece = number / 4 / a.table.units, unit = number / 4 % a.table.units;
    prepare_type(TYPE);
    if (piece >= a.ids.width) return;
    const uint id = words_of(a.ids, group_y()).at[piece];
    const bool known = id < a.table.rows;
    vec4 x[8];
    decode(TYPE, matrix_row(a.table, 0, known ? id : 0), unit, x);
    Words y = Words(address_of(a.y, group_y()) + 4 * piece * a.width);
    UNROLLED (uint i = 0; i < 8; i++) {
        const uint column = unit * GPU_UNIT + 4 * i + quarter;
        const float value = TYPE == TYPE_I32 ? x[i][quarter] : x[i][quarter] * a.scale;
        if (column < a.width) y.at[column] = known ? floatBitsToUint(value) : ~0u;
    }
}
