/* AVX2 with the 256-bit VNNI of Alder Lake and Zen 5. */
#pragma once

#include "backend/cpu/x86/ymm.h"

#define NARROW_DOTS 0

INLINE vi v_pairs(vi total, vi a, vi b)
{
    return (vi)_mm256_dpwssd_avx_epi32((__m256i)total, (__m256i)a, (__m256i)b);
}

INLINE vi v_dot(vi partial, vu codes, vi x)
{
    return (vi)_mm256_dpbusd_avx_epi32((__m256i)partial, (__m256i)codes, (__m256i)x);
}
