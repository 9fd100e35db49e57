/* AVX-512 with VNNI. scalar/scalar.h and vector/product.h say what the primitives mean. */
#pragma once

#include <immintrin.h>

#include "backend/cpu/x86/entries.h"

#define LANES 16
#define STRIPS 2
#define FLOAT_ROWS 8
#define PANEL_TOKENS 6
#define NARROW_DOTS 0
VECTOR_TYPES;

INLINE vf v_fma(vf a, vf b, vf c)
{
    return _mm512_fmadd_ps(a, b, c);
}

INLINE vf v_sqrt(vf x)
{
    return _mm512_sqrt_ps(x);
}

INLINE vf v_max(vf a, vf b)
{
    return _mm512_max_ps(a, b);
}

INLINE vf v_min(vf a, vf b)
{
    return _mm512_min_ps(a, b);
}

INLINE float v_total(vf x)
{
    const __m256 half = _mm256_add_ps(_mm512_castps512_ps256(x), _mm512_extractf32x8_ps(x, 1));
    __m128 quarter = _mm_add_ps(_mm256_castps256_ps128(half), _mm256_extractf128_ps(half, 1));
    quarter = _mm_add_ps(quarter, _mm_movehl_ps(quarter, quarter));
    return _mm_cvtss_f32(_mm_add_ss(quarter, _mm_movehdup_ps(quarter)));
}

INLINE float v_largest(vf x)
{
    return _mm512_reduce_max_ps(x);
}

INLINE vu v_load_u16(const void *from)
{
    return (vu)_mm512_cvtepu16_epi32(_mm256_loadu_si256(from));
}

INLINE vi v_load_i8(const void *from)
{
    return (vi)_mm512_cvtepi8_epi32(_mm_loadu_si128(from));
}

INLINE vf v_load_f16(const void *from)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

INLINE void v_store_f16(void *to, vf x)
{
    _mm256_storeu_si256(to, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

INLINE void v_transpose(vf rows[LANES])
{
    vf other[16];
    UNROLLED (int i = 0; i < 16; i += 2) {
        other[i] = _mm512_unpacklo_ps(rows[i], rows[i + 1]);
        other[i + 1] = _mm512_unpackhi_ps(rows[i], rows[i + 1]);
    }
    UNROLLED (int i = 0; i < 8; i++) {
        const int from = i / 2 * 4 + i % 2;
        rows[2 * i] = _mm512_shuffle_ps(other[from], other[from + 2], 0x44);
        rows[2 * i + 1] = _mm512_shuffle_ps(other[from], other[from + 2], 0xee);
    }
    UNROLLED (int i = 0; i < 8; i++) {
        const int at = i / 4 * 8 + i % 4;
        other[at] = _mm512_shuffle_f32x4(rows[at], rows[at + 4], 0x88);
        other[at + 4] = _mm512_shuffle_f32x4(rows[at], rows[at + 4], 0xdd);
    }
    UNROLLED (int i = 0; i < 8; i++) {
        rows[i] = _mm512_shuffle_f32x4(other[i], other[i + 8], 0x88);
        rows[i + 8] = _mm512_shuffle_f32x4(other[i], other[i + 8], 0xdd);
    }
}

INLINE vi v_max_int(vi a, vi b)
{
    return (vi)_mm512_max_epi32((__m512i)a, (__m512i)b);
}

INLINE int32_t v_largest_int(vi x)
{
    return _mm512_reduce_max_epi32((__m512i)x);
}

INLINE void v_store_bytes(void *to, const vi x[32 / LANES])
{
    _mm256_storeu_si256(to, _mm256_set_m128i(_mm512_cvtepi32_epi8((__m512i)x[1]),
                                             _mm512_cvtepi32_epi8((__m512i)x[0])));
}

INLINE vf v_from_f16(vu x)
{
    return _mm512_cvtph_ps(_mm512_cvtepi32_epi16((__m512i)x));
}

INLINE vu v_lookup(const void *table, vu index)
{
    return (vu)_mm512_shuffle_epi8(_mm512_broadcast_i32x4(_mm_loadu_si128(table)), (__m512i)index);
}

INLINE vu v_shuffle(vu x, vu index)
{
    return (vu)_mm512_shuffle_epi8((__m512i)x, (__m512i)index);
}

INLINE vu v_zip(vu a, vu b, int half)
{
    return (vu)(half ? _mm512_unpackhi_epi8((__m512i)a, (__m512i)b)
                     : _mm512_unpacklo_epi8((__m512i)a, (__m512i)b));
}

INLINE vu v_where(vu x, vu bit, vu yes, vu no)
{
    return (vu)_mm512_mask_blend_epi8(_mm512_test_epi8_mask((__m512i)x, (__m512i)bit), (__m512i)no,
                                      (__m512i)yes);
}

/* One permutation searches 64 entries, and replaces the indices that it serves. Eight vectors go
 * together, so that they share the loads of the table. On Zen 4, this loses beyond 1024. */
INLINE void v_entries(const uint16_t *table, int size, vu *x, int count)
{
    if (size > 1024) {
        load_entries(table, (__m256i *)x, 2 * count);
        return;
    }
    for (; count > 0; count -= 8, x += 8) {
        __m512i found[8], page[8];
        UNROLLED (int i = 0; i < 8; i++) {
            found[i] = (__m512i)x[i];
            page[i] = _mm512_srli_epi16(found[i], 6);
        }
        ROLLED (int p = 0; p < size / 64; p++) {
            const __m512i low = _mm512_loadu_si512(table + 64 * p),
                          high = _mm512_loadu_si512(table + 64 * p + 32);
            UNROLLED (int i = 0; i < 8; i++) {
                const __mmask32 served =
                    _mm512_cmpeq_epi16_mask(page[i], _mm512_set1_epi16((short)p));
                found[i] = _mm512_mask2_permutex2var_epi16(low, found[i], served, high);
            }
        }
        UNROLLED (int i = 0; i < 8; i++) x[i] = (vu)found[i];
    }
}

INLINE vi v_pairs(vi total, vi a, vi b)
{
    return (vi)_mm512_dpwssd_epi32((__m512i)total, (__m512i)a, (__m512i)b);
}

/* In assembly, because GCC 12 copies the accumulator around each use of the intrinsic. */
INLINE vi v_dot(vi partial, vu codes, vi x)
{
#ifdef __AVX512VNNI__
    __asm__("vpdpbusd %2, %1, %0" : "+v"(partial) : "v"(codes), "v"(x));
    return partial;
#else /* Emulated. */
    return (vi)_mm512_dpbusd_epi32((__m512i)partial, (__m512i)codes, (__m512i)x);
#endif
}
