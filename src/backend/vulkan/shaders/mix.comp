#version 460
// Mixes streams. With one output, it is also the weighted sum of a token's experts.
#include "common.glsl"

layout(local_size_x = 64) in;
ARGUMENTS(gpu_mix_arguments);

void main()
{
    const uint at = gl_GlobalInvocationID.x, row = gl_WorkGroupID.y;
    if (at >= a.y.width) return;
    const uint width = a.y.width / a.outputs, j = at / width;
    float sum = 0;
    for (uint i = 0; i < a.inputs; i++) {
        const uint factor = a.transposed != 0 ? i * a.outputs + j : j * a.inputs + i;
        sum +=
            floats_of(a.factors, row).at[factor] * floats_of(a.x, row).at[i * width + at % width];
    }
    floats_of(a.y, row).at[at] = sum;
}
