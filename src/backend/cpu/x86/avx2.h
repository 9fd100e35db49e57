/* AVX2 with FMA and F16C. */
#pragma once

#include "backend/cpu/x86/ymm.h"

#define NARROW_DOTS 1

/* Keeps the compiler from regrouping a chain of sums, which would spill it. */
INLINE vi v_settled(vi sum)
{
    __asm__("" : "+x"(sum));
    return sum;
}

INLINE vi v_pairs(vi total, vi a, vi b)
{
    return v_settled(total + (vi)_mm256_madd_epi16((__m256i)a, (__m256i)b));
}

INLINE vi v_dot(vi partial, vu codes, vi x)
{
    const __m256i products = _mm256_maddubs_epi16((__m256i)codes, (__m256i)x);
    return v_settled((vi)_mm256_add_epi16((__m256i)partial, products));
}

INLINE vi v_dot_signed(vi partial, vu codes, vi x)
{
    return v_dot(partial, (vu)_mm256_abs_epi8((__m256i)codes),
                 (vi)_mm256_sign_epi8((__m256i)x, (__m256i)codes));
}

INLINE vi v_both_halves(vi x)
{
    const vu low = {0x01000100, 0x05040504, 0x09080908, 0x0d0c0d0c,
                    0x01000100, 0x05040504, 0x09080908, 0x0d0c0d0c};
    return (vi)v_shuffle((vu)x, low);
}
