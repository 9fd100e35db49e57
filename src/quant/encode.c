/* Encoders for the types that conversion and the KV cache write. They use only IEEE basic
 * operations, so they give the same bytes everywhere. A NaN makes its block's scale NaN. */
#include <math.h>

#include "quant/blocks.h"
#include "quant/codebooks.h"
#include "quant/search.h"

enum { BLOCK = 32 };

/* The largest magnitude. Compared as integers, NaN is the largest of all. */
static float peak_magnitude(const float *x)
{
    int32_t peak = 0;
    for (int i = 0; i < BLOCK; i++) {
        const int32_t bits = (int32_t)(cria_float_bits(x[i]) & 0x7fffffff);
        peak = bits > peak ? bits : peak;
    }
    return cria_bits_float((uint32_t)peak);
}

/* The first value of the largest magnitude, or NaN. */
static float signed_peak(const float *x)
{
    const float peak = peak_magnitude(x);
    for (int i = 0; i < BLOCK && peak > 0; i++)
        if (fabsf(x[i]) == peak) return x[i];
    return peak;
}

/* Zero for a scale that is NaN, or so small that its f16 is zero anyway. */
static float inverse(float scale)
{
    return fabsf(scale) > 0x1p-100f ? 1 / scale : 0;
}

/* Truncates to [low, high]; NaN gives low. */
static inline int clamp_to_int(float x, float low, float high)
{
    x = x > low ? x : low;
    return (int)(x < high ? x : high);
}

void cria_encode_f32(const float *x, void *out, size_t count)
{
    memcpy(out, x, count * sizeof *x);
}

void cria_encode_f16(const float *x, void *out, size_t count)
{
    for (size_t i = 0; i < count; i++) out = write_u16(out, cria_to_f16(x[i]));
}

void cria_encode_bf16(const float *x, void *out, size_t count)
{
    for (size_t i = 0; i < count; i++) out = write_u16(out, cria_to_bf16(x[i]));
}

void cria_encode_q8_0(const float *x, void *out, size_t count)
{
    for (uint8_t *p = out; count; count -= BLOCK, x += BLOCK, p += BLOCK) {
        const float scale = peak_magnitude(x) / 127, factor = inverse(scale);
        int8_t code[BLOCK];
        for (int i = 0; i < BLOCK; i++) {
            /* Adding the float just below 1/2, then truncating, rounds ties away from zero. */
            const float scaled = x[i] * factor;
            code[i] = (int8_t)clamp_to_int(scaled + copysignf(0x1.fffffep-2f, scaled), -127, 127);
        }
        p = write_u16(p, cria_to_f16(scale));
        memcpy(p, code, BLOCK);
    }
}

/* The peak takes the lowest code, the one that has no positive twin. */
static inline void encode_centred(const float *x, uint8_t *p, size_t count, int bits)
{
    const float zero = (float)(1 << (bits - 1));
    for (cria_fitted fitted; count; count -= BLOCK, x += BLOCK, p += 2 + bits * BLOCK / 8) {
        fitted.scale = signed_peak(x) / -zero;
        const float factor = inverse(fitted.scale);
        for (int i = 0; i < BLOCK; i++)
            fitted.digit[i] = (uint8_t)clamp_to_int(x[i] * factor + (zero + 0.5f), 0, 2 * zero - 1);
        (bits == 5 ? cria_pack_q5_0 : cria_pack_q4_0)(&fitted, p);
    }
}

/* The codes span the block's range. */
static inline void encode_ranged(const float *x, uint8_t *p, size_t count, int bits)
{
    const float top = (float)((1 << bits) - 1);
    for (cria_fitted fitted; count; count -= BLOCK, x += BLOCK, p += 4 + bits * BLOCK / 8) {
        float low = x[0], high = x[0];
        for (int i = 1; i < BLOCK; i++) {
            low = x[i] < low ? x[i] : low;
            high = x[i] > high ? x[i] : high;
        }
        fitted.scale = isnan(peak_magnitude(x)) ? NAN : (high - low) / top;
        fitted.offset = low;
        const float factor = inverse(fitted.scale);
        for (int i = 0; i < BLOCK; i++)
            fitted.digit[i] = (uint8_t)clamp_to_int((x[i] - low) * factor + 0.5f, 0, top);
        (bits == 5 ? cria_pack_q5_1 : cria_pack_q4_1)(&fitted, p);
    }
}

void cria_encode_q4_0(const float *x, void *out, size_t count)
{
    encode_centred(x, out, count, 4);
}

void cria_encode_q5_0(const float *x, void *out, size_t count)
{
    encode_centred(x, out, count, 5);
}

void cria_encode_q4_1(const float *x, void *out, size_t count)
{
    encode_ranged(x, out, count, 4);
}

void cria_encode_q5_1(const float *x, void *out, size_t count)
{
    encode_ranged(x, out, count, 5);
}

/* The nearest level to each x * factor, found by counting the midpoints below it. */
static void nearest_levels(const float *x, float factor, uint8_t *code)
{
    int below[BLOCK] = {0};
    for (int level = 0; level < 15; level++) {
        const float midpoint = (float)(cria_iq4_levels[level] + cria_iq4_levels[level + 1]) / 2;
        for (int i = 0; i < BLOCK; i++) below[i] += x[i] * factor >= midpoint;
    }
    for (int i = 0; i < BLOCK; i++) code[i] = (uint8_t)below[i];
}

/* The peak takes the largest level; least squares then refits the scale to the chosen levels. */
void cria_encode_iq4_nl(const float *x, void *out, size_t count)
{
    for (uint8_t *p = out; count; count -= BLOCK, x += BLOCK, p += 2 + BLOCK / 2) {
        cria_fitted fitted;
        nearest_levels(x, inverse(signed_peak(x) / (float)cria_iq4_levels[0]), fitted.digit);
        float along = 0, length = 0; /* No level is zero, so neither is the length. */
        for (int i = 0; i < BLOCK; i++) {
            const float level = cria_iq4_levels[fitted.digit[i]];
            along += level * x[i];
            length += level * level;
        }
        fitted.scale = along / length;
        cria_pack_q4_0(&fitted, p);
    }
}
