/* The types with one f16 scale for 32 weights. quant/ describes their blocks. */
#include "backend/cpu/vector/product.h"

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

void LEVEL(cria_fill_basic_types)(cria_kernels *k)
{
    k->product[CRIA_Q8_0] = product_q8_0();
    k->product[CRIA_Q4_0] = product_q4_0();
}
