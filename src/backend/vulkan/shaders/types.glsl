// A unit of any type, as codes or as floats. `type` is always a specialization constant, so the
// driver keeps one type's code. A shader that reads only state defines CACHE_TYPES_ONLY.

#ifdef CACHE_TYPES_ONLY
#define TYPES GPU_CACHE_TYPES
#else
#define TYPES GPU_WEIGHT_TYPES
#endif

#include "types/block.glsl"
#include "types/plain.glsl"
#include "types/super.glsl"
#include "types/codebook.glsl"
#include "types/minifloat.glsl"

#define IS_FLOAT(type) (type == F32 || type == F16 || type == BF16 || type == I32)

// The float types have no codes.
#define unpack_F32(b, u) result
#define unpack_F16(b, u) result
#define unpack_BF16(b, u) result
#define unpack_I32(b, u) result

Unit unpack(uint type, Row row, uint unit)
{
    const Format format = format_of(type);
    const Block b = block_of(format, row, unit);
    Unit result = scaled(uvec4(0), uvec4(0), vec2(0));
#define TYPE_UNPACK(name, id, units, bytes, start, quads)                                          \
    if (type == id) result = unpack_##name(b, unit % units);
    TYPES(TYPE_UNPACK)
    return result;
}

ivec4 bytes_of(uint word) { return ivec4(uvec4(word) << uvec4(24, 16, 8, 0)) >> 24; }

vec4 widen(uint type, uvec2 words)
{
    if (type == F16) return vec4(unpackHalf2x16(words.x), unpackHalf2x16(words.y));
    return uintBitsToFloat(words.xxyy << uvec4(16, 0, 16, 0) & 0xffff0000u);
}

void decode_floats(uint type, Row row, uint unit, out vec4 x[8])
{
    const bool narrow = type == F16 || type == BF16;
    const Block b = block_of(Format(1, narrow ? 4 : 8, 0), row, unit);
    UNROLLED (uint i = 0; i < 4; i++) {
        const uvec4 first = quad(b, narrow ? i : 2 * i);
        x[2 * i] = narrow ? widen(type, first.xy) : uintBitsToFloat(first);
        x[2 * i + 1] = narrow ? widen(type, first.zw) : uintBitsToFloat(quad(b, 2 * i + 1));
    }
}

void decode(uint type, Row row, uint unit, out vec4 x[8])
{
    if (IS_FLOAT(type)) {
        decode_floats(type, row, unit, x);
    } else {
        const Unit w = unpack(type, row, unit);
        UNROLLED (uint i = 0; i < 4; i++) {
            precise vec4 low = w.scale.x * vec4(bytes_of(w.low[i])) + w.offset.x;
            precise vec4 high = w.scale.y * vec4(bytes_of(w.high[i])) + w.offset.y;
            x[i] = low;
            x[4 + i] = high;
        }
    }
}

Row matrix_row(gpu_matrix m, uint index, uint row)
{
    const uint64_t band = Longs(m.bands).at[index * ceil_div(m.rows, GPU_BAND) + row / GPU_BAND];
    return Row(band + row % GPU_BAND / GPU_TILE * m.tile_size, m.codebook, row % GPU_TILE, GPU_TILE,
               m.units);
}

// Row `row` of one part of a state, in the sequence that `token` of `rows` belongs to.
Row state_row(gpu_rows state, uint64_t rows, uint token, uint part, uint row)
{
    const uint64_t page = Longs(Rows(rows).at[token].pages[state.table]).at[row / state.per_page];
    const uint line = row % state.per_page;
    return Row(page +
                   (state.offset + part * state.part_size + line / state.height * state.tile_size),
               0, line % state.height, state.height, ceil_div(state.width, GPU_UNIT));
}
