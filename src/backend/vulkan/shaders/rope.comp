#version 460
// Rotary positions. An angle is a 64-bit fraction of a turn, which wraps by itself, so it stays
// accurate at any position without double precision.
#include "common.glsl"

layout(local_size_x = 64) in;
ARGUMENTS(gpu_rope_arguments);

// The cosine and sine of `phase` / 2^32 turns. The device's own are good to only 11 bits.
vec2 turn(uint phase)
{
    const uint quarter = phase + 0x20000000u >> 30;
    const float x = float(int(phase - (quarter << 30))) * (6.283185307 / 4294967296.0), s = x * x;
    const float cosine = 1 + s * (-1.0 / 2 + s * (1.0 / 24 + s * (-1.0 / 720 + s / 40320)));
    const float sine = x + x * s * (-1.0 / 6 + s * (1.0 / 120 + s * (-1.0 / 5040 + s / 362880)));
    const vec2 near = quarter % 2 == 0 ? vec2(cosine, sine) : vec2(-sine, cosine);
    return quarter < 2 ? near : -near;
}

void main()
{
    const uint at = gl_GlobalInvocationID.x, row = gl_WorkGroupID.y;
    if (at >= a.y.width) return;
    Floats x = floats_of(a.x, row);
    const uint i = at % a.head_size - a.offset, pairs = a.dims / 2;
    float y = x.at[at];
    if (i < a.dims) {
        const bool adjacent = a.adjacent != 0, second = adjacent ? i % 2 != 0 : i >= pairs;
        const uint pair = adjacent ? i / 2 : i % pairs, apart = adjacent ? 1 : pairs;
        const uint position = Rows(a.rows).at[row].position / a.stride * a.stride;
        const vec2 t = turn(uint(Longs(a.frequencies).at[pair] * position >> 32)) * a.magnitude;
        const float partner = x.at[second ? at - apart : at + apart];
        y = y * t.x + partner * (second != (a.inverse != 0) ? t.y : -t.y);
    }
    floats_of(a.y, row).at[at] = y;
}
