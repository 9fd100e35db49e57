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

// Each quantized type's name, how its functions are called, and its form.
#define CACHE_CODE_TYPES(X)                                                                        \
    X(Q4_0, UNIT, GPU_FORM_PLAIN)                                                                  \
    X(Q4_1, UNIT, GPU_FORM_PLAIN | GPU_FORM_OFFSET)                                                \
    X(Q5_0, UNIT, GPU_FORM_PLAIN)                                                                  \
    X(Q5_1, UNIT, GPU_FORM_PLAIN | GPU_FORM_OFFSET)                                                \
    X(Q8_0, UNIT, GPU_FORM_PLAIN)                                                                  \
    X(IQ4_NL, UNIT, GPU_FORM_PLAIN)
#ifdef CACHE_TYPES_ONLY
#define CODE_TYPES CACHE_CODE_TYPES
#else
#define CODE_TYPES(X)                                                                              \
    CACHE_CODE_TYPES(X)                                                                            \
    X(MXFP4, UNIT, GPU_FORM_PLAIN)                                                                 \
    X(Q4_0_ROCMFP4, UNIT, GPU_FORM_PLAIN | GPU_FORM_SPLIT)                                         \
    X(Q4_0_ROCMFP4_FAST, UNIT, GPU_FORM_PLAIN)                                                     \
    X(Q4_0_ROCMI4, UNIT, GPU_FORM_PLAIN)                                                           \
    X(Q2_0_ROCMFPX, UNIT, GPU_FORM_PLAIN | GPU_FORM_SPLIT)                                         \
    X(Q3_0_ROCMFPX, UNIT, GPU_FORM_PLAIN | GPU_FORM_SPLIT)                                         \
    X(Q6_0_ROCMFPX, UNIT, GPU_FORM_PLAIN | GPU_FORM_SPLIT)                                         \
    X(Q8_0_ROCMFPX, UNIT, GPU_FORM_PLAIN)                                                          \
    X(Q1_0, LONG, GPU_FORM_PLAIN)                                                                  \
    X(Q2_0, LONG, GPU_FORM_PLAIN)                                                                  \
    X(NVFP4, LONG, GPU_FORM_PLAIN | GPU_FORM_SPLIT)                                                \
    X(Q2_K, SUPER, GPU_FORM_SUPER | GPU_FORM_SPLIT | GPU_FORM_OFFSET)                              \
    X(Q3_K, SUPER, GPU_FORM_SUPER | GPU_FORM_SPLIT)                                                \
    X(Q4_K, SUPER, GPU_FORM_SUPER | GPU_FORM_OFFSET)                                               \
    X(Q5_K, SUPER, GPU_FORM_SUPER | GPU_FORM_OFFSET)                                               \
    X(Q6_K, SUPER, GPU_FORM_SUPER | GPU_FORM_SPLIT)                                                \
    X(IQ4_XS, SUPER, GPU_FORM_SUPER)                                                               \
    X(TQ1_0, SUPER, GPU_FORM_SUPER)                                                                \
    X(TQ2_0, SUPER, GPU_FORM_SUPER)                                                                \
    X(IQ1_S, BOOK, GPU_FORM_SUPER)                                                                 \
    X(IQ1_M, BOOK, GPU_FORM_SUPER | GPU_FORM_SPLIT)                                                \
    X(IQ2_XXS, BOOK, GPU_FORM_SUPER)                                                               \
    X(IQ2_XS, BOOK, GPU_FORM_SUPER | GPU_FORM_SPLIT)                                               \
    X(IQ2_S, BOOK, GPU_FORM_SUPER | GPU_FORM_SPLIT)                                                \
    X(IQ3_XXS, BOOK, GPU_FORM_SUPER)                                                               \
    X(IQ3_S, BOOK, GPU_FORM_SUPER)
#endif

// These name one type, and so cost a driver only its code. `f` is its format.
#define FETCH_UNIT(name, f, row, first, i)                                                         \
    fetch_whole(f, skip(block_of(f, row, first), f.quads *(i), f.rest *(i)), row.line)
#define FETCH_LONG(name, f, row, first, i)                                                         \
    fetch_##name(block_of(f, row, (first + i) / f.units), (first + i) % f.units)
#define FETCH_SUPER(name, f, row, first, i)                                                        \
    fetch_##name(block_of(f, row, first / 8), first / 4 % 2, i)
#define FETCH_BOOK FETCH_SUPER
#define UNPACK_UNIT(name, p, row, first, i) unpack_##name(p)
#define UNPACK_LONG UNPACK_UNIT
#define UNPACK_SUPER(name, p, row, first, i) unpack_##name(p, first / 4 % 2, i)
#define UNPACK_BOOK(name, p, row, first, i) unpack_##name(p, first / 4 % 2, i, row.codebook)

uint form_of(uint type)
{
    uint found = GPU_FORM_FLOATS;
#define TYPE_FORM(name, calls, form) found = mix(found, uint(form), type == TYPE_##name);
    CODE_TYPES(TYPE_FORM)
    return found;
}

bool is_half_type(uint type) { return type == TYPE_F16 || type == TYPE_BF16; }
bool is_float_type(uint type) { return type == TYPE_F32 || type == TYPE_I32 || is_half_type(type); }
bool is_super_type(uint type) { return (form_of(type) & GPU_STAGING) == GPU_FORM_SUPER; }
bool is_split_type(uint type) { return (form_of(type) & GPU_FORM_SPLIT) != 0; }
bool has_offset(uint type) { return (form_of(type) & GPU_FORM_OFFSET) != 0; }

// Loads unit `first` + `i`, and waits for nothing. `i` is below 4, and is best a constant. In a
// super-block, `first` is a multiple of 4.
Packed fetch(uint type, const Row row, uint first, uint i)
{
    const Format f = format_of(type);
#define TYPE_FETCH(name, calls, form)                                                              \
    if (type == TYPE_##name) return FETCH_##calls(name, f, row, first, i);
    CODE_TYPES(TYPE_FETCH)
    return with_words(uvec4(0), uvec4(0));
}

// Takes what `fetch` gave for the same arguments. See also prepare_type.
Unit unpack(uint type, const Packed p, const Row row, uint first, uint i)
{
#define TYPE_UNPACK(name, calls, form)                                                             \
    if (type == TYPE_##name) return UNPACK_##calls(name, p, row, first, i);
    CODE_TYPES(TYPE_UNPACK)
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

#endif
