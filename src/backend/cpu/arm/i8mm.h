/* ARM64 with USDOT, which takes unsigned codes as VNNI does. */
#pragma once

#include "backend/cpu/arm/simd.h"

#define LANE_DOTS

INLINE vi v_dot(vi partial, vu codes, vi x)
{
    return vusdotq_s32(partial, (vb)codes, (int8x16_t)x);
}

INLINE vi v_dot_lane(vi partial, vu codes, vi x, int lane)
{
    return WITH_LANE(vusdotq_laneq_s32, lane, partial, (vb)codes, (int8x16_t)x);
}
