/* A level's header, on a processor that has only AVX2. SIMDe supplies most of the intrinsics; those
 * that its version 0.7.4 lacks are written here. */
#pragma once

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <immintrin.h>
#include <simde/x86/avx512.h>

/* SIMDe's functions are loops. Inlined and unrolled, they would take many minutes to compile. */
#undef INLINE
#undef UNROLLED
#define INLINE static inline
#define UNROLLED(...) for (__VA_ARGS__)

typedef union lanes_512 {
    __m512i whole;
    __m512 whole_floats;
    __m256i half[2];
    __m256 half_floats[2];
    __m128i quarter[4];
    float f32[16];
    int32_t i32[16];
    int16_t i16[32];
    uint16_t u16[32];
    int8_t i8[64];
    uint8_t u8[64];
} lanes_512;

/* Defines a function that runs `statement` for each i below `count`, and returns a field of r. */
#define LANEWISE(type, field, name, parameters, inputs, count, statement)                          \
    static inline type emulated_##name parameters                                                  \
    {                                                                                              \
        const lanes_512 in[] = {UNWRAP inputs};                                                    \
        lanes_512 r = in[0];                                                                       \
        for (int i = 0; i < (count); i++) statement;                                               \
        return r.field;                                                                            \
    }
#define UNWRAP(...) __VA_ARGS__

/* clang-format off */
LANEWISE(__m256i, half[0], dpbusd, (__m256i s, __m256i a, __m256i b),
         ({.half = {s}}, {.half = {a}}, {.half = {b}}), 32, r.i32[i / 4] += in[1].u8[i] * in[2].i8[i])
LANEWISE(__m256i, half[0], narrow_16, (__m512i a), ({a}), 16, r.i16[i] = (int16_t)in[0].i32[i])
LANEWISE(__m128i, quarter[0], narrow_8, (__m512i a), ({a}), 16, r.i8[i] = (int8_t)in[0].i32[i])
LANEWISE(__m512i, whole, widen_8, (__m128i a), ({.quarter = {a}}), 16, r.i32[i] = in[0].i8[i])
LANEWISE(__m512i, whole, widen_16, (__m256i a), ({.half = {a}}), 16, r.i32[i] = in[0].u16[i])
LANEWISE(__m512, whole_floats, from_f16, (__m256i a), ({.half = {a}}), 2,
         r.half_floats[i] = _mm256_cvtph_ps(in[0].quarter[i]))
LANEWISE(__m256i, half[0], to_f16, (__m512 a), ({.whole_floats = a}), 2,
         r.quarter[i] = _mm256_cvtps_ph(in[0].half_floats[i], _MM_FROUND_TO_NEAREST_INT))
LANEWISE(int32_t, i32[0], largest_int, (__m512i a), ({a}), 16,
         r.i32[0] = in[0].i32[i] > r.i32[0] ? in[0].i32[i] : r.i32[0])
LANEWISE(float, f32[0], largest, (__m512 a), ({.whole_floats = a}), 16,
         r.f32[0] = in[0].f32[i] > r.f32[0] ? in[0].f32[i] : r.f32[0])
LANEWISE(__m512, whole_floats, quarters, (__m512 a, __m512 b, int order),
         ({.whole_floats = a}, {.whole_floats = b}), 4,
         r.quarter[i] = in[i / 2].quarter[order >> 2 * i & 3])
/* clang-format on */

static inline uint32_t emulated_equal_16(__m512i a, __m512i b)
{
    const lanes_512 left = {a}, right = {b};
    uint32_t mask = 0;
    for (int i = 0; i < 32; i++) mask |= (uint32_t)(left.i16[i] == right.i16[i]) << i;
    return mask;
}

/* The compiler or a later SIMDe may have these as macros. */
#undef _mm256_dpbusd_avx_epi32
#undef _mm256_dpwssd_avx_epi32
#undef _mm512_cmpeq_epi16_mask
#undef _mm512_cvtepi32_epi16
#undef _mm512_cvtepi32_epi8
#undef _mm512_cvtepi8_epi32
#undef _mm512_cvtepu16_epi32
#undef _mm512_cvtph_ps
#undef _mm512_cvtps_ph
#undef _mm512_extractf32x8_ps
#undef _mm512_reduce_max_epi32
#undef _mm512_reduce_max_ps
#undef _mm512_shuffle_f32x4

#define _mm256_dpbusd_avx_epi32 emulated_dpbusd
#define _mm256_dpwssd_avx_epi32(s, a, b) _mm256_add_epi32(s, _mm256_madd_epi16(a, b))
#define _mm512_cmpeq_epi16_mask emulated_equal_16
#define _mm512_cvtepi32_epi16 emulated_narrow_16
#define _mm512_cvtepi32_epi8 emulated_narrow_8
#define _mm512_cvtepi8_epi32 emulated_widen_8
#define _mm512_cvtepu16_epi32 emulated_widen_16
#define _mm512_cvtph_ps emulated_from_f16
#define _mm512_cvtps_ph(a, rounding) emulated_to_f16(a)
#define _mm512_extractf32x8_ps(a, i) ((lanes_512){.whole_floats = (a)}).half_floats[i]
#define _mm512_reduce_max_epi32 emulated_largest_int
#define _mm512_reduce_max_ps emulated_largest
#define _mm512_shuffle_f32x4 emulated_quarters

#include EMULATED_HEADER
