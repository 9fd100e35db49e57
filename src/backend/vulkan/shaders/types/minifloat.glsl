// MXFP4, NVFP4 and the ROCmFPx family, as in quant/unpack_minifloat.c.

float half_e8m0(uint bits) { return intBitsToFloat(max(int(bits) - 1 << 23, int(bits) + 1 << 21)); }
float half_e4m3(uint bits) { return bits == 0x7f ? 0 : from_f16((bits & 0x7f) << 7) * 128; }
vec2 two_scales(uint bytes) { return vec2(half_e4m3(bytes & 255), half_e4m3(bytes >> 8)); }

uint only_byte(const Packed p) { return field(p.words.x, 8, p.words.y); }

// The magnitudes are 0, 1, 2, 3, 4, 6, 8, and then 12 or, if not `steep`, 10. They fit their
// nibbles even when negated, so eight are made at once. The nibble above a negative one is all
// ones.
Unit from_fp4(uvec4 nibbles, bool steep, vec2 scale)
{
    const uint NIBBLES = 0x11111111u, LOW = 15 * ONES;
    const uvec4 m = nibbles & 7 * NIBBLES, large = nibbles >> 2 & NIBBLES;
    const uvec4 size = m + (3 * large & m) + (steep ? (m + NIBBLES & 8 * NIBBLES) >> 2 : uvec4(0));
    const uvec4 negative = m + 7 * NIBBLES & nibbles & 8 * NIBBLES,
                above = (negative << 1) - (negative >> 3);
    const uvec4 codes = (size ^ above) + (negative >> 3);
    return scaled(codes & LOW | above << 4 & ~LOW, codes >> 4 & LOW | above & ~LOW, scale);
}

Unit unpack_MXFP4(const Packed p) { return from_fp4(p.low, true, vec2(half_e8m0(only_byte(p)))); }
Unit unpack_Q4_0_ROCMFP4(const Packed p) { return from_fp4(p.low, false, two_scales(p.words.x)); }

Unit unpack_Q4_0_ROCMFP4_FAST(const Packed p)
{
    return from_fp4(p.low, false, vec2(half_e4m3(only_byte(p))));
}

Packed fetch_NVFP4(const Block b, uint u)
{
    return with_words(quad(b, u), uvec4(rest16(b, 2 * u)));
}

Unit unpack_NVFP4(const Packed p)
{
    const Unit x = from_fp4(p.low, true, two_scales(p.words.x));
    return scaled(uvec4(x.low.xy, x.high.xy), uvec4(x.low.zw, x.high.zw), x.scale);
}

Unit unpack_Q4_0_ROCMI4(const Packed p)
{
    const uvec4 nibbles = p.low ^ 0x88888888u;
    return scaled(minus(fields(nibbles, 4, 0, 0), 8), minus(fields(nibbles, 4, 1, 0), 8),
                  vec2(half_e4m3(only_byte(p))));
}

Unit unpack_Q8_0_ROCMFPX(const Packed p)
{
    return scaled(p.low, p.high, vec2(half_e4m3(only_byte(p))));
}

// Sixteen fields of `width` bits, from a stream of words.
uvec4 stream(uvec3 words, uint width)
{
    uvec4 bytes = uvec4(0);
    UNROLLED (uint i = 0; i < 4; i++) {
        const uint bit = 4 * width * i, next = words[min(bit / 32 + 1, 2)] << 1 << 31 - bit % 32;
        const uvec4 f = four_fields(words[bit / 32] >> bit % 32 | next, width);
        bytes[i] = f.x | f.y << 8 | f.z << 16 | f.w << 24;
    }
    return bytes;
}

uvec2 joined(uvec4 halves) { return halves.xz | halves.yw << 16; }

// -4, -1, 1, 4
uvec4 rocm_q2_codes(uvec4 d) { return minus(3 * d - (d >> 1 & ONES), 4); }

Unit unpack_Q2_0_ROCMFPX(const Packed p)
{
    const uvec2 words = joined(p.words);
    return scaled(rocm_q2_codes(spread_pairs(words.x)), rocm_q2_codes(spread_pairs(words.y)),
                  two_scales(p.low.x));
}

// A sign, and 0, 1, 2 or 4.
uvec4 rocm_q3_codes(uvec4 halves)
{
    const uvec4 d = stream(joined(halves).xyy, 3);
    return with_signs((d & 3 * ONES) + (d & d >> 1 & ONES), d >> 2 & ONES);
}

Unit unpack_Q3_0_ROCMFPX(const Packed p)
{
    return scaled(rocm_q3_codes(p.words), rocm_q3_codes(uvec4(p.words.w, p.low.xyz)),
                  two_scales(p.low.z));
}

// A sign and a magnitude, where minus zero is -32.
uvec4 rocm_q6_codes(uvec3 words)
{
    const uvec4 d = stream(words, 6), m = d & 31 * ONES;
    return with_signs(m | d & 32 * ONES - m & 32 * ONES, d >> 5 & ONES);
}

Unit unpack_Q6_0_ROCMFPX(const Packed p)
{
    return scaled(rocm_q6_codes(uvec3(joined(p.words), joined(p.low).x)),
                  rocm_q6_codes(uvec3(joined(p.low).y, joined(p.high))), two_scales(p.low_tops.x));
}
