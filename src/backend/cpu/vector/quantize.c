/* Quantizes activations for each form, as scalar/products.c defines. */
#include "backend/cpu/vector/product.h"
#include "base/half.h"

INLINE void quantize_span(int8_t *codes, float *scale, const float *x, int span)
{
    vi bits = v_set_int(0);
    UNROLLED (int i = 0; i < span; i += LANES) bits = v_max_int(bits, (vi)v_abs(v_load(x + i)));
    const float largest = cria_bits_float((uint32_t)v_largest_int(bits));
    const float inverse = largest > 0x1p-100f ? 127 / largest : 0;
    *scale = largest / 127;
    UNROLLED (int i = 0; i < span; i += 32) {
        vi rounded[32 / LANES];
        UNROLLED (int v = 0; v < 32 / LANES; v++)
            rounded[v] = (vi)(v_load(x + i + v * LANES) * inverse + ROUNDER);
        v_store_bytes(codes + i, rounded);
    }
}

INLINE int32_t halves(int32_t low, int32_t high)
{
    return (int32_t)(((uint32_t)low & 0xffff) | (uint32_t)high << 16);
}

/* A biased form gets what its chains start from. One with offsets gets each group's sum, and a
 * super form has those in pairs. */
INLINE void sum_groups(form f, cria_chunk *out, int count, int bias)
{
    int32_t words[CRIA_CHUNK / 4];
    for (int i = 0; i < count; i += 4 * LANES)
        v_store(words + i / 4,
                (vf)v_dot(v_set_int(0), (vu)v_set_int(0x01010101), (vi)v_load(out->code + i)));
    for (int g = 0; g < count / f.group; g++) {
        int32_t low = 0, high = 0;
        UNROLLED (int i = 0; i < f.group / 4; i++) {
            const int32_t word = words[g * f.group / 4 + i]; // NOLINT: v_store set it.
            low += NARROW_DOTS ? (int16_t)word : word;
            high += NARROW_DOTS ? word >> 16 : 0;
        }
        if (f.offset) out->sums[g] = low + high;
        else out->sums[g] = NARROW_DOTS ? halves(-bias * low, -bias * high) : -bias * low;
    }
    if (f.offset && f.super)
        for (int g = 0; g < CRIA_CHUNK / f.group; g += 2)
            out->sums[g / 2] = halves(out->sums[g], out->sums[g + 1]);
}

INLINE void quantize(form f, cria_chunk *out, const float *x, int count, int bias)
{
    const int span = f.super ? CRIA_CHUNK : 32;
    for (int at = 0; at < count; at += span)
        quantize_span(out->code + at, &out->scale[at / span], x + at, span);
    if (!is_signed(f)) sum_groups(f, out, count, bias);
    for (int i = 0; is_signed(f) && i < count; i += 4 * LANES)
        UNROLLED (int odd = 0; odd < 2; odd++)
            v_store(out->wide[odd] + i, (vf)widened((vu)v_load(out->code + i), odd));
}

#define QUANTIZER(name, super, group, offset, chain)                                               \
    void LEVEL(cria_quantize_##name)(cria_chunk * out, const float *x, int count, int bias)        \
    {                                                                                              \
        quantize(name, out, x, count, bias);                                                       \
    }
FORMS(QUANTIZER)
