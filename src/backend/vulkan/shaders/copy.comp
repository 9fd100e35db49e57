#version 460
// Copies `pieces` runs of `size` words, which start a step apart on either side.
#include "common.glsl"

layout(local_size_x = 64) in;
ARGUMENTS(gpu_copy_arguments);

void main()
{
    const uint piece = gl_GlobalInvocationID.x / a.size, i = gl_GlobalInvocationID.x % a.size;
    const uint row = gl_WorkGroupID.y;
    if (piece >= a.pieces) return;
    words_of(a.y, row).at[piece * a.y_step + i] = words_of(a.x, row).at[piece * a.x_step + i];
}
