#version 460
#include "common.glsl"

layout(local_size_x = 64) in;
ARGUMENTS(gpu_binary_arguments);

void main()
{
    const uint i = gl_GlobalInvocationID.x, row = gl_WorkGroupID.y;
    if (i >= a.y.width) return;
    const float x = floats_of(a.x, row).at[i];
    const float other = floats_of(a.other, row).at[i / a.repeat % a.other.width];
    floats_of(a.y, row).at[i] = a.multiplies != 0 ? x * other : x + other;
}
