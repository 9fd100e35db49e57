#version 460
#include "common.glsl"

layout(local_size_x = 64) in;
ARGUMENTS(gpu_dot_arguments);

#include "sums.glsl"

void main()
{
    const uint piece = gl_WorkGroupID.x, row = gl_WorkGroupID.y, size = a.x.width / a.y.width;
    float sum = 0;
    for (uint i = piece * size + gl_LocalInvocationIndex; i < (piece + 1) * size; i += 64)
        sum += floats_of(a.x, row).at[i] * floats_of(a.other, row).at[i];
    sum = workgroup_sum(sum);
    if (gl_LocalInvocationIndex == 0) floats_of(a.y, row).at[piece] = sum;
}
