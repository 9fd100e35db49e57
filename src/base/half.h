/* The 16-bit float formats. Conversions round to nearest even and keep denormals. */
#pragma once

#include <stdint.h>
#include <string.h>

static inline uint32_t cria_float_bits(float x)
{
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline float cria_bits_float(uint32_t bits)
{
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static inline float cria_from_f16(uint16_t half)
{
    const uint32_t sign = (uint32_t)(half & 0x8000) << 16, rest = half & 0x7fff;
    if (rest >= 0x7c00) return cria_bits_float(sign | 0x7f800000 | rest << 13);
    if (rest >= 0x0400) return cria_bits_float(sign | ((rest << 13) + (112u << 23)));
    return cria_bits_float(sign | cria_float_bits((float)rest * 0x1p-24f));
}

/* Clamps to ±65504 rather than making an infinity. NaN stays NaN. */
static inline uint16_t cria_to_f16(float x)
{
    const uint32_t sign = cria_float_bits(x) >> 16 & 0x8000, rest = cria_float_bits(x) & 0x7fffffff;
    if (rest > 0x7f800000) return (uint16_t)(sign | 0x7e00);
    if (rest >= 0x477fe000) return (uint16_t)(sign | 0x7bff);
    if (rest < 0x38800000) /* A denormal: adding 0.5 rounds it to a multiple of 2^-24. */
        return (uint16_t)(sign | (cria_float_bits(cria_bits_float(rest) + 0.5f) & 0x7ff));
    return (uint16_t)(sign | (rest - (112u << 23) + 0xfff + (rest >> 13 & 1)) >> 13);
}

static inline float cria_from_bf16(uint16_t half)
{
    return cria_bits_float((uint32_t)half << 16);
}

static inline uint16_t cria_to_bf16(float x)
{
    const uint32_t bits = cria_float_bits(x);
    if ((bits & 0x7fffffff) > 0x7f800000) return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}
