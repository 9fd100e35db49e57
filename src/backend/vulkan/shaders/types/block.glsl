// Reads the fields of a block, from rows laid out as layout.c describes, and turns them into
// codes four at a time. A word of codes holds four signed bytes.

#define TYPE_ID(name, id, units, bytes, start, quads) const uint name = id;
GPU_WEIGHT_TYPES(TYPE_ID)

struct Format {
    uint units, quads, rest;
};

Format format_of(uint type)
{
    Format format = Format(1, 0, 0);
#define TYPE_FORMAT(name, id, units, bytes, start, quads)                                          \
    format = type == id ? Format(units, quads, bytes - 16 * quads) : format;
    TYPES(TYPE_FORMAT)
    return format;
}

// One row of a tile that has `height` rows of `units` units.
struct Row {
    uint64_t tile, codebook;
    uint lane, height, units;
};

// `body` counts quads from the start of the tile, and `rest` bytes.
struct Block {
    uint64_t tile, codebook;
    uint body, rest, height;
};

Block block_of(Format format, Row row, uint unit)
{
    const uint block = unit / format.units, bodies = row.units / format.units * format.quads;
    const uint rest = (16 * bodies + block * format.rest) * row.height;
    return Block(row.tile, row.codebook, block * format.quads * row.height + row.lane,
                 rest + row.lane * min(format.rest, 2), row.height);
}

uvec4 quad(Block b, uint i) { return ConstantQuads(b.tile).at[b.body + i * b.height]; }

// These take an offset in bytes, which is a multiple of the field's size.
uint body32(Block b, uint at)
{
    return ConstantWords(b.tile).at[4 * (b.body + at / 16 * b.height) + at / 4 % 4];
}
uint body16(Block b, uint at) { return body32(b, at) >> 8 * (at % 4) & 0xffff; }
uint body8(Block b, uint at) { return body32(b, at) >> 8 * (at % 4) & 0xff; }
uint rest16(Block b, uint at)
{
    return uint(ConstantHalves(b.tile).at[b.rest / 2 + at / 2 * b.height]);
}
uint rest32(Block b, uint at) { return rest16(b, at) | rest16(b, at + 2) << 16; }
uint rest8(Block b, uint at) { return rest16(b, at) >> 8 * ((b.rest + at) % 2) & 0xff; }
float rest_f16(Block b, uint at) { return unpackHalf2x16(rest16(b, at)).x; }

// 32 weights. Each half is scale * code + offset.
struct Unit {
    uvec4 low, high;
    vec2 scale, offset;
};

Unit scaled(uvec4 low, uvec4 high, vec2 scale) { return Unit(low, high, scale, vec2(0)); }

const uint ONES = 0x01010101u, TOPS = 0x80808080u;

// From each byte, `width` bits from `shift` on.
uvec4 fields(uvec4 bytes, uint shift, uint width)
{
    return bytes >> shift & ONES * ((1u << width) - 1);
}

// Byte by byte, for numbers below 128.
uvec4 minus(uvec4 x, uint n) { return ((x | TOPS) - n * ONES) ^ TOPS; }

// Negates the bytes, all below 128, whose byte of `signs` is 1.
uvec4 with_signs(uvec4 x, uvec4 signs)
{
    const uvec4 mask = signs * 255;
    return x & ~mask | ((TOPS - x) ^ TOPS) & mask;
}

// Each of the 16 fields at the bottom of `bits` gets a byte.
uvec4 spread_bits(uint bits) { return (uvec4(bits) >> uvec4(0, 4, 8, 12) & 15) * 0x204081 & ONES; }

uvec4 spread_pairs(uint bits)
{
    uvec4 x = uvec4(bits) >> uvec4(0, 8, 16, 24) & 255;
    x |= x << 12;
    return (x | x << 6) & 3 * ONES;
}

// IQ4's levels are looked up in shared memory. A shader calls `prepare_type` before it unpacks.
shared uint iq4_levels[16];
const int IQ4_LEVELS[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                            1,    13,   25,  38,  53,  69,  89,  113};

void prepare_type(uint type)
{
    if (type != IQ4_NL && type != IQ4_XS) return;
    const uint id = gl_LocalInvocationIndex;
    if (id < 16) iq4_levels[id] = uint(IQ4_LEVELS[id]) & 255;
    barrier();
}

uvec4 iq4_codes(uvec4 bytes, uint shift)
{
    uvec4 codes = uvec4(0);
    UNROLLED (uint i = 0; i < 16; i++)
        codes[i / 4] |= iq4_levels[bytes[i / 4] >> 8 * (i % 4) + shift & 15] << 8 * (i % 4);
    return codes;
}
