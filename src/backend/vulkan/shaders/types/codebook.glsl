// IQ1, IQ2 and IQ3, as in quant/unpack_codebook.c. A unit is four octets. The codebooks stay in
// their compact form, a few KiB that live in the cache, and digits become levels by arithmetic.

// Of a run of one word, or two, for each unit, from quad `first` on.
uint one_word(const Block b, uint first, uint late, uint i)
{
    return quad(skip(b, late, 0), first)[i];
}

uvec4 two_words(const Block b, uint late, uint i)
{
    const uvec4 four = quad(skip(b, 2 * late, 0), i / 2);
    return i % 2 == 0 ? four : four.zwxy;
}

uvec4 entries(uint64_t codebook, uvec4 index)
{
    ConstantHalves book = ConstantHalves(codebook);
    return uvec4(uint(book.at[index.x]), uint(book.at[index.y]), uint(book.at[index.z]),
                 uint(book.at[index.w]));
}

ivec2 odd(uvec2 stored) { return ivec2(2 * stored + 1); }

// Seven signs of each octet, made eight, as one word.
uint complete_signs(uvec4 seven)
{
    const uvec4 eight = (seven | uvec4(bitCount(seven) & 1) << 7) << uvec4(0, 8, 16, 24);
    return eight.x | eight.y | eight.z | eight.w;
}

// `down` is 1 for the octets that are shifted down.
Unit from_iq1(uvec4 octets, uvec4 down, uint scale, uvec2 sub_scales)
{
    const uvec4 lift = (1 - down) * (2 * ONES);
    return sub_scaled(minus(8 * spread_pairs(octets.x | octets.y << 16) + lift.xxyy, 9),
                      minus(8 * spread_pairs(octets.z | octets.w << 16) + lift.zzww, 9),
                      from_f16(scale) * 0.125, odd(sub_scales));
}

Packed fetch_IQ1_S(const Block b, uint late, uint i)
{
    return with_words(uvec4(one_word(b, 0, late, i), pair_of_bytes(b, 2, late, i), 0, 0),
                      uvec4(rest16(b, 0)));
}

Unit unpack_IQ1_S(const Packed p, uint late, uint i, uint64_t book)
{
    const uint bits = field(p.low.y, 16, i % 2);
    return from_iq1(entries(book, four_fields(p.low.x, 8) | four_fields(bits, 3) << 8),
                    uvec4(bits >> 15), p.words.x, uvec2(field(bits, 3, 4)));
}

Packed fetch_IQ1_M(const Block b, uint late, uint i)
{
    return with_words(fetch_IQ1_S(b, late, i).low,
                      uvec4(rest16(b, 0), rest16(b, 2), rest16(b, 4), rest16(b, 6)));
}

Unit unpack_IQ1_M(const Packed p, uint late, uint i, uint64_t book)
{
    const uvec4 scale = p.words >> 12 << uvec4(0, 4, 8, 12);
    const uvec4 nibbles = four_fields(p.low.y >> i % 2 * 16, 4);
    const uvec2 own = late == 0 ? p.words.xy : p.words.zw;
    return from_iq1(entries(book, four_fields(p.low.x, 8) | (nibbles & 7) << 8), nibbles >> 3,
                    scale.x | scale.y | scale.z | scale.w,
                    four_fields(own[i / 2] >> i % 2 * 6, 3).xy);
}

// The levels are 8, 25 and 43.
uvec4 iq2_codes(uint digits, uint signs)
{
    const uvec4 d = spread_pairs(digits);
    return with_signs(8 * ONES + 17 * d + (d >> 1 & ONES), spread_bits(signs));
}

Unit from_iq2(uvec4 octets, uint signs, uint scale, uvec2 sub_scales)
{
    return sub_scaled(iq2_codes(octets.x | octets.y << 16, signs),
                      iq2_codes(octets.z | octets.w << 16, signs >> 16), from_f16(scale) * 0.125,
                      odd(sub_scales));
}

Packed fetch_IQ2_XXS(const Block b, uint late, uint i)
{
    return with_words(two_words(b, late, i), uvec4(rest16(b, 0)));
}

