// IQ1, IQ2 and IQ3, as in quant/unpack_codebook.c. A unit is four octets. The codebooks stay in
// their compact form, a few KiB that live in the cache, and digits become levels by arithmetic.

uvec4 four_fields(uint bits, uint width)
{
    return uvec4(bits) >> uvec4(0, 1, 2, 3) * width & (1u << width) - 1;
}
vec2 odd(uvec2 stored) { return vec2(2 * stored + 1); }

uvec4 entries(Block b, uvec4 index)
{
    ConstantHalves book = ConstantHalves(b.codebook);
    return uvec4(uint(book.at[index.x]), uint(book.at[index.y]), uint(book.at[index.z]),
                 uint(book.at[index.w]));
}

// Seven signs of each octet, made eight, as one word.
uint complete_signs(uvec4 seven)
{
    const uvec4 eight = (seven | uvec4(bitCount(seven) & 1) << 7) << uvec4(0, 8, 16, 24);
    return eight.x | eight.y | eight.z | eight.w;
}

// `down` is 1 for the octets that are shifted down.
Unit from_iq1(Block b, uvec4 index, uvec4 down, vec2 scale)
{
    const uvec4 octets = entries(b, index), lift = (1 - down) * (2 * ONES);
    return scaled(minus(8 * spread_pairs(octets.x | octets.y << 16) + lift.xxyy, 9),
                  minus(8 * spread_pairs(octets.z | octets.w << 16) + lift.zzww, 9), scale / 8);
}

Unit unpack_IQ1_S(Block b, uint u)
{
    const uint word = body16(b, 32 + 2 * u);
    return from_iq1(b, four_fields(body32(b, 4 * u), 8) | four_fields(word, 3) << 8,
                    uvec4(word >> 15), rest_f16(b, 0) * odd(uvec2(word >> 12 & 7)));
}

Unit unpack_IQ1_M(Block b, uint u)
{
    uint scale = 0;
    UNROLLED (uint i = 0; i < 4; i++) scale |= rest16(b, 2 * i) >> 12 << 4 * i;
    const uvec4 nibbles = four_fields(body16(b, 32 + 2 * u), 4);
    const uvec2 sub_scales = four_fields(rest16(b, u / 2 * 2) >> u % 2 * 6, 3).xy;
    return from_iq1(b, four_fields(body32(b, 4 * u), 8) | (nibbles & 7) << 8, nibbles >> 3,
                    unpackHalf2x16(scale).x * odd(sub_scales));
}

// The levels are 8, 25 and 43.
uvec4 iq2_codes(uint digits, uint signs)
{
    const uvec4 d = spread_pairs(digits);
    return with_signs(8 * ONES + 17 * d + (d >> 1 & ONES), spread_bits(signs));
}

Unit from_iq2(Block b, uvec4 index, uint signs, uvec2 sub_scales)
{
    const uvec4 octets = entries(b, index);
    return scaled(iq2_codes(octets.x | octets.y << 16, signs),
                  iq2_codes(octets.z | octets.w << 16, signs >> 16),
                  rest_f16(b, 0) / 8 * odd(sub_scales));
}

Unit unpack_IQ2_XXS(Block b, uint u)
{
    const uint word = body32(b, 8 * u + 4);
    return from_iq2(b, four_fields(body32(b, 8 * u), 8), complete_signs(four_fields(word, 7)),
                    uvec2(word >> 28));
}

Unit unpack_IQ2_XS(Block b, uint u)
{
    const uvec2 words = uvec2(body32(b, 8 * u), body32(b, 8 * u + 4));
    const uvec4 octets = words.xxyy >> uvec4(0, 16, 0, 16) & 0xffff;
    return from_iq2(b, octets & 511, complete_signs(octets >> 9),
                    four_fields(rest8(b, 2 + u), 4).xy);
}

Unit unpack_IQ2_S(Block b, uint u)
{
    return from_iq2(b, four_fields(body32(b, 4 * u), 8) | four_fields(body8(b, 64 + u), 2) << 8,
                    body32(b, 32 + 4 * u), four_fields(body8(b, 72 + u), 4).xy);
}

// The sixteen digits of four entries.
uvec4 iq3_digits(Block b, uvec4 index)
{
    uvec4 d = entries(b, index);
    d = (d | d << 8) & 0x00ff00ff;
    return (d | d << 4) & 7 * ONES;
}

// Half of the levels: 2, 6 and so on to 26, then 31.
uvec4 iq3_xxs_codes(Block b, uint indices, uint signs)
{
    const uvec4 d = iq3_digits(b, four_fields(indices, 8));
    return with_signs(2 * ONES + 4 * d + (d + ONES >> 3 & ONES), spread_bits(signs));
}

Unit unpack_IQ3_XXS(Block b, uint u)
{
    const uint word = body32(b, 64 + 4 * u), signs = complete_signs(four_fields(word, 7));
    return scaled(iq3_xxs_codes(b, body32(b, 8 * u), signs),
                  iq3_xxs_codes(b, body32(b, 8 * u + 4), signs >> 16),
                  rest_f16(b, 0) / 2 * odd(uvec2(word >> 28)));
}

uvec4 iq3_s_codes(Block b, uint indices, uint tops, uint signs)
{
    const uvec4 d = iq3_digits(b, four_fields(indices, 8) | four_fields(tops, 1) << 8);
    return with_signs(2 * d + ONES, spread_bits(signs));
}

Unit unpack_IQ3_S(Block b, uint u)
{
    const uint tops = rest8(b, 2 + u), sub_scale = rest16(b, 42 + u / 4 * 2) >> u % 4 * 4 & 15;
    return scaled(iq3_s_codes(b, body32(b, 8 * u), tops, rest16(b, 10 + 4 * u)),
                  iq3_s_codes(b, body32(b, 8 * u + 4), tops >> 4, rest16(b, 12 + 4 * u)),
                  rest_f16(b, 0) * odd(uvec2(sub_scale)));
}
