/* The files of this folder are written once, over the vectors below, and compiled once per level:
 * CRIA_LEVEL is its name, and CRIA_LEVEL_HEADER supplies what C's operators cannot say. A lane
 * always holds an output of its own, or a virtual lane of a sum, so the width never changes a
 * result. The scalar level has one lane. */
#pragma once

#include <string.h>

#include "backend/cpu/kernels.h"

#define INLINE static inline __attribute__((always_inline))

/* `for` loops that the compiler must unroll, or must not. */
#define UNROLLED(...) _Pragma("GCC unroll 16") for (__VA_ARGS__)
#define ROLLED(...) _Pragma("GCC unroll 1") for (__VA_ARGS__)

#define LEVEL_PASTE(name, level) name##_##level
#define LEVEL_EXPAND(name, level) LEVEL_PASTE(name, level)
#define LEVEL(name) LEVEL_EXPAND(name, CRIA_LEVEL)

/* Casts between these keep the bits. A comparison gives a vi of 0 and -1. */
#define VECTOR_TYPES                                                                               \
    typedef float vf __attribute__((vector_size(LANES * 4)));                                      \
    typedef int32_t vi __attribute__((vector_size(LANES * 4)));                                    \
    typedef uint32_t vu __attribute__((vector_size(LANES * 4)));                                   \
    typedef uint8_t vb __attribute__((vector_size(LANES * 4)))

#include CRIA_LEVEL_HEADER

/* What each file adds to the table. */
void LEVEL(cria_fill_level)(cria_kernels *k);
void LEVEL(cria_fill_elements)(cria_kernels *k);
void LEVEL(cria_fill_sums)(cria_kernels *k);
void LEVEL(cria_fill_floats)(cria_kernels *k);
void LEVEL(cria_fill_recurrences)(cria_kernels *k);
void LEVEL(cria_fill_products)(cria_kernels *k);

INLINE vf v_set(float x)
{
    return x - (vf){0}; /* Unlike adding 0, this keeps -0 and costs nothing. */
}

INLINE vi v_set_int(int32_t x)
{
    return x + (vi){0};
}

INLINE vf v_float(vi x)
{
    return __builtin_convertvector(x, vf);
}

INLINE vf v_load(const void *from)
{
    vf x;
    memcpy(&x, from, sizeof x);
    return x;
}

INLINE void v_store(void *to, vf x)
{
    memcpy(to, &x, sizeof x);
}

/* These two touch only `count` floats when that is less than a vector. The other lanes load as 0.
 */
INLINE vf v_load_some(const float *from, int count)
{
    if (__builtin_expect(count >= LANES, 1)) return v_load(from);
    float lanes[LANES];
    for (int i = 0; i < LANES; i++) lanes[i] = i < count ? from[i] : 0;
    return v_load(lanes);
}

INLINE void v_store_some(float *to, vf x, int count)
{
    if (__builtin_expect(count >= LANES, 1)) {
        v_store(to, x);
        return;
    }
    for (int i = 0; i < LANES && i < count; i++) to[i] = x[i];
}

INLINE vf v_select(vi mask, vf yes, vf no)
{
    return (vf)((mask & (vi)yes) | (~mask & (vi)no));
}

INLINE vf v_abs(vf x)
{
    return (vf)((vi)x & INT32_MAX);
}

/* Adding this rounds a float below 2^22 to the nearest even integer, left in the low bits. */
#define ROUNDER 0x1.8p23f
