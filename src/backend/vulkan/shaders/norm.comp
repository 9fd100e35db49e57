#version 460
// A workgroup normalises one group of values. A delta net's output is also gated here, in place.
#include "common.glsl"
#include "functions.glsl"

layout(local_size_x_id = 0) in;
ARGUMENTS(gpu_norm_arguments);

#include "sums.glsl"

const uint RMS = 0, L2 = 1, LAYER = 2;

void main()
{
    const uint row = gl_WorkGroupID.y, step = gl_WorkGroupSize.x,
               start = gl_WorkGroupID.x * a.group;
    const uint first = start + gl_LocalInvocationIndex, end = start + a.group;
    Floats x = floats_of(a.x, row);

    float mean = 0, squares = 0;
    if (a.kind == LAYER) {
        for (uint i = first; i < end; i += step) mean += x.at[i];
        mean = workgroup_sum(mean) / a.group;
    }
    for (uint i = first; i < end; i += step) {
        const float centred = x.at[i] - mean;
        squares += centred * centred;
    }
    squares = workgroup_sum(squares);
    const float factor = inversesqrt((a.kind == L2 ? squares : squares / a.group) + a.epsilon);

    const uint shift = start - start % a.weight_size;
    for (uint i = first; i < end; i += step) {
        float y = (x.at[i] - mean) * factor;
        if (a.weight != 0) y *= Vector(a.weight).at[i - shift];
        if (a.bias != 0) y += Vector(a.bias).at[i - shift];
        if (a.gate.address != 0) y *= apply(a.gate_function, floats_of(a.gate, row).at[i]);
        floats_of(a.y, row).at[i] = y;
    }
}
