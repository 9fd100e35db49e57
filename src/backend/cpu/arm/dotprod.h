/* ARM64 with SDOT, which is signed, so wide codes take no bias. */
#pragma once

#include "backend/cpu/arm/simd.h"

#define WIDE_BIAS 0
#define LANE_DOTS

INLINE vi v_dot(vi partial, vu codes, vi x)
{
    return vdotq_s32(partial, (int8x16_t)codes, (int8x16_t)x);
}

INLINE vi v_dot_lane(vi partial, vu codes, vi x, int lane)
{
    return WITH_LANE(vdotq_laneq_s32, lane, partial, (int8x16_t)codes, (int8x16_t)x);
}
