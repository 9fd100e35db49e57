#version 460
// An invocation encodes one unit of a token's row, as quant/encode.c does, into its page.
#define CACHE_TYPES_ONLY
#include "common.glsl"
#include "types.glsl"

layout(local_size_x = 64) in;
layout(constant_id = 0) const uint TYPE = 0;
ARGUMENTS(gpu_store_arguments);

// A device may round packHalf2x16 in any way, and does not clamp.
uint to_f16(float x)
{
    const uint sign = floatBitsToUint(x) >> 16 & 0x8000, rest = floatBitsToUint(x) & 0x7fffffff;
    const uint normal = min(rest - (112u << 23) + 0xfff + (rest >> 13 & 1) >> 13, 0x7bff);
    const uint denormal = uint(roundEven(min(abs(x), 1) * 16777216));
    return sign | (rest > 0x7f800000 ? 0x7e00 : rest < 0x38800000 ? denormal : normal);
}

uint to_bf16(float x)
{
    const uint bits = floatBitsToUint(x);
    return (bits & 0x7fffffff) > 0x7f800000 ? bits >> 16 | 0x40
                                            : bits + 0x7fff + (bits >> 16 & 1) >> 16;
}

uint narrow(vec2 x)
{
    return TYPE == F16 ? to_f16(x.x) | to_f16(x.y) << 16 : to_bf16(x.x) | to_bf16(x.y) << 16;
}

void put_quad(Block b, uint i, uvec4 words) { Quads(b.tile).at[b.body + i * b.height] = words; }
void put_rest(Block b, uint at, uint bits)
{
    Halves(b.tile).at[b.rest / 2 + at / 2 * b.height] = uint16_t(bits);
}

float inverse_of(float scale) { return abs(scale) > 7.9e-31 ? 1 / scale : 0; }

void store_floats(Block b, vec4 x[8])
{
    if (TYPE == F32)
        UNROLLED (uint i = 0; i < 8; i++) put_quad(b, i, floatBitsToUint(x[i]));
    else
        UNROLLED (uint i = 0; i < 8; i += 2)
            put_quad(
                b, i / 2,
                uvec4(narrow(x[i].xy), narrow(x[i].zw), narrow(x[i + 1].xy), narrow(x[i + 1].zw)));
}

void store_codes(Block b, vec4 x[8])
{
    const bool ranged = TYPE == Q4_1 || TYPE == Q5_1, five = TYPE == Q5_0 || TYPE == Q5_1;
    const float levels = five ? 32.0 : 16.0;
    float peak = 0, low = x[0].x, high = low; // The peak is the first of the largest, or NaN.
    UNROLLED (uint i = 0; i < GPU_UNIT; i++) {
        const float value = x[i / 4][i % 4];
        if ((floatBitsToUint(value) & 0x7fffffff) > (floatBitsToUint(peak) & 0x7fffffff))
            peak = value;
        low = min(low, value);
        high = max(high, value);
    }
    float scale = TYPE == Q8_0     ? abs(peak) / 127
                  : TYPE == IQ4_NL ? peak / -127
                                   : peak / (-levels / 2);
    if (ranged) scale = isnan(peak) ? peak : (high - low) / (levels - 1);
    const float factor = inverse_of(scale);

    uvec4 codes[2];
    uint fifth = 0;
    vec4 along = vec4(0), length = vec4(0);
    UNROLLED (uint i = 0; i < 8; i++) {
        precise vec4 y = (ranged ? x[i] - low : x[i]) * factor;
        ivec4 code = ivec4(clamp(y + (ranged ? 0.5 : levels / 2 + 0.5), 0, levels - 1));
        if (TYPE == Q8_0) code = ivec4(clamp(y + sign(y) * 0.49999997, -127, 127));
        if (TYPE == IQ4_NL) {
            vec4 level = vec4(IQ4_LEVELS[0]);
            code = ivec4(0);
            ROLLED (uint l = 1; l < 16; l++) {
                const bvec4 above =
                    greaterThanEqual(y, vec4(IQ4_LEVELS[l - 1] + IQ4_LEVELS[l]) / 2);
                code += ivec4(above);
                level = mix(level, vec4(IQ4_LEVELS[l]), above);
            }
            along += level * x[i];
            length += level * level;
        }
        const uvec4 bytes = uvec4(code & 255) << uvec4(0, 8, 16, 24);
        const uvec4 tops = uvec4(code >> 4 & 1) << uvec4(0, 1, 2, 3);
        codes[i / 4][i % 4] = bytes.x | bytes.y | bytes.z | bytes.w;
        fifth |= (tops.x | tops.y | tops.z | tops.w) << 4 * i;
    }
    if (TYPE == IQ4_NL) scale = dot(along, vec4(1)) / dot(length, vec4(1));

    put_rest(b, 0, to_f16(scale));
    if (ranged) put_rest(b, 2, to_f16(low));
    if (five)
        UNROLLED (uint i = 0; i < 2; i++)
            put_rest(b, (ranged ? 4 : 2) + 2 * i, fifth >> 16 * i & 0xffff);
    if (TYPE == Q8_0)
        UNROLLED (uint i = 0; i < 2; i++) put_quad(b, i, codes[i]);
    else put_quad(b, 0, fields(codes[0], 0, 4) | fields(codes[1], 0, 4) << 4);
}

void main()
{
    const uint units = ceil_div(a.state.width, GPU_UNIT), token = gl_WorkGroupID.y;
    const uint part = gl_GlobalInvocationID.x / units, unit = gl_GlobalInvocationID.x % units;
    const uint position = Rows(a.rows).at[token].position;
    if (part >= a.parts || (position + 1) % a.state.stride != 0) return;
    vec4 x[8];
    load_unit(a.x, token, part, a.state.width, unit * GPU_UNIT, x);
    const Row row = state_row(a.state, a.rows, token, part, position / a.state.stride);
    const Block b = block_of(format_of(TYPE), row, unit);
    if (IS_FLOAT(TYPE)) store_floats(b, x);
    else store_codes(b, x);
}
