// The K types, IQ4_XS and the ternary types, as in quant/unpack_super.c. A scale times a sub-scale
// is exact in f32.

uvec2 two_bytes(uint bytes) { return uvec2(bytes, bytes >> 8) & 255; }

// Half `h` of unit `u`, where runs of 32 bytes from quad `first` on are read in layers of `width`.
uvec4 layered(Block b, uint first, uint width, uint u, uint h)
{
    const uint layers = 8 / width;
    return fields(quad(b, first + u / layers * 2 + h), u % layers * width, width);
}

Unit unpack_Q2_K(Block b, uint u)
{
    const uvec2 nibbles = two_bytes(body16(b, 2 * u));
    return Unit(layered(b, 1, 2, u, 0), layered(b, 1, 2, u, 1), rest_f16(b, 0) * vec2(nibbles & 15),
                -rest_f16(b, 2) * vec2(nibbles >> 4));
}

Unit unpack_Q3_K(Block b, uint u)
{
    const uvec2 nibbles = two_bytes(rest16(b, 2 * u % 8)) >> u / 4 * 4 & 15;
    const uvec2 tops = two_bytes(rest16(b, 8 + 2 * u % 4)) >> u / 2 * 2 & 3;
    return scaled(minus(layered(b, 2, 2, u, 0) | layered(b, 0, 1, u, 0) << 2, 4),
                  minus(layered(b, 2, 2, u, 1) | layered(b, 0, 1, u, 1) << 2, 4),
                  rest_f16(b, 12) * vec2(ivec2(nibbles | tops << 4) - 32));
}

Unit with_k_header(Block b, uint u, uvec4 low, uvec4 high)
{
    const uvec4 header = quad(b, 0);
    const uvec3 bytes = header.yzw >> 8 * (u % 4) & 255;
    const uvec2 late = uvec2(bytes.z & 15, bytes.z >> 4) | bytes.xy >> 6 << 4;
    const vec2 both = unpackHalf2x16(header.x) * vec2(u < 4 ? bytes.xy & 63 : late);
    return Unit(low, high, both.xx, -both.yy);
}

Unit unpack_Q4_K(Block b, uint u)
{
    return with_k_header(b, u, layered(b, 1, 4, u, 0), layered(b, 1, 4, u, 1));
}

Unit unpack_Q5_K(Block b, uint u)
{
    return with_k_header(b, u, layered(b, 3, 4, u, 0) | layered(b, 1, 1, u, 0) << 4,
                         layered(b, 3, 4, u, 1) | layered(b, 1, 1, u, 1) << 4);
}

Unit unpack_Q6_K(Block b, uint u)
{
    const uint first = u / 4 * 4 + u % 2 * 2, shift = u / 2 % 2 * 4;
    const ivec2 sub_scales = ivec2(two_bytes(body16(b, 192 + 2 * u)) ^ 128) - 128;
    return scaled(minus(fields(quad(b, first), shift, 4) | layered(b, 8, 2, u, 0) << 4, 32),
                  minus(fields(quad(b, first + 1), shift, 4) | layered(b, 8, 2, u, 1) << 4, 32),
                  rest_f16(b, 0) * vec2(sub_scales));
}

Unit unpack_IQ4_XS(Block b, uint u)
{
    const uint nibble = rest16(b, 4 + u / 4 * 2) >> u % 4 * 4 & 15, top = rest16(b, 2) >> 2 * u & 3;
    const uvec4 nibbles = quad(b, u);
    return scaled(iq4_codes(nibbles, 0), iq4_codes(nibbles, 4),
                  vec2(rest_f16(b, 0) * (int(nibble | top << 4) - 32)));
}

// The base-3 digit of each byte that multiplying it by `power` brings to the front.
uvec4 trits(uvec4 bytes, uvec4 power)
{
    const uint EVEN = 0x00ff00ff;
    const uvec4 even = ((bytes & EVEN) * power & EVEN) * 3,
                odd = ((bytes >> 8 & EVEN) * power & EVEN) * 3;
    return minus(even >> 8 & EVEN | odd & ~EVEN, 1);
}

uvec4 power_of_3(uint n) { return uvec4(n == 4 ? 81 : 0x1b090301 >> 8 * (n % 4) & 255); }

Unit unpack_TQ1_0(Block b, uint u)
{
    const uint digit = u < 5 ? u : 2 * (u - 5);
    const uvec4 low = trits(quad(b, u < 5 ? 0 : 2), power_of_3(digit));
    const uvec4 high = u == 7 ? trits(uvec4(rest32(b, 0)), uvec4(1, 3, 9, 27))
                              : trits(quad(b, u < 5 ? 1 : 2), power_of_3(u < 5 ? u : digit + 1));
    return scaled(low, high, vec2(rest_f16(b, 4)));
}

Unit unpack_TQ2_0(Block b, uint u)
{
    return scaled(minus(layered(b, 0, 2, u, 0), 1), minus(layered(b, 0, 2, u, 1), 1),
                  vec2(rest_f16(b, 0)));
}
