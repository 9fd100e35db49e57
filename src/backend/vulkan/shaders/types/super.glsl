// The K types, IQ4_XS and the ternary types, as in quant/unpack_super.c. A unit is number `i` of
// its piece, which is the block's second if `late` is 1. Where `i` is constant, units share their
// loads.

// The halves are two quads from `first` on, and their top bits two from `tops` on.
Packed with_quads(const Block first, const Block tops, uvec4 words)
{
    return Packed(quad(first, 0), quad(first, 1), quad(tops, 0), quad(tops, 1), words);
}

Packed with_quads(const Block first, uvec4 words)
{
    return Packed(quad(first, 0), quad(first, 1), uvec4(0), uvec4(0), words);
}

// The word that has a unit's two bytes, of sixteen in quad `number`.
uint pair_of_bytes(const Block b, uint number, uint late, uint i)
{
    return body32(Block(b.body + 8 * late, 0, b.height), 16 * number + 2 * i);
}

uvec2 two_bytes(uint bytes) { return uvec2(bytes, bytes >> 8) & 255; }

Packed fetch_Q2_K(const Block b, uint late, uint i)
{
    return with_quads(skip(skip(b, 2 * late, 0), 1, 0),
                      uvec4(rest16(b, 0), rest16(b, 2), pair_of_bytes(b, 0, late, i), 0));
}

Unit unpack_Q2_K(const Packed p, uint late, uint i)
{
    const ivec2 nibbles = ivec2(two_bytes(p.words.z >> i % 2 * 16));
    return Unit(fields(p.low, 2, i, 0), fields(p.high, 2, i, 0), vec2(from_f16(p.words.x)),
                -from_f16(p.words.y), nibbles & 15, nibbles >> 4);
}

Packed fetch_Q3_K(const Block b, uint late, uint i)
{
    return with_quads(skip(skip(b, 2 * late, 0), 2, 0), b,
                      uvec4(rest16(b, 12), rest16(b, 2 * i), rest16(b, 8 + i % 2 * 2), 0));
}

Unit unpack_Q3_K(const Packed p, uint late, uint i)
{
    const uvec2 nibbles = two_bytes(p.words.y >> 4 * late) & 15;
    const uvec2 tops = two_bytes(p.words.z >> 4 * late >> i / 2 * 2) & 3;
    return sub_scaled(minus(fields(p.low, 2, i, 0) | fields(p.low_tops >> 4 * late, 1, i, 2), 4),
                      minus(fields(p.high, 2, i, 0) | fields(p.high_tops >> 4 * late, 1, i, 2), 4),
                      from_f16(p.words.x), ivec2(nibbles | tops << 4) - 32);
}

Packed fetch_Q4_K(const Block b, uint late, uint i)
{
    return with_quads(skip(skip(b, 4 * late, 0), 1 + i / 2 * 2, 0), quad(b, 0));
}

Unit unpack_Q4_K(const Packed p, uint late, uint i)
{
    const uvec2 early = p.words.yz, nibbles = p.words.ww >> uvec2(0, 4) & 15 * ONES;
    const uvec2 four = late == 0 ? early & 63 * ONES : nibbles | early >> 2 & 48 * ONES;
    const ivec2 both = ivec2(four >> 8 * i & 63);
    const vec2 scales = from_f16_pair(p.words.x);
    return Unit(fields(p.low, 4, i % 2, 0), fields(p.high, 4, i % 2, 0), scales.xx, -scales.y,
                both.xx, both.yy);
}

Packed fetch_Q5_K(const Block b, uint late, uint i)
{
    return with_quads(skip(skip(b, 4 * late, 0), 3 + i / 2 * 2, 0), skip(b, 1, 0), quad(b, 0));
}

Unit unpack_Q5_K(const Packed p, uint late, uint i)
{
    Unit x = unpack_Q4_K(p, late, i);
    x.low |= fields(p.low_tops >> 4 * late, 1, i, 4);
    x.high |= fields(p.high_tops >> 4 * late, 1, i, 4);
    return x;
}

Packed fetch_Q6_K(const Block b, uint late, uint i)
{
    return with_quads(skip(skip(b, 4 * late, 0), i % 2 * 2, 0), skip(skip(b, 2 * late, 0), 8, 0),
                      uvec4(rest16(b, 0), pair_of_bytes(b, 12, late, i), 0, 0));
}

Unit unpack_Q6_K(const Packed p, uint late, uint i)
{
    const ivec4 sub_scales = bytes_of(p.words.y);
    return sub_scaled(minus(fields(p.low, 4, i / 2, 0) | fields(p.low_tops, 2, i, 4), 32),
                      minus(fields(p.high, 4, i / 2, 0) | fields(p.high_tops, 2, i, 4), 32),
                      from_f16(p.words.x), i % 2 == 0 ? sub_scales.xy : sub_scales.zw);
}

Packed fetch_IQ4_XS(const Block b, uint late, uint i)
{
    const Block piece = skip(b, 4 * late, 2 * late);
    return with_words(quad(piece, i), uvec4(rest16(b, 0), rest16(b, 2), rest16(piece, 4), 0));
}

Unit unpack_IQ4_XS(const Packed p, uint late, uint i)
{
    Unit x = from_levels(p, vec2(from_f16(p.words.x)));
    x.sub_scale = ivec2(field(p.words.z, 4, i) | field(p.words.y >> 8 * late, 2, i) << 4) - 32;
    return x;
}

// The base-3 digit of each byte that multiplying it by `power` brings to the front.
uvec4 trits(uvec4 bytes, uvec4 power)
{
    const uint EVEN = 0x00ff00ff;
    const uvec4 even = ((bytes & EVEN) * power & EVEN) * 3,
                odd = ((bytes >> 8 & EVEN) * power & EVEN) * 3;
    return minus(even >> 8 & EVEN | odd & ~EVEN, 1);
}

uvec4 power_of_3(uint n) { return uvec4(n == 4 ? 81 : field(0x1b090301, 8, n % 4)); }

Packed fetch_TQ1_0(const Block b, uint late, uint i)
{
    const bool first = 4 * late + i < 5;
    return Packed(quad(b, first ? 0 : 2), quad(b, first ? 1 : 2), uvec4(0), uvec4(0),
                  uvec4(rest16(b, 4), rest16(b, 0), rest16(b, 2), 0));
}

Unit unpack_TQ1_0(const Packed p, uint late, uint i)
{
    const uint u = 4 * late + i, digit = u < 5 ? u : 2 * (u - 5);
    return scaled(trits(p.low, power_of_3(digit)),
                  trits(u == 7 ? uvec4(p.words.y | p.words.z << 16) : p.high,
                        u == 7 ? uvec4(1, 3, 9, 27) : power_of_3(u < 5 ? u : digit + 1)),
                  vec2(from_f16(p.words.x)));
}

Packed fetch_TQ2_0(const Block b, uint late, uint i)
{
    return with_quads(skip(b, 2 * late, 0), uvec4(rest16(b, 0)));
}

Unit unpack_TQ2_0(const Packed p, uint late, uint i)
{
    return scaled(minus(fields(p.low, 2, i, 0), 1), minus(fields(p.high, 2, i, 0), 1),
                  vec2(from_f16(p.words.x)));
}
