// Reads the fields of a block, from rows laid out as gpu/layout.c describes, and turns them into
// codes four at a time. A word of codes holds four signed bytes.

#define TYPE_ID(name, id, units, bytes, start, quads) const uint TYPE_##name = id;
GPU_WEIGHT_TYPES(TYPE_ID)

// A block's units, the quads of its body, and the bytes of its rest.
struct Format {
    uint units, quads, rest;
};

Format format_of(uint type)
{
    uvec3 format = uvec3(1, 0, 0);
#define TYPE_FORMAT(name, id, units, bytes, start, quads)                                          \
    format = mix(format, uvec3(units, quads, bytes - 16 * quads), bvec3(type == id));
    TYPES(TYPE_FORMAT)
    return Format(format.x, format.y, format.z);
}

// One line of a tile that has `height` rows of `units` units.
struct Row {
    uint64_t tile, codebook;
    uint line, height, units;
};

struct Block {
    uint64_t body, rest;
    uint height;
};

Block block_of(const Format f, const Row row, uint number)
{
    const uint rests = row.units / f.units * f.quads * 16 + number * f.rest;
    return Block(row.tile + 16 * (number * f.quads * row.height + row.line),
                 row.tile + (rests * row.height + (f.rest > 1 ? 2 * row.line : row.line & ~1u)),
                 row.height);
}

// What is constant is added last, and in 64 bits, so that it can become part of the load.
Block skip(const Block b, uint quads, uint rest)
{
    return Block(b.body + 16 * quads * b.height, b.rest + rest * b.height, b.height);
}

uvec4 quad(const Block b, uint i) { return ConstantQuads(b.body).at[i * b.height]; }

// These take an offset in bytes. The first gives the word that holds that byte.
uint body32(const Block b, uint at)
{
    return ConstantWords(b.body).at[at / 16 * 4 * b.height + at / 4 % 4];
}
uint rest16(const Block b, uint at) { return uint(ConstantHalves(b.rest).at[at / 2 * b.height]); }

// The bytes that a unit is made of, just as they were loaded. Its type says which are where.
struct Packed {
    uvec4 low, high, low_tops, high_tops, words;
};

// 32 weights, as in quant/quant.h. Half `h` is scale[h] * sub_scale[h] * code, plus offset *
// sub_offset[h] if the type has one. In a plain form, sub-scales and sub-offsets are 1.
struct Unit {
    uvec4 low, high;
    vec2 scale;
    float offset;
    ivec2 sub_scale, sub_offset;
};

Unit scaled(uvec4 low, uvec4 high, vec2 scale)
{
    return Unit(low, high, scale, 0, ivec2(1), ivec2(1));
}

Unit sub_scaled(uvec4 low, uvec4 high, float scale, ivec2 sub_scale)
{
    return Unit(low, high, vec2(scale), 0, sub_scale, ivec2(1));
}

const uint ONES = 0x01010101u, TOPS = 0x80808080u;

// Field `i` of those of `width` bits.
uint field(uint bits, uint width, uint i) { return bits >> i * width & (1u << width) - 1; }

uvec4 four_fields(uint bits, uint width)
{
    return uvec4(bits) >> uvec4(0, 1, 2, 3) * width & (1u << width) - 1;
}

// The same from each byte, moved to bit `to`.
uvec4 fields(uvec4 bytes, uint width, uint i, uint to)
{
    const uint from = i * width, both = min(from, to);
    return bytes >> from - both << to - both & ONES * ((1u << width) - 1) << to;
}

ivec4 bytes_of(uint word) { return ivec4(uvec4(word) << uvec4(24, 16, 8, 0)) >> 24; }

// Byte by byte, for numbers below 128.
uvec4 minus(uvec4 x, uint n) { return x + (TOPS - n * ONES) ^ TOPS; }

// Negates the bytes, all below 128, whose byte of `signs` is 1.
uvec4 with_signs(uvec4 x, uvec4 signs)
{
    const uvec4 tops = signs << 7;
    return (x ^ tops - signs) + signs ^ tops;
}

// Each of the 16 fields at the bottom of `bits` gets a byte.
uvec4 spread_bits(uint bits) { return four_fields(bits, 4) * 0x204081 & ONES; }

uvec4 spread_pairs(uint bits)
{
    uvec4 x = four_fields(bits, 8);
    x |= x << 12;
    return (x | x << 6) & 3 * ONES;
}
