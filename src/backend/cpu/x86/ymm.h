/* What the two 256-bit levels share: all but their dot products. scalar/scalar.h, vector/product.h
 * and vector/fields.h say what the primitives mean. */
#pragma once

#include <immintrin.h>

#include "backend/cpu/x86/entries.h"

#define LANES 8
#define STRIPS 2
#define FLOAT_ROWS 6
#define PANEL_TOKENS 4
#define WORD_LOOK_UPS
VECTOR_TYPES;

INLINE vf v_fma(vf a, vf b, vf c)
{
    return _mm256_fmadd_ps(a, b, c);
}

INLINE vf v_sqrt(vf x)
{
    return _mm256_sqrt_ps(x);
}

INLINE vf v_max(vf a, vf b)
{
    return _mm256_max_ps(a, b);
}

INLINE vf v_min(vf a, vf b)
{
    return _mm256_min_ps(a, b);
}

INLINE float v_total(vf x)
{
    __m128 half = _mm_add_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_add_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_add_ss(half, _mm_movehdup_ps(half)));
}

INLINE float v_largest(vf x)
{
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps(x, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return _mm_cvtss_f32(_mm_max_ss(half, _mm_movehdup_ps(half)));
}

INLINE vu v_load_u16(const void *from)
{
    return (vu)_mm256_cvtepu16_epi32(_mm_loadu_si128(from));
}

INLINE vi v_load_i8(const void *from)
{
    return (vi)_mm256_cvtepi8_epi32(_mm_loadl_epi64(from));
}

INLINE vf v_load_f16(const void *from)
{
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

INLINE void v_store_f16(void *to, vf x)
{
    _mm_storeu_si128(to, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE void v_transpose(vf rows[LANES])
{
    vf pairs[8], quads[8];
    UNROLLED (int i = 0; i < 8; i += 2) {
        pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
    }
    UNROLLED (int i = 0; i < 4; i++) {
        const int from = i / 2 * 4 + i % 2;
        quads[2 * i] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0x44);
        quads[2 * i + 1] = _mm256_shuffle_ps(pairs[from], pairs[from + 2], 0xee);
    }
    UNROLLED (int i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
}

INLINE vi v_max_int(vi a, vi b)
{
    return (vi)_mm256_max_epi32((__m256i)a, (__m256i)b);
}

INLINE int32_t v_largest_int(vi x)
{
    __m128i half =
        _mm_max_epi32(_mm256_castsi256_si128((__m256i)x), _mm256_extracti128_si256((__m256i)x, 1));
    half = _mm_max_epi32(half, _mm_shuffle_epi32(half, 0x4e));
    return _mm_cvtsi128_si32(_mm_max_epi32(half, _mm_shuffle_epi32(half, 0xb1)));
}

INLINE void v_store_bytes(void *to, const vi x[32 / LANES])
{
    const __m256i low = _mm256_packus_epi32((__m256i)(x[0] & 255), (__m256i)(x[1] & 255));
    const __m256i high = _mm256_packus_epi32((__m256i)(x[2] & 255), (__m256i)(x[3] & 255));
    const __m256i order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    _mm256_storeu_si256(to, _mm256_permutevar8x32_epi32(_mm256_packus_epi16(low, high), order));
}

INLINE vf v_from_f16(vu x)
{
    const __m256i low = (__m256i)(x & 0xffff);
    return _mm256_cvtph_ps(
        _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1)));
}

INLINE vu v_lookup(const void *table, vu index)
{
    return (vu)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128(table)),
                                   (__m256i)index);
}

INLINE vu v_shuffle(vu x, vu index)
{
    return (vu)_mm256_shuffle_epi8((__m256i)x, (__m256i)index);
}

INLINE vu v_zip(vu a, vu b, int half)
{
    return (vu)(half ? _mm256_unpackhi_epi8((__m256i)a, (__m256i)b)
                     : _mm256_unpacklo_epi8((__m256i)a, (__m256i)b));
}

INLINE vu v_where(vu x, vu bit, vu yes, vu no)
{
    return (vu)_mm256_blendv_epi8((__m256i)yes, (__m256i)no,
                                  _mm256_cmpeq_epi8((__m256i)(x & bit), _mm256_setzero_si256()));
}

INLINE void v_entries(const uint16_t *table, int size, vu *x, int count)
{
    (void)size;
    load_entries(table, (__m256i *)x, count);
}

/* Loads are what limits this, so a lane's four indices come in one. A gather is slower on Zen. */
INLINE void v_look_up_words(const uint32_t *table, const uint8_t *indices, vu out[4])
{
    typedef uint32_t quarter __attribute__((vector_size(16)));
    quarter found[2][4];
    UNROLLED (int lane = 0; lane < LANES; lane++) {
        uint32_t four;
        memcpy(&four, indices + 4 * lane, sizeof four);
        UNROLLED (int j = 0; j < 4; j++) {
            quarter *to = &found[lane / 4][j];
            const uint32_t entry = table[four >> 8 * (j % 2) & 255];
            if (lane % 4 == 0) *to = (quarter){entry};
            else (*to)[lane % 4] = entry;
            if (j == 1) four >>= 16;
            __asm__ volatile("" : "+x"(*to), "+Q"(four)); /* Keeps this order, and byte moves. */
        }
    }
    UNROLLED (int j = 0; j < 4; j++)
        out[j] = (vu)_mm256_set_m128i((__m128i)found[1][j], (__m128i)found[0][j]);
}
