/* The K types and IQ4_XS: 256 weights with integer sub-scales. quant/ describes their blocks. */
#include "backend/cpu/vector/fields.h"
#include "quant/codebooks.h"

/* The low two bits of codes 4i to 4i + 3 of a group of 16. */
INLINE vu crumbs_at(const uint8_t *block, int at, int g, int i)
{
    return bits_of(word_at(block, at + g / 8 * 32 + g % 2 * 16 + 4 * i), g / 2 % 4 * 2, 2);
}

INLINE void q2_k_header(const uint8_t *block, header *out)
{
    out->scale = v_from_f16(word_at(block, 80));
    out->offset = -v_from_f16(word_at(block, 80) >> 16);
    UNROLLED (int i = 0; i < 8; i++) {
        const vu two = word_at(block, i / 2 * 4) >> (i % 2 * 16 + 4);
        out->sub_offsets[i] = (vi)((two & 15) | (two << 8 & 0xf0000));
    }
}

INLINE void q2_k_group(const uint8_t *block, int g, group *out)
{
    out->sub_scale = field_of(word_at(block, g / 4 * 4), g % 4 * 8, 4);
    UNROLLED (int i = 0; i < 4; i++) out->code[i] = crumbs_at(block, 16, g, i);
}
PRODUCT(q2_k, SUPER_16_OFFSET, 256, 84, 0, 0, q2_k_header)

INLINE void q3_k_header(const uint8_t *block, header *out)
{
    out->scale = f16_at(block, 108);
}

INLINE void q3_k_group(const uint8_t *block, int g, group *out)
{
    const vu four = nibbles_at(block, 96, 8, g / 4) | bits_to(word_at(block, 104), g / 4 * 2, 2, 4);
    out->sub_scale = field_of(four, g % 4 * 8, 8) - 32;
    UNROLLED (int i = 0; i < 4; i++)
        out->code[i] =
            crumbs_at(block, 32, g, i) | bits_to(word_at(block, g % 2 * 16 + 4 * i), g / 2, 1, 2);
}
PRODUCT(q3_k, SUPER_16, 256, 110, 0, 4, q3_k_header)

/* Four of the 6-bit scales (`which` 0) or minimums (1) of Q4_K and Q5_K, a byte each. */
INLINE vu six_bit_fields(const uint8_t *block, int which, int half)
{
    const vu own = word_at(block, 4 + 4 * which);
    return half == 0 ? bits_of(own, 0, 6)
                     : bits_of(word_at(block, 12), 4 * which, 4) | bits_to(own, 6, 2, 4);
}

INLINE void q4_k_header(const uint8_t *block, header *out)
{
    out->scale = v_from_f16(word_at(block, 0));
    out->offset = -v_from_f16(word_at(block, 0) >> 16);
    UNROLLED (int i = 0; i < 4; i++) {
        const vu two = six_bit_fields(block, 1, i / 2) >> i % 2 * 16;
        out->sub_offsets[i] = (vi)((two & 0xff) | (two << 8 & 0xff0000));
    }
}

INLINE void q4_k_group(const uint8_t *block, int g, group *out)
{
    out->sub_scale = (vi)(six_bit_fields(block, 0, g / 4) >> g % 4 * 8 & 0xff);
    UNROLLED (int i = 0; i < 8; i++)
        out->code[i] = bits_of(word_at(block, 16 + g / 2 * 32 + 4 * i), g % 2 * 4, 4);
}
PRODUCT(q4_k, SUPER_32_OFFSET, 256, 144, 0, 0, q4_k_header)

INLINE void q5_k_group(const uint8_t *block, int g, group *out)
{
    out->sub_scale = (vi)(six_bit_fields(block, 0, g / 4) >> g % 4 * 8 & 0xff);
    UNROLLED (int i = 0; i < 8; i++)
        out->code[i] = bits_of(word_at(block, 48 + g / 2 * 32 + 4 * i), g % 2 * 4, 4) |
                       bits_to(word_at(block, 16 + 4 * i), g, 1, 4);
}
PRODUCT(q5_k, SUPER_32_OFFSET_MEDIUM, 256, 176, 0, 0, q4_k_header)

INLINE void q6_k_header(const uint8_t *block, header *out)
{
    out->scale = f16_at(block, 208);
}

INLINE void q6_k_group(const uint8_t *block, int g, group *out)
{
    const int half = g / 8, quarter = g / 2 % 4, at = g % 2 * 16;
    out->sub_scale = (vi)(word_at(block, 192 + g / 4 * 4) << (24 - g % 4 * 8)) >> 24;
    UNROLLED (int i = 0; i < 4; i++) {
        const vu low = word_at(block, half * 64 + quarter % 2 * 32 + at + 4 * i);
        const vu high = word_at(block, 128 + half * 32 + at + 4 * i);
        out->code[i] = bits_of(low, quarter / 2 * 4, 4) | bits_to(high, quarter * 2, 2, 4);
    }
}
PRODUCT(q6_k, SUPER_16, 256, 210, 0, 32, q6_k_header)

INLINE void iq4_xs_header(const uint8_t *block, header *out)
{
    out->scale = v_from_f16(word_at(block, 0));
}

INLINE void iq4_xs_group(const uint8_t *block, int g, group *out)
{
    out->sub_scale =
        field_of(word_at(block, 4), 4 * g, 4) + (vi)(word_at(block, 0) >> (12 + 2 * g) & 48) - 32;
    UNROLLED (int i = 0; i < 8; i++)
        out->code[i] = v_shuffle(level_table(cria_iq4_levels, WIDE_BIAS),
                                 nibbles_at(block, 8 + 16 * g, 16, i));
}
LOOPED_PRODUCT(32, NULL, iq4_xs, SUPER_32_WIDE, 256, 136, 0, WIDE_BIAS, iq4_xs_header)

void LEVEL(cria_fill_k_types)(cria_kernels *k)
{
    k->product[CRIA_Q2_K] = product_q2_k();
    k->product[CRIA_Q3_K] = product_q3_k();
    k->product[CRIA_Q4_K] = product_q4_k();
    k->product[CRIA_Q5_K] = product_q5_k();
    k->product[CRIA_Q6_K] = product_q6_k();
    k->product[CRIA_IQ4_XS] = product_iq4_xs();
}
