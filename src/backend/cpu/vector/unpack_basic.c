/* The types with one f16 scale for 32 weights. quant/ describes their blocks. */
#include "backend/cpu/vector/fields.h"
#include "quant/codebooks.h"

INLINE void q8_0_group(const uint8_t *block, int g, group *out)
{
    (void)g;
    out->scale = f16_at(block, 0);
    UNROLLED (int i = 0; i < 8; i++)
        out->code[i] = word_at(block, 2 + 4 * i) ^ WIDE_BIAS * 0x01010101u;
}
PRODUCT(q8_0, PLAIN_32_WIDE, 32, 34, 2, WIDE_BIAS, NULL)

INLINE void q4_0_group(const uint8_t *block, int g, group *out)
{
    (void)g;
    out->scale = f16_at(block, 0);
    UNROLLED (int i = 0; i < 8; i++)
        out->code[i] = bits_of(word_at(block, 2 + i % 4 * 4), i / 4 * 4, 4);
}
PRODUCT(q4_0, PLAIN_32, 32, 18, 2, 8, NULL)

INLINE void q4_1_group(const uint8_t *block, int g, group *out)
{
    (void)g;
    out->scale = v_from_f16(word_at(block, 0));
    out->offset = v_from_f16(word_at(block, 0) >> 16);
    UNROLLED (int i = 0; i < 8; i++) out->code[i] = nibbles_at(block, 4, 16, i);
}
PRODUCT(q4_1, PLAIN_32_OFFSET, 32, 20, 0, 0, NULL)

/* A word of fifth bits, then the nibbles. */
INLINE void five_bit_codes(const uint8_t *block, int at, group *out)
{
    UNROLLED (int i = 0; i < 8; i++) {
        const vu low = nibbles_at(block, at + 4, 16, i);
        out->code[i] = by_bits(word_at(block, at), i, (vu)((vb)low + 16), low);
    }
}

INLINE void q5_0_group(const uint8_t *block, int g, group *out)
{
    (void)g;
    out->scale = f16_at(block, 0);
    five_bit_codes(block, 2, out);
}
PRODUCT(q5_0, PLAIN_32, 32, 22, 2, 16, NULL)

INLINE void q5_1_group(const uint8_t *block, int g, group *out)
{
    (void)g;
    out->scale = v_from_f16(word_at(block, 0));
    out->offset = v_from_f16(word_at(block, 0) >> 16);
    five_bit_codes(block, 4, out);
}
PRODUCT(q5_1, PLAIN_32_OFFSET, 32, 24, 0, 0, NULL)

INLINE void iq4_nl_group(const uint8_t *block, int g, group *out)
{
    (void)g;
    out->scale = f16_at(block, 0);
    UNROLLED (int i = 0; i < 8; i++)
        out->code[i] =
            v_shuffle(level_table(cria_iq4_levels, WIDE_BIAS), nibbles_at(block, 2, 16, i));
}
PRODUCT(iq4_nl, PLAIN_32_WIDE, 32, 18, 2, WIDE_BIAS, NULL)

void LEVEL(cria_fill_basic_types)(cria_kernels *k)
{
    k->product[CRIA_Q8_0] = product_q8_0();
    k->product[CRIA_Q4_0] = product_q4_0();
    k->product[CRIA_Q4_1] = product_q4_1();
    k->product[CRIA_Q5_0] = product_q5_0();
    k->product[CRIA_Q5_1] = product_q5_1();
    k->product[CRIA_IQ4_NL] = product_iq4_nl();
}
