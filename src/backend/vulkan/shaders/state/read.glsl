// Reads rows of state, an octet of eight values at a time. `type` is a specialization constant.
// Fetching is apart from decoding, so that a thread can work while its next octets are on the way.
// It follows types.glsl.
#ifndef STATE_READ_GLSL
#define STATE_READ_GLSL

#include "place.glsl"

CONSTANT_ARRAY(ConstantPairs, uvec2, 8);

// What a type does not use takes no registers.
struct Octet {
    uvec4 body, more; // For codes, `more` is the scale, the offset and sixteen fifth bits.
    uint within;      // Its unit, from 0 to 3.
};

bool has_fifths(uint type) { return type == TYPE_Q5_0 || type == TYPE_Q5_1; }

uint fetch_half(uint type, gpu_state state, uint64_t place, uint unit, uint i)
{
    const Format f = format_of(type);
    const uint number = unit * (f.rest / 2) + i;
    return uint(ConstantHalves(half_at(state.rows, place, state.units * f.quads, number)).at[0]);
}

// Octet `first` + i of a run of `run`, a power of two that divides `first`. With a constant i, a
// run's loads are shared. Past the row's end, its last unit is repeated.
Octet fetch_octet(uint type, gpu_state state, uint64_t place, uint first, uint run, uint i)
{
    const uint unit = min(first / 4 + i / 4, state.units - 1), quads = format_of(type).quads;
    Octet x = Octet(uvec4(0), uvec4(0), (run < 4 ? first % 4 : 0) + i % 4);
    const uint quad = unit * quads + x.within * quads / 4;
    if (is_float_type(type)) {
        x.body = ConstantQuads(quad_at(state.rows, place, quad)).at[0];
        if (type == TYPE_F32) x.more = ConstantQuads(quad_at(state.rows, place, quad + 1)).at[0];
        return x;
    }
    x.body.xy = ConstantPairs(quad_at(state.rows, place, quad)).at[x.within % 2];
    x.more.x = fetch_half(type, state, place, unit, 0);
    if (has_offset(type)) x.more.y = fetch_half(type, state, place, unit, 1);
    if (has_fifths(type))
        x.more.z = fetch_half(type, state, place, unit, (has_offset(type) ? 2 : 1) + x.within / 2);
    return x;
}

// Its values 4 h to 4 h + 3. A scale times a code is exact.
vec4 decode_codes(uint type, Octet x, uint h)
{
    const ivec4 places = ivec4(0, 8, 16, 24);
    ivec4 codes = ivec4(x.body[h] >> x.within / 2 * 4) >> places & 15;
    if (type == TYPE_Q8_0) codes = ivec4(x.body[h]) << places.wzyx >> 24;
    if (type == TYPE_IQ4_NL)
        UNROLLED (uint i = 0; i < 4; i++) codes[i] = bitfieldExtract(int(levels[codes[i]]), 0, 8);
    if (has_fifths(type))
        codes |= ivec4(x.more.z >> x.within % 2 * 8 + 4 * h) << ivec4(4, 3, 2, 1) & 16;
    codes -= type == TYPE_Q4_0 ? 8 : type == TYPE_Q5_0 ? 16 : 0;
    const vec4 scaled = from_f16(x.more.x) * vec4(codes);
    return has_offset(type) ? scaled + from_f16(x.more.y) : scaled;
}

vec4 decode_octet(uint type, Octet x, uint h)
{
    if (type == TYPE_F32) return uintBitsToFloat(h == 0 ? x.body : x.more);
    if (is_half_type(type)) return widen(type, h == 0 ? x.body.xy : x.body.zw);
    return decode_codes(type, x, h);
}

// The whole group calls this before it decodes.
void prepare_types(uint keys, uint values) { prepare_type(keys == TYPE_IQ4_NL ? keys : values); }

#endif
