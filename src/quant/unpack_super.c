/* Blocks of 256 that store each code by itself: the K types, IQ4_XS and the ternary types. */
#include "quant/blocks.h"
#include "quant/codebooks.h"

/* sub-scale and sub-offset nibbles 16, codes 64, scale 2, negated offset 2 */
void cria_unpack_q2_k(const uint8_t *block, cria_unpacked *out)
{
    out->scale[0] = read_f16(block + 80);
    out->offset[0] = -read_f16(block + 82);
    for (int group = 0; group < 16; group++) {
        out->sub_scale[group] = (int8_t)(block[group] & 15);
        out->sub_offset[group] = (int8_t)(block[group] >> 4);
    }
    for (int i = 0; i < 256; i++) out->code[i] = (int8_t)read_layered(block + 16, 2, 32, i);
}

/* third bits 32, low bits 64, sub-scale nibbles 8, their top bits 4, scale 2 */
void cria_unpack_q3_k(const uint8_t *block, cria_unpacked *out)
{
    out->scale[0] = read_f16(block + 108);
    for (int group = 0; group < 16; group++)
        out->sub_scale[group] = (int8_t)(read_layered(block + 96, 4, 8, group) +
                                         16 * read_layered(block + 104, 2, 4, group) - 32);
    for (int i = 0; i < 256; i++)
        out->code[i] =
            (int8_t)(read_layered(block + 32, 2, 32, i) + 4 * read_layered(block, 1, 32, i) - 4);
}

/* scale 2, negated offset 2, then eight 6-bit sub-scales and sub-offsets in 12 bytes. The first
 * four of each have a byte to themselves, whose spare bits top up the nibbles of the last four. */
static void read_k_header(const uint8_t *block, cria_unpacked *out)
{
    out->scale[0] = read_f16(block);
    out->offset[0] = -read_f16(block + 2);
    for (int i = 0; i < 4; i++) {
        const int scale = block[4 + i], offset = block[8 + i], nibbles = block[12 + i];
        out->sub_scale[i] = (int8_t)(scale & 63);
        out->sub_offset[i] = (int8_t)(offset & 63);
        out->sub_scale[i + 4] = (int8_t)((nibbles & 15) + 16 * (scale >> 6));
        out->sub_offset[i + 4] = (int8_t)((nibbles >> 4) + 16 * (offset >> 6));
    }
}

/* header 16, nibbles 128 */
void cria_unpack_q4_k(const uint8_t *block, cria_unpacked *out)
{
    read_k_header(block, out);
    for (int i = 0; i < 256; i++) out->code[i] = (int8_t)read_layered(block + 16, 4, 32, i);
}

/* header 16, fifth bits 32, nibbles 128 */
void cria_unpack_q5_k(const uint8_t *block, cria_unpacked *out)
{
    read_k_header(block, out);
    for (int i = 0; i < 256; i++)
        out->code[i] =
            (int8_t)(read_layered(block + 48, 4, 32, i) + 16 * read_layered(block + 16, 1, 32, i));
}

/* nibbles 128, top bits 64, sub-scales 16, scale 2 */
void cria_unpack_q6_k(const uint8_t *block, cria_unpacked *out)
{
    out->scale[0] = read_f16(block + 208);
    memcpy(out->sub_scale, block + 192, 16);
    for (int i = 0; i < 256; i++)
        out->code[i] =
            (int8_t)(read_layered(block, 4, 64, i) + 16 * read_layered(block + 128, 2, 32, i) - 32);
}

/* scale 2, top bits of sub-scales 2, their nibbles 4, code nibbles 128 */
void cria_unpack_iq4_xs(const uint8_t *block, cria_unpacked *out)
{
    out->scale[0] = read_f16(block);
    for (int group = 0; group < 8; group++) {
        out->sub_scale[group] =
            (int8_t)(read_field(block + 4, 4, group) + 16 * read_field(block + 2, 2, group) - 32);
        read_levels(block + 8 + 16 * group, cria_iq4_levels, 32, out->code + 32 * group);
    }
}

/* A byte is a fraction of 256 whose base-3 digits are codes; the run is read once per digit. */
static void read_trits(const uint8_t *p, int run, int digits, int8_t *code)
{
    for (int i = 0; i < run; i++) {
        int fraction = p[i];
        for (int digit = 0; digit < digits; digit++) {
            fraction = (fraction & 255) * 3;
            code[digit * run + i] = (int8_t)((fraction >> 8) - 1);
        }
    }
}

/* five trits a byte 32 and 16, four trits a byte 4, scale 2 */
void cria_unpack_tq1_0(const uint8_t *block, cria_unpacked *out)
{
    out->scale[0] = read_f16(block + 52);
    memset(out->sub_scale, 1, 8);
    read_trits(block, 32, 5, out->code);
    read_trits(block + 32, 16, 5, out->code + 160);
    read_trits(block + 48, 4, 4, out->code + 240);
}

/* codes 64, scale 2 */
void cria_unpack_tq2_0(const uint8_t *block, cria_unpacked *out)
{
    out->scale[0] = read_f16(block + 64);
    memset(out->sub_scale, 1, 8);
    for (int i = 0; i < 256; i++) out->code[i] = (int8_t)(read_layered(block, 2, 32, i) - 1);
}
