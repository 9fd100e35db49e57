// Rows of weights and of state, as codes or as floats. A `type` that is a specialization constant
// leaves only that type's code, but a driver first inlines every type's: so call these from few
// places, in loops. A shader that reads only state defines CACHE_TYPES_ONLY.
#ifndef TYPES_GLSL
#define TYPES_GLSL

#ifdef CACHE_TYPES_ONLY
#define TYPES GPU_CACHE_TYPES
#else
#define TYPES GPU_WEIGHT_TYPES
#endif

#include "types/block.glsl"
#include "types/levels.glsl"
#include "types/plain.glsl"
#include "types/super.glsl"
#include "types/codebook.glsl"
#include "types/minifloat.glsl"

// clang-format off
#define CACHE_CODE_TYPES(X) X(Q4_0) X(Q4_1) X(Q5_0) X(Q5_1) X(Q8_0) X(IQ4_NL)
#define UNIT_TYPES(X)                                                                              \
    X(MXFP4) X(Q4_0_ROCMFP4) X(Q4_0_ROCMFP4_FAST) X(Q4_0_ROCMI4) X(Q2_0_ROCMFPX) X(Q3_0_ROCMFPX)   \
    X(Q6_0_ROCMFPX) X(Q8_0_ROCMFPX)
#define LONG_TYPES(X) X(Q1_0) X(Q2_0) X(NVFP4)
#define SUPER_TYPES(X) X(Q2_K) X(Q3_K) X(Q4_K) X(Q5_K) X(Q6_K) X(IQ4_XS) X(TQ1_0) X(TQ2_0)
#define CODEBOOK_TYPES(X) X(IQ1_S) X(IQ1_M) X(IQ2_XXS) X(IQ2_XS) X(IQ2_S) X(IQ3_XXS) X(IQ3_S)
#define SPLIT_TYPES(X)                                                                             \
    X(Q2_K) X(Q3_K) X(Q6_K) X(IQ1_M) X(IQ2_XS) X(IQ2_S) X(NVFP4) X(Q4_0_ROCMFP4) X(Q2_0_ROCMFPX)   \
    X(Q3_0_ROCMFPX) X(Q6_0_ROCMFPX)
#define OFFSET_TYPES(X) X(Q4_1) X(Q5_1) X(Q2_K) X(Q4_K) X(Q5_K)
// clang-format on

#define OR_IS(name) || type == TYPE_##name
bool is_half_type(uint type) { return type == TYPE_F16 || type == TYPE_BF16; }
bool is_float_type(uint type) { return type == TYPE_F32 || type == TYPE_I32 || is_half_type(type); }
bool is_super_type(uint type) { return false SUPER_TYPES(OR_IS) CODEBOOK_TYPES(OR_IS); }
bool is_split_type(uint type) { return false SPLIT_TYPES(OR_IS); } // Its halves differ in scale.
bool has_offset(uint type) { return false OFFSET_TYPES(OR_IS); }

// Loads unit `first` + `i`, and waits for nothing. `i` is below 4, and is best a constant. In a
// super-block, `first` is a multiple of 4.
Packed fetch(uint type, const Row row, uint first, uint i)
{
    const Format f = format_of(type);
    const uint block = (f.units == 1 || f.units == 8 ? first : first + i) / f.units;
    const Block b = skip(block_of(f, row, block), f.units == 1 ? i * f.quads : 0,
                         f.units == 1 ? i * f.rest : 0);
#ifndef CACHE_TYPES_ONLY
#define FETCH_LONG(name)                                                                           \
    if (type == TYPE_##name) return fetch_##name(b, (first + i) % f.units);
#define FETCH_SUPER(name)                                                                          \
    if (type == TYPE_##name) return fetch_##name(b, first / 4 % 2, i);
    LONG_TYPES(FETCH_LONG)
    SUPER_TYPES(FETCH_SUPER)
    CODEBOOK_TYPES(FETCH_SUPER)
#endif
    Packed whole = fetch_whole(f, b);
    whole.high_tops.x = row.line % 2;
    return whole;
}

// Takes what `fetch` gave for the same arguments. See also prepare_type.
Unit unpack(uint type, const Packed p, const Row row, uint first, uint i)
{
#define UNPACK(name)                                                                               \
    if (type == TYPE_##name) return unpack_##name(p);
#define UNPACK_SUPER(name)                                                                         \
    if (type == TYPE_##name) return unpack_##name(p, first / 4 % 2, i);
#define UNPACK_CODEBOOK(name)                                                                      \
    if (type == TYPE_##name) return unpack_##name(p, first / 4 % 2, i, row.codebook);
    CACHE_CODE_TYPES(UNPACK)
#ifndef CACHE_TYPES_ONLY
    UNIT_TYPES(UNPACK)
    LONG_TYPES(UNPACK)
    SUPER_TYPES(UNPACK_SUPER)
    CODEBOOK_TYPES(UNPACK_CODEBOOK)
#endif
    return scaled(uvec4(0), uvec4(0), vec2(0));
}

Unit unpack(uint type, const Row row, uint unit)
{
    const uint i = is_super_type(type) ? unit % 4 : 0;
    return unpack(type, fetch(type, row, unit - i, i), row, unit - i, i);
}

// Four of f16 or bf16.
vec4 widen(uint type, uvec2 words)
{
    if (type == TYPE_F16) return vec4(from_f16_pair(words.x), from_f16_pair(words.y));
    return uintBitsToFloat(words.xxyy << uvec4(16, 0, 16, 0) & 0xffff0000u);
}

// Quad `number` of a row of floats, which is padded with zeros to whole units.
uvec4 float_quad(const Row row, uint number)
{
    return ConstantQuads(row.tile).at[number * row.height + row.line];
}

// A unit of any type, with cria_decode's bits. i32 keeps its own.
void decode(uint type, const Row row, uint unit, out vec4 x[8])
{
    if (is_half_type(type)) {
        UNROLLED (uint i = 0; i < 4; i++) {
            const uvec4 eight = float_quad(row, 4 * unit + i);
            x[2 * i] = widen(type, eight.xy);
            x[2 * i + 1] = widen(type, eight.zw);
        }
    } else if (is_float_type(type)) {
        UNROLLED (uint i = 0; i < 8; i++) x[i] = uintBitsToFloat(float_quad(row, 8 * unit + i));
    } else {
        const Unit w = unpack(type, row, unit);
        const vec2 scale = w.scale * vec2(w.sub_scale), offset = w.offset * vec2(w.sub_offset);
        UNROLLED (uint i = 0; i < 8; i++) {
            x[i] = scale[i / 4] * vec4(bytes_of(i < 4 ? w.low[i % 4] : w.high[i % 4]));
            if (has_offset(type)) x[i] += offset[i / 4];
        }
    }
}

Row matrix_row(const gpu_matrix m, uint index, uint row)
{
    const uint64_t band = Longs(m.bands).at[index * ceil_div(m.rows, GPU_BAND) + row / GPU_BAND];
    return Row(band + uint64_t(row % GPU_BAND / GPU_TILE) * m.tile_size, m.codebook, row % GPU_TILE,
               GPU_TILE, m.units);
}

// Row `row` of one part of a state, in the sequence that `token` of `rows` belongs to.
Row state_row(const gpu_rows state, uint64_t rows, uint token, uint part, uint row)
{
    const uint64_t page = Longs(Rows(rows).at[token].pages[state.table]).at[row / state.per_page];
    const uint line = row % state.per_page;
    return Row(page +
                   (state.offset + part * state.part_size + line / state.height * state.tile_size),
               0, line % state.height, state.height, ceil_div(state.width, GPU_UNIT));
}

#endif
