// MXFP4, NVFP4 and the ROCmFPx family, as in quant/unpack_minifloat.c.

float half_e8m0(uint bits)
{
    return uintBitsToFloat(bits < 2 ? 0x00200000u << bits : bits - 1 << 23);
}
float half_e4m3(uint bits) { return bits == 0x7f ? 0 : unpackHalf2x16((bits & 0x7f) << 7).x * 128; }
vec2 two_scales(uint bytes) { return vec2(half_e4m3(bytes & 255), half_e4m3(bytes >> 8)); }

// The magnitudes are 0, 1, 2, 3, 4, 6, 8, and then 10 + `extra`.
uvec4 fp4_codes(uvec4 nibbles, uint extra)
{
    const uvec4 m = nibbles & 7 * ONES, steep = (m >> 2 & ONES) * 3 & m;
    return with_signs(m + steep + (m + ONES >> 3 & ONES) * extra, nibbles >> 3 & ONES);
}

Unit from_fp4(Block b, uint extra, vec2 scale)
{
    const uvec4 nibbles = quad(b, 0);
    return scaled(fp4_codes(nibbles, extra), fp4_codes(nibbles >> 4, extra), scale);
}

Unit unpack_MXFP4(Block b, uint u) { return from_fp4(b, 2, vec2(half_e8m0(rest8(b, 0)))); }
Unit unpack_Q4_0_ROCMFP4(Block b, uint u) { return from_fp4(b, 0, two_scales(rest16(b, 0))); }
Unit unpack_Q4_0_ROCMFP4_FAST(Block b, uint u)
{
    return from_fp4(b, 0, vec2(half_e4m3(rest8(b, 0))));
}

Unit unpack_NVFP4(Block b, uint u)
{
    const uvec4 nibbles = quad(b, u), shifts = uvec4(0, 0, 4, 4);
    return scaled(fp4_codes(nibbles.xyxy >> shifts, 2), fp4_codes(nibbles.zwzw >> shifts, 2),
                  two_scales(rest16(b, 2 * u)));
}

Unit unpack_Q4_0_ROCMI4(Block b, uint u)
{
    const uvec4 nibbles = quad(b, 0) ^ 0x88888888u;
    return scaled(minus(fields(nibbles, 0, 4), 8), minus(fields(nibbles, 4, 4), 8),
                  vec2(half_e4m3(rest8(b, 0))));
}

Unit unpack_Q8_0_ROCMFPX(Block b, uint u)
{
    return scaled(quad(b, 0), quad(b, 1), vec2(half_e4m3(rest8(b, 0))));
}

// Sixteen fields of a stream of `width` bits each, which begins at byte `at`.
uvec4 stream(Block b, uint at, uint width)
{
    uvec4 bytes = uvec4(0);
    UNROLLED (uint i = 0; i < 4; i++) {
        const uint bit = 4 * width * i;
        const uvec4 f = four_fields(rest32(b, at + bit / 16 * 2) >> bit % 16, width);
        bytes[i] = f.x | f.y << 8 | f.z << 16 | f.w << 24;
    }
    return bytes;
}

// -4, -1, 1, 4
uvec4 rocm_q2_codes(uvec4 d) { return minus(3 * d - (d >> 1 & ONES), 4); }

// A sign, and 0, 1, 2 or 4.
uvec4 rocm_q3_codes(uvec4 d)
{
    return with_signs((d & 3 * ONES) + (d & d >> 1 & ONES), d >> 2 & ONES);
}

// A sign and a magnitude, where minus zero is -32.
uvec4 rocm_q6_codes(uvec4 d)
{
    const uvec4 m = d & 31 * ONES;
    return with_signs(m | d & 32 * ONES - m & 32 * ONES, d >> 5 & ONES);
}

Unit unpack_Q2_0_ROCMFPX(Block b, uint u)
{
    return scaled(rocm_q2_codes(spread_pairs(rest32(b, 0))),
                  rocm_q2_codes(spread_pairs(rest32(b, 4))), two_scales(rest16(b, 8)));
}

Unit unpack_Q3_0_ROCMFPX(Block b, uint u)
{
    return scaled(rocm_q3_codes(stream(b, 0, 3)), rocm_q3_codes(stream(b, 6, 3)),
                  two_scales(rest16(b, 12)));
}

Unit unpack_Q6_0_ROCMFPX(Block b, uint u)
{
    return scaled(rocm_q6_codes(stream(b, 0, 6)), rocm_q6_codes(stream(b, 12, 6)),
                  two_scales(rest16(b, 24)));
}
