#version 460
// Readies the inputs of a product; an invocation takes one unit. For float weights that is eight
// quads of floats. Otherwise it is two quads of codes, quantized as on the CPU, and one of floats:
// the scale, then the scaled sums of the whole, the low half and the high half.
#include "common.glsl"

layout(local_size_x = 64) in;
layout(constant_id = 0) const uint SPAN = 1; // Units that share a scale; 0 for floats.
ARGUMENTS(gpu_stage_arguments);

shared uint peaks[64];

void main()
{
    const uint id = gl_LocalInvocationIndex, total = a.items * a.units;
    const uint own = (gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x) * 64 + id;
    const uint at = min(own, total - 1), item = at / a.units;
    vec4 x[8];
    load_unit(a.x, item / a.pieces, item % a.pieces, a.columns, at % a.units * GPU_UNIT, x);
    Quads staged = Quads(a.staged + uint64_t(at) * (SPAN == 0 ? 128 : 48));
    if (SPAN == 0) {
        if (own < total)
            UNROLLED (uint i = 0; i < 8; i++) staged.at[i] = floatBitsToUint(x[i]);
        return;
    }

    uvec4 bits = uvec4(0); // NaN has the largest bits, and so ends up in the scale.
    UNROLLED (uint i = 0; i < 8; i++) bits = max(bits, floatBitsToUint(x[i]) & 0x7fffffff);
    uint peak = max(max(bits.x, bits.y), max(bits.z, bits.w));
    if (SPAN > 1) {
        peaks[id] = peak;
        barrier();
        for (uint i = 0; i < SPAN; i++) peak = max(peak, peaks[id - id % max(SPAN, 1) + i]);
    }
    const float largest = uintBitsToFloat(peak), inverse = largest > 7.9e-31 ? 127 / largest : 0;

    uvec4 codes[2];
    ivec2 sums = ivec2(0);
    UNROLLED (uint i = 0; i < 8; i++) {
        const ivec4 code = ivec4(roundEven(x[i] * inverse));
        const uvec4 bytes = uvec4(code & 255) << uvec4(0, 8, 16, 24);
        codes[i / 4][i % 4] = bytes.x | bytes.y | bytes.z | bytes.w;
        sums[i / 4] += code.x + code.y + code.z + code.w;
    }
    if (own >= total) return;
    staged.at[0] = codes[0];
    staged.at[1] = codes[1];
    staged.at[2] = floatBitsToUint(largest / 127 * vec4(1, sums.x + sums.y, sums));
}
