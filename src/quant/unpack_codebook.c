/* Blocks of 256 whose codes come from a codebook, eight or four at a time: IQ1, IQ2 and IQ3.
 * An octet is eight weights. A stored sub-scale s stands for 2s + 1. */
#include "quant/blocks.h"
#include "quant/codebooks.h"

static int8_t odd(unsigned stored)
{
    return (int8_t)(2 * stored + 1);
}

/* Only seven signs of an octet are stored: the eighth makes the number of negatives even. */
static unsigned complete_signs(uint32_t bits)
{
    return (bits & 127) | (unsigned)__builtin_parity(bits & 127) << 7;
}

/* Expands eight digits of `width` bits. A set bit of `signs` negates its code. */
static void put_octet(uint32_t digits, int width, const int8_t *levels, unsigned signs,
                      int8_t *code)
{
    for (int i = 0; i < 8; i++) {
        const int8_t level = levels[digits >> width * i & ((1u << width) - 1)];
        code[i] = (int8_t)(signs >> i & 1 ? -level : level);
    }
}

/* IQ1 values are -1, 0 and 1, all shifted up or down by 1/8. Codes are eight times that. */
static void put_iq1_octet(int index, bool down, int8_t *code)
{
    static const int8_t levels[2][4] = {{-7, 1, 9}, {-9, -1, 7}};
    put_octet(cria_iq1_codebook[index], 2, levels[down], 0, code);
}

/* scale 2, low index bytes 32, then 16 bits a group: 4 x 3 top index bits, sub-scale 3, shift 1 */
void cria_unpack_iq1_s(const uint8_t *block, cria_unpacked *out)
{
    out->scale[0] = read_f16(block) / 8;
    for (int octet = 0; octet < 32; octet++) {
        const int word = read_u16(block + 34 + octet / 4 * 2);
        const int top = word >> octet % 4 * 3 & 7;
        out->sub_scale[octet / 4] = odd(word >> 12 & 7);
        put_iq1_octet(block[2 + octet] | top << 8, word >> 15, out->code + 8 * octet);
    }
}

/* low index bytes 32, a nibble an octet (top index bits 3, shift 1) 16, then four 16-bit words,
 * each with 4 x 3 bits of sub-scales and a nibble of the f16 scale */
void cria_unpack_iq1_m(const uint8_t *block, cria_unpacked *out)
{
    int half = 0;
    for (int i = 0; i < 4; i++) {
        const int word = read_u16(block + 48 + 2 * i);
        half |= word >> 12 << 4 * i;
        for (int j = 0; j < 4; j++) out->sub_scale[4 * i + j] = odd(word >> 3 * j & 7);
    }
    out->scale[0] = cria_from_f16((uint16_t)half) / 8;
    for (int octet = 0; octet < 32; octet++) {
        const int nibble = read_field(block + 32, 4, octet);
        put_iq1_octet(block[octet] | (nibble & 7) << 8, nibble >> 3, out->code + 8 * octet);
    }
}

/* scale 2, then per group: indices 4, and a word of 4 x 7 signs and a sub-scale nibble */
void cria_unpack_iq2_xxs(const uint8_t *block, cria_unpacked *out)
{
    out->scale[0] = read_f16(block) / 8;
    for (int octet = 0; octet < 32; octet++) {
        const uint8_t *group = block + 2 + octet / 4 * 8;
        const uint32_t word = read_u32(group + 4);
        out->sub_scale[octet / 4] = odd(word >> 28);
        put_octet(cria_iq2_xxs_codebook[group[octet % 4]], 2, cria_iq2_levels,
                  complete_signs(word >> octet % 4 * 7), out->code + 8 * octet);
    }
}

/* scale 2, 16 bits an octet (index 9, signs 7) 64, sub-scale nibbles 8 */
void cria_unpack_iq2_xs(const uint8_t *block, cria_unpacked *out)
{
    out->scale[0] = read_f16(block) / 8;
    for (int i = 0; i < 16; i++) out->sub_scale[i] = odd(read_field(block + 66, 4, i));
    for (int octet = 0; octet < 32; octet++) {
        const uint32_t word = read_u16(block + 2 + 2 * octet);
        put_octet(cria_iq2_xs_codebook[word & 511], 2, cria_iq2_levels, complete_signs(word >> 9),
                  out->code + 8 * octet);
    }
}

/* scale 2, low index bytes 32, signs 32, top index bits 8, sub-scale nibbles 8 */
void cria_unpack_iq2_s(const uint8_t *block, cria_unpacked *out)
{
    out->scale[0] = read_f16(block) / 8;
    for (int i = 0; i < 16; i++) out->sub_scale[i] = odd(read_field(block + 74, 4, i));
    for (int octet = 0; octet < 32; octet++) {
        const int index = block[2 + octet] | read_field(block + 66, 2, octet) << 8;
        put_octet(cria_iq2_s_codebook[index], 2, cria_iq2_levels, block[34 + octet],
                  out->code + 8 * octet);
    }
}

/* scale 2, indices 64, then a word a group of 4 x 7 signs and a sub-scale nibble. The levels are
 * all even, so codes are half of them: smaller codes make for faster kernels. */
void cria_unpack_iq3_xxs(const uint8_t *block, cria_unpacked *out)
{
    const uint16_t *codebook = cria_iq3_xxs_codebook;
    out->scale[0] = read_f16(block) / 2;
    for (int octet = 0; octet < 32; octet++) {
        const uint8_t *index = block + 2 + 2 * octet;
        const uint32_t word = read_u32(block + 66 + octet / 4 * 4);
        out->sub_scale[octet / 4] = odd(word >> 28);
        put_octet(codebook[index[0]] | (uint32_t)codebook[index[1]] << 16, 4, cria_iq3_xxs_levels,
                  complete_signs(word >> octet % 4 * 7), out->code + 8 * octet);
    }
    for (int i = 0; i < 256; i++) out->code[i] /= 2;
}

/* scale 2, low index bytes 64, top index bits 8, signs 32, sub-scale nibbles 4 */
void cria_unpack_iq3_s(const uint8_t *block, cria_unpacked *out)
{
    const uint16_t *codebook = cria_iq3_s_codebook;
    out->scale[0] = read_f16(block);
    for (int i = 0; i < 8; i++) out->sub_scale[i] = odd(read_field(block + 106, 4, i));
    for (int octet = 0; octet < 32; octet++) {
        const int top = read_field(block + 66, 2, octet);
        const int first = block[2 + 2 * octet] | (top & 1) << 8;
        const int second = block[3 + 2 * octet] | top >> 1 << 8;
        put_octet(codebook[first] | (uint32_t)codebook[second] << 16, 4, cria_iq3_s_levels,
                  block[74 + octet], out->code + 8 * octet);
    }
}
