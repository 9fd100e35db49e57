/* The scalar level: vectors of one lane. It says what each level's primitives mean. */
#pragma once

#include <math.h>

#include "base/half.h"

#define LANES 1
#define STRIPS 1     /* Vectors side by side in a tile. */
#define FLOAT_ROWS 4 /* Rows of floats that a tile meets at once; the registers decide. */
VECTOR_TYPES;

INLINE vf v_fma(vf a, vf b, vf c)
{
    return (vf){fmaf(a[0], b[0], c[0])};
}

INLINE vf v_sqrt(vf x)
{
    return (vf){sqrtf(x[0])};
}

/* Both give `b` if either is NaN. */
INLINE vf v_max(vf a, vf b)
{
    return a[0] > b[0] ? a : b;
}

INLINE vf v_min(vf a, vf b)
{
    return a[0] < b[0] ? a : b;
}

/* Lane i meets lane i + LANES / 2, and so on down. */
INLINE float v_total(vf x)
{
    return x[0];
}

/* The largest lane, where none is NaN. */
INLINE float v_largest(vf x)
{
    return x[0];
}

/* LANES small values, one to a lane. */
INLINE vu v_load_u16(const void *from)
{
    uint16_t x;
    memcpy(&x, from, sizeof x);
    return (vu){x};
}

INLINE vi v_load_i8(const void *from)
{
    return (vi){*(const int8_t *)from};
}

INLINE vf v_load_f16(const void *from)
{
    return (vf){cria_from_f16((uint16_t)v_load_u16(from)[0])};
}

/* Takes values within ±65504. */
INLINE void v_store_f16(void *to, vf x)
{
    const uint16_t half = cria_to_f16(x[0]);
    memcpy(to, &half, sizeof half);
}

INLINE void v_transpose(vf rows[LANES])
{
    (void)rows;
}