Unit unpack_IQ2_XXS(const Packed p, uint late, uint i, uint64_t book)
{
    return from_iq2(entries(book, four_fields(p.low.x, 8)), complete_signs(four_fields(p.low.y, 7)),
                    p.words.x, uvec2(p.low.y >> 28));
}

Packed fetch_IQ2_XS(const Block b, uint late, uint i)
{
    return with_words(two_words(b, late, i),
                      uvec4(rest16(b, 0), rest16(skip(b, 0, 4 * late), 2 + i), 0, 0));
}

Unit unpack_IQ2_XS(const Packed p, uint late, uint i, uint64_t book)
{
    const uvec4 octets = p.low.xxyy >> uvec4(0, 16, 0, 16) & 0xffff;
    return from_iq2(entries(book, octets & 511), complete_signs(octets >> 9), p.words.x,
                    four_fields(p.words.y >> i % 2 * 8, 4).xy);
}

Packed fetch_IQ2_S(const Block b, uint late, uint i)
{
    return with_words(uvec4(one_word(b, 0, late, i), one_word(b, 2, late, i),
                            body32(b, 64 + 4 * late), body32(b, 72 + 4 * late)),
                      uvec4(rest16(b, 0)));
}

Unit unpack_IQ2_S(const Packed p, uint late, uint i, uint64_t book)
{
    return from_iq2(entries(book, four_fields(p.low.x, 8) | four_fields(p.low.z >> 8 * i, 2) << 8),
                    p.low.y, p.words.x, four_fields(p.low.w >> 8 * i, 4).xy);
}

// The sixteen digits of four entries.
uvec4 iq3_digits(uint64_t book, uvec4 index)
{
    uvec4 d = entries(book, index);
    d = (d | d << 8) & 0x00ff00ff;
    return (d | d << 4) & 7 * ONES;
}

// Half of the levels: 2, 6 and so on to 26, then 31.
uvec4 iq3_xxs_codes(uint64_t book, uint indices, uint signs)
{
    const uvec4 d = iq3_digits(book, four_fields(indices, 8));
    return with_signs(2 * ONES + 4 * d + (d + ONES >> 3 & ONES), spread_bits(signs));
}

Packed fetch_IQ3_XXS(const Block b, uint late, uint i)
{
    return with_words(two_words(b, late, i), uvec4(rest16(b, 0), one_word(b, 4, late, i), 0, 0));
}

Unit unpack_IQ3_XXS(const Packed p, uint late, uint i, uint64_t book)
{
    const uint signs = complete_signs(four_fields(p.words.y, 7));
    return sub_scaled(iq3_xxs_codes(book, p.low.x, signs),
                      iq3_xxs_codes(book, p.low.y, signs >> 16), from_f16(p.words.x) * 0.5,
                      odd(uvec2(p.words.y >> 28)));
}

uvec4 iq3_s_codes(uint64_t book, uint indices, uint tops, uint signs)
{
    const uvec4 d = iq3_digits(book, four_fields(indices, 8) | four_fields(tops, 1) << 8);
    return with_signs(2 * d + ONES, spread_bits(signs));
}

Packed fetch_IQ3_S(const Block b, uint late, uint i)
{
    const Block signs = skip(b, 0, 16 * late);
    return with_words(
        uvec4(two_words(b, late, i).xy, rest16(signs, 10 + 4 * i), rest16(signs, 12 + 4 * i)),
        uvec4(rest16(b, 0), rest16(skip(b, 0, 4 * late), 2 + i), rest16(b, 42 + 2 * late), 0));
}

Unit unpack_IQ3_S(const Packed p, uint late, uint i, uint64_t book)
{
    const uint tops = p.words.y >> i % 2 * 8;
    return sub_scaled(iq3_s_codes(book, p.low.x, tops, p.low.z),
                      iq3_s_codes(book, p.low.y, tops >> 4, p.low.w), from_f16(p.words.x),
                      odd(uvec2(field(p.words.z, 4, i))));
}
