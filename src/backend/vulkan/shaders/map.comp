#version 460
#include "common.glsl"
#include "functions.glsl"

layout(local_size_x = 64) in;
ARGUMENTS(gpu_map_arguments);

void main()
{
    const uint i = gl_GlobalInvocationID.x, row = gl_WorkGroupID.y;
    if (i >= a.y.width) return;
    const float x = floats_of(a.x, row).at[i];
    floats_of(a.y, row).at[i] = apply(a.function, x * a.before) * a.after + a.offset;
}
