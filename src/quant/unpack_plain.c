/* Small blocks with one f16 scale. */
#include "quant/blocks.h"
#include "quant/codebooks.h"

/* scale 2, signs 16 */
void cria_unpack_q1_0(const uint8_t *block, cria_unpacked *out)
{
    for (int group = 0; group < 4; group++) out->scale[group] = read_f16(block);
    for (int i = 0; i < 128; i++) out->code[i] = (int8_t)(2 * read_field(block + 2, 1, i) - 1);
}

/* scale 2, codes 16 */
void cria_unpack_q2_0(const uint8_t *block, cria_unpacked *out)
{
    out->scale[0] = out->scale[1] = read_f16(block);
    for (int i = 0; i < 64; i++) out->code[i] = (int8_t)(read_field(block + 2, 2, i) - 1);
}

/* 32 codes from nibbles and a word of fifth bits. */
static inline void read_codes(const uint8_t *restrict nibbles, uint32_t fifth, int zero,
                              int8_t *restrict code)
{
    for (int i = 0; i < 16; i++) {
        code[i] = (int8_t)((nibbles[i] & 15) + (int)(fifth >> i & 1) * 16 - zero);
        code[i + 16] = (int8_t)((nibbles[i] >> 4) + (int)(fifth >> (i + 16) & 1) * 16 - zero);
    }
}

/* scale 2, nibbles 16 */
void cria_unpack_q4_0(const uint8_t *block, cria_unpacked *out)
{
    out->scale[0] = read_f16(block);
    read_codes(block + 2, 0, 8, out->code);
}

/* scale 2, offset 2, nibbles 16 */
void cria_unpack_q4_1(const uint8_t *block, cria_unpacked *out)
{
    out->scale[0] = read_f16(block);
    out->offset[0] = read_f16(block + 2);
    read_codes(block + 4, 0, 0, out->code);
}

/* scale 2, fifth bits 4, nibbles 16 */
void cria_unpack_q5_0(const uint8_t *block, cria_unpacked *out)
{
    out->scale[0] = read_f16(block);
    read_codes(block + 6, read_u32(block + 2), 16, out->code);
}

/* scale 2, offset 2, fifth bits 4, nibbles 16 */
void cria_unpack_q5_1(const uint8_t *block, cria_unpacked *out)
{
    out->scale[0] = read_f16(block);
    out->offset[0] = read_f16(block + 2);
    read_codes(block + 8, read_u32(block + 4), 0, out->code);
}

/* scale 2, codes 32 */
void cria_unpack_q8_0(const uint8_t *block, cria_unpacked *out)
{
    out->scale[0] = read_f16(block);
    memcpy(out->code, block + 2, 32);
}

/* scale 2, nibbles 16 */
void cria_unpack_iq4_nl(const uint8_t *block, cria_unpacked *out)
{
    out->scale[0] = read_f16(block);
    read_levels(block + 2, cria_iq4_levels, 32, out->code);
}
