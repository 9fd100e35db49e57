// Small blocks with one f16 scale, as in quant/unpack_plain.c.

// Of a block that is one unit, each two bytes of the rest get a word: first in `words`, and then
// in `low`, `high` and `low_tops`, where there is no body. A single byte is loaded with its
// neighbour's, and the next word says which is which.
Packed fetch_whole(const Format f, const Block b, uint line)
{
    uvec4 words[4] = {uvec4(0, line % 2, 0, 0), uvec4(0), uvec4(0), uvec4(0)};
    UNROLLED (uint i = 0; i < 13; i++)
        if (2 * i < f.rest) words[i / 4][i % 4] = rest16(b, 2 * i);
    if (f.quads > 0) words[1] = quad(b, 0);
    if (f.quads > 1) words[2] = quad(b, 1);
    return Packed(words[1], words[2], words[3], uvec4(0), words[0]);
}

Packed with_words(uvec4 low, uvec4 words)
{
    return Packed(low, uvec4(0), uvec4(0), uvec4(0), words);
}

Packed fetch_Q1_0(const Block b, uint u)
{
    return with_words(uvec4(body32(b, 4 * u)), uvec4(rest16(b, 0)));
}

Unit unpack_Q1_0(const Packed p)
{
    return scaled(minus(2 * spread_bits(p.low.x), 1), minus(2 * spread_bits(p.low.x >> 16), 1),
                  vec2(from_f16(p.words.x)));
}

Packed fetch_Q2_0(const Block b, uint u)
{
    return with_words(uvec4(body32(b, 8 * u), body32(b, 8 * u + 4), 0, 0), uvec4(rest16(b, 0)));
}

Unit unpack_Q2_0(const Packed p)
{
    return scaled(minus(spread_pairs(p.low.x), 1), minus(spread_pairs(p.low.y), 1),
                  vec2(from_f16(p.words.x)));
}

// `fifths` are each half's fifth bits. A type without a `zero` has an offset.
Unit from_nibbles(const Packed p, uvec2 fifths, uint zero)
{
    const uvec4 low = fields(p.low, 4, 0, 0) | spread_bits(fifths.x) << 4;
    const uvec4 high = fields(p.low, 4, 1, 0) | spread_bits(fifths.y) << 4;
    return Unit(zero == 0 ? low : minus(low, zero), zero == 0 ? high : minus(high, zero),
                vec2(from_f16(p.words.x)), zero == 0 ? from_f16(p.words.y) : 0, ivec2(1), ivec2(1));
}

Unit unpack_Q4_0(const Packed p) { return from_nibbles(p, uvec2(0), 8); }
Unit unpack_Q4_1(const Packed p) { return from_nibbles(p, uvec2(0), 0); }
Unit unpack_Q5_0(const Packed p) { return from_nibbles(p, p.words.yz, 16); }
Unit unpack_Q5_1(const Packed p) { return from_nibbles(p, p.words.zw, 0); }
Unit unpack_Q8_0(const Packed p) { return scaled(p.low, p.high, vec2(from_f16(p.words.x))); }

Unit from_levels(const Packed p, vec2 scale)
{
    return scaled(levels_of(p.low, 0), levels_of(p.low, 1), scale);
}

Unit unpack_IQ4_NL(const Packed p) { return from_levels(p, vec2(from_f16(p.words.x))); }
