/* Any ARM64 processor. Its multiplications are signed, so wide codes take no bias. */
#pragma once

#include "backend/cpu/arm/simd.h"

#define WIDE_BIAS 0

/* Two products fit in 16 bits, since activations are within ±127. */
INLINE vi v_dot(vi partial, vu codes, vi x)
{
    const int8x16_t left = (int8x16_t)codes, right = (int8x16_t)x;
    return vpadalq_s16(partial, vpaddq_s16(vmull_s8(vget_low_s8(left), vget_low_s8(right)),
                                           vmull_high_s8(left, right)));
}
