// Small blocks with one f16 scale, as in quant/unpack_plain.c. `u` is the unit within the block.

Unit unpack_Q1_0(Block b, uint u)
{
    const uint bits = body32(b, 4 * u);
    return scaled(minus(2 * spread_bits(bits), 1), minus(2 * spread_bits(bits >> 16), 1),
                  vec2(rest_f16(b, 0)));
}

Unit unpack_Q2_0(Block b, uint u)
{
    return scaled(minus(spread_pairs(body32(b, 8 * u)), 1),
                  minus(spread_pairs(body32(b, 8 * u + 4)), 1), vec2(rest_f16(b, 0)));
}

Unit from_nibbles(Block b, uint fifth, uint zero, float offset)
{
    const uvec4 nibbles = quad(b, 0);
    const uvec4 low = fields(nibbles, 0, 4) | spread_bits(fifth) << 4;
    const uvec4 high = fields(nibbles, 4, 4) | spread_bits(fifth >> 16) << 4;
    return Unit(zero == 0 ? low : minus(low, zero), zero == 0 ? high : minus(high, zero),
                vec2(rest_f16(b, 0)), vec2(offset));
}

Unit unpack_Q4_0(Block b, uint u) { return from_nibbles(b, 0, 8, 0); }
Unit unpack_Q4_1(Block b, uint u) { return from_nibbles(b, 0, 0, rest_f16(b, 2)); }
Unit unpack_Q5_0(Block b, uint u) { return from_nibbles(b, rest32(b, 2), 16, 0); }
Unit unpack_Q5_1(Block b, uint u) { return from_nibbles(b, rest32(b, 4), 0, rest_f16(b, 2)); }
Unit unpack_Q8_0(Block b, uint u) { return scaled(quad(b, 0), quad(b, 1), vec2(rest_f16(b, 0))); }

Unit unpack_IQ4_NL(Block b, uint u)
{
    const uvec4 nibbles = quad(b, 0);
    return scaled(iq4_codes(nibbles, 0), iq4_codes(nibbles, 4), vec2(rest_f16(b, 0)));
}
