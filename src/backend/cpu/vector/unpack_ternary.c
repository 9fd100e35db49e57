/* The types for models trained with weights of -1, 0 and 1. quant/ describes their blocks. */
#include "backend/cpu/vector/fields.h"

INLINE void q1_0_group(const uint8_t *block, int g, group *out)
{
    out->scale = f16_at(block, 0);
    UNROLLED (int i = 0; i < 8; i++)
        out->code[i] = by_bits(word_at(block, 2 + 4 * g), i, every_byte(2), every_byte(0));
}
LOOPED_PRODUCT(32, NULL, q1_0, PLAIN_32, 128, 18, 2, 1, NULL)

INLINE void q2_0_group(const uint8_t *block, int g, group *out)
{
    out->scale = f16_at(block, 0);
    UNROLLED (int half = 0; half < 2; half++)
        expand_crumbs(by_column(word_at(block, 2 + 8 * g + 4 * half)), every_byte(0) + 0x03020100,
                      out->code + 4 * half);
}
PRODUCT(q2_0, PLAIN_32, 64, 18, 2, 1, NULL)

/* Base-3 digit `place` of each byte, taken as a fraction of 256. */
INLINE vu trits_of(vu word, int place)
{
    vb fraction = (vb)word;
    UNROLLED (int i = 0; i < place; i++) fraction += fraction + fraction;
    return (vu)(-(vb)(fraction >= 86) - (vb)(fraction >= 171));
}

INLINE void tq1_0_header(const uint8_t *block, header *out)
{
    out->scale = f16_at(block, 52);
}

INLINE void tq1_0_group(const uint8_t *block, int g, group *out)
{
    out->sub_scale = v_set_int(1);
    UNROLLED (int i = 0; i < 8; i++) {
        const int past = 8 * g + i - 40; /* Words of codes past those of the first run. */
        if (past < 0) out->code[i] = trits_of(word_at(block, 4 * i), g);
        else if (past < 20) out->code[i] = trits_of(word_at(block, 32 + past % 4 * 4), past / 4);
        else out->code[i] = trits_of(word_at(block, 48), past - 20);
    }
}
PRODUCT(tq1_0, SUPER_32, 256, 54, 0, 1, tq1_0_header)

INLINE void tq2_0_header(const uint8_t *block, header *out)
{
    out->scale = f16_at(block, 64);
}

INLINE void tq2_0_group(const uint8_t *block, int g, group *out)
{
    out->sub_scale = v_set_int(1);
    UNROLLED (int i = 0; i < 8; i++)
        out->code[i] = bits_of(word_at(block, g / 4 * 32 + 4 * i), g % 4 * 2, 2);
}
LOOPED_PRODUCT(128, NULL, tq2_0, SUPER_32, 256, 66, 0, 1, tq2_0_header)

void LEVEL(cria_fill_ternary_types)(cria_kernels *k)
{
    k->product[CRIA_Q1_0] = product_q1_0();
    k->product[CRIA_Q2_0] = product_q2_0();
    k->product[CRIA_TQ1_0] = product_tq1_0();
    k->product[CRIA_TQ2_0] = product_tq2_0();
}
