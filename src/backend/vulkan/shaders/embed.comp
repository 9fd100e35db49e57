#version 460
// An invocation decodes one unit of one row. An id outside the table gives NaN, or -1.
#include "common.glsl"
#include "types.glsl"

layout(local_size_x = 64) in;
layout(constant_id = 0) const uint TYPE = 0;
ARGUMENTS(gpu_embed_arguments);

void main()
{
    prepare_type(TYPE);
    const uint piece = gl_GlobalInvocationID.x / a.table.units, row = gl_WorkGroupID.y;
    const uint unit = gl_GlobalInvocationID.x % a.table.units;
    if (piece >= a.ids.width) return;
    const uint id = words_of(a.ids, row).at[piece];
    const Row stored = matrix_row(a.table, 0, min(id, a.table.rows - 1));
    vec4 x[8];
    if (TYPE != I32) decode(TYPE, stored, unit, x);
    for (uint i = 0; i < min(GPU_UNIT, a.width - unit * GPU_UNIT); i++) {
        const uint word = TYPE == I32 ? body32(block_of(Format(1, 8, 0), stored, unit), 4 * i)
                                      : floatBitsToUint(x[i / 4][i % 4] * a.scale);
        words_of(a.y, row).at[piece * a.width + unit * GPU_UNIT + i] =
            id < a.table.rows ? word : ~0u;
    }
}
