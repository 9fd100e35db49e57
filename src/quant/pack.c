/* Lays what a search has fitted out as blocks. The unpackers describe each layout. */
#include "quant/blocks.h"
#include "quant/search.h"

static void write_f16(uint8_t *p, float value)
{
    write_u16(p, cria_to_f16(value));
}

/* The inverse of read_layered, for the `width` bits from `shift` upward of `count` values. */
static inline __attribute__((always_inline)) void write_layered(uint8_t *restrict p, int width,
                                                                int run,
                                                                const uint8_t *restrict values,
                                                                int shift, int count)
{
    const int layers = 8 / width, mask = (1 << width) - 1;
    for (int first = 0; first < count; first += layers * run, p += run)
        for (int i = 0; i < run; i++) {
            uint8_t byte = 0;
#pragma GCC unroll 8
            for (int layer = 0; layer < layers; layer++)
                byte |=
                    (uint8_t)((values[first + layer * run + i] >> shift & mask) << layer * width);
            p[i] = byte;
        }
}

/* The inverse of read_field, for widths that divide 8. */
static inline void write_fields(uint8_t *p, int width, const uint8_t *values, int shift, int count)
{
    write_layered(p, width, 1, values, shift, count);
}

/* A multiplication gathers one bit from each of eight bytes. */
static void write_fifth_bits(uint8_t *p, const uint8_t *digit)
{
    for (int i = 0; i < 4; i++) {
        const uint64_t eight = read_u32(digit + 8 * i) | (uint64_t)read_u32(digit + 8 * i + 4)
                                                             << 32;
        p[i] = (uint8_t)((eight >> 4 & 0x0101010101010101) * 0x0102040810204080 >> 56);
    }
}

/* IQ4_NL has this layout too. */
void cria_pack_q4_0(const cria_fitted *fitted, uint8_t *block)
{
    write_f16(block, fitted->scale);
    write_layered(block + 2, 4, 16, fitted->digit, 0, 32);
}

void cria_pack_q4_1(const cria_fitted *fitted, uint8_t *block)
{
    write_f16(block, fitted->scale);
    write_f16(block + 2, fitted->offset);
    write_layered(block + 4, 4, 16, fitted->digit, 0, 32);
}

void cria_pack_q5_0(const cria_fitted *fitted, uint8_t *block)
{
    write_f16(block, fitted->scale);
    write_fifth_bits(block + 2, fitted->digit);
    write_layered(block + 6, 4, 16, fitted->digit, 0, 32);
}

void cria_pack_q5_1(const cria_fitted *fitted, uint8_t *block)
{
    write_f16(block, fitted->scale);
    write_f16(block + 2, fitted->offset);
    write_fifth_bits(block + 4, fitted->digit);
    write_layered(block + 8, 4, 16, fitted->digit, 0, 32);
}

void cria_pack_q8_0(const cria_fitted *restrict fitted, uint8_t *restrict block)
{
    write_f16(block, fitted->scale);
    for (int i = 0; i < 32; i++) block[2 + i] = (uint8_t)(fitted->digit[i] - 127);
}

/* The search's levels ascend, with two zeros in the middle; the format's are sign and magnitude. */
void cria_pack_mxfp4(const cria_fitted *fitted, uint8_t *block)
{
    uint8_t nibbles[32];
    for (int i = 0; i < 32; i++) {
        const int digit = fitted->digit[i];
        nibbles[i] = (uint8_t)(digit < 7 ? 15 - digit : digit == 7 ? 0 : digit - 8);
    }
    block[0] = (uint8_t)((cria_float_bits(fitted->scale) >> 23) + 1);
    write_layered(block + 1, 4, 16, nibbles, 0, 32);
}

void cria_pack_q2_k(const cria_fitted *fitted, uint8_t *block)
{
    for (int i = 0; i < 16; i++)
        block[i] = (uint8_t)(fitted->sub_scale[i] | fitted->sub_offset[i] << 4);
    write_layered(block + 16, 2, 32, fitted->digit, 0, 256);
    write_f16(block + 80, fitted->scale);
    write_f16(block + 82, -fitted->offset);
}

void cria_pack_q3_k(const cria_fitted *fitted, uint8_t *block)
{
    write_layered(block, 1, 32, fitted->digit, 2, 256);
    write_layered(block + 32, 2, 32, fitted->digit, 0, 256);
    write_layered(block + 96, 4, 8, fitted->sub_scale, 0, 16);
    write_layered(block + 104, 2, 4, fitted->sub_scale, 4, 16);
    write_f16(block + 108, fitted->scale);
}

static void write_k_header(const cria_fitted *fitted, uint8_t *block)
{
    const uint8_t *scale = fitted->sub_scale, *offset = fitted->sub_offset;
    write_f16(block, fitted->scale);
    write_f16(block + 2, -fitted->offset);
    for (int i = 0; i < 4; i++) {
        block[4 + i] = (uint8_t)(scale[i] | scale[i + 4] >> 4 << 6);
        block[8 + i] = (uint8_t)(offset[i] | offset[i + 4] >> 4 << 6);
        block[12 + i] = (uint8_t)((scale[i + 4] & 15) | offset[i + 4] << 4);
    }
}

void cria_pack_q4_k(const cria_fitted *fitted, uint8_t *block)
{
    write_k_header(fitted, block);
    write_layered(block + 16, 4, 32, fitted->digit, 0, 256);
}

void cria_pack_q5_k(const cria_fitted *fitted, uint8_t *block)
{
    write_k_header(fitted, block);
    write_layered(block + 16, 1, 32, fitted->digit, 4, 256);
    write_layered(block + 48, 4, 32, fitted->digit, 0, 256);
}

void cria_pack_q6_k(const cria_fitted *fitted, uint8_t *block)
{
    write_layered(block, 4, 64, fitted->digit, 0, 256);
    write_layered(block + 128, 2, 32, fitted->digit, 4, 256);
    for (int i = 0; i < 16; i++) block[192 + i] = (uint8_t)(fitted->sub_scale[i] - 128);
    write_f16(block + 208, fitted->scale);
}

void cria_pack_iq4_xs(const cria_fitted *fitted, uint8_t *block)
{
    write_f16(block, fitted->scale);
    write_fields(block + 2, 2, fitted->sub_scale, 4, 8);
    write_fields(block + 4, 4, fitted->sub_scale, 0, 8);
    write_layered(block + 8, 4, 16, fitted->digit, 0, 256);
}

/* A group's word of 4 x 7 signs and its sub-scale. */
static void write_sign_word(uint8_t *p, const cria_fitted *fitted, int group)
{
    uint32_t word = (uint32_t)fitted->sub_scale[group] << 28;
    for (int i = 0; i < 4; i++) word |= (fitted->signs[4 * group + i] & 127u) << 7 * i;
    write_u16(write_u16(p, word), word >> 16);
}

/* The low byte of each entry goes to `low`, and `width` further bits to `top`. */
static inline void write_entries(uint8_t *low, uint8_t *top, int width, const uint16_t *entry,
                                 int count)
{
    uint8_t rest[64];
    for (int i = 0; i < count; i++) {
        low[i] = (uint8_t)entry[i];
        rest[i] = (uint8_t)(entry[i] >> 8);
    }
    write_fields(top, width, rest, 0, count);
}

void cria_pack_iq2_xxs(const cria_fitted *fitted, uint8_t *block)
{
    write_f16(block, fitted->scale);
    for (int group = 0; group < 8; group++) {
        uint8_t *p = block + 2 + 8 * group;
        for (int i = 0; i < 4; i++) p[i] = (uint8_t)fitted->entry[4 * group + i];
        write_sign_word(p + 4, fitted, group);
    }
}

void cria_pack_iq2_xs(const cria_fitted *fitted, uint8_t *block)
{
    write_f16(block, fitted->scale);
    for (int octet = 0; octet < 32; octet++)
        write_u16(block + 2 + 2 * octet, fitted->entry[octet] | (fitted->signs[octet] & 127u) << 9);
    write_fields(block + 66, 4, fitted->sub_scale, 0, 16);
}

void cria_pack_iq2_s(const cria_fitted *fitted, uint8_t *block)
{
    write_f16(block, fitted->scale);
    write_entries(block + 2, block + 66, 2, fitted->entry, 32);
    memcpy(block + 34, fitted->signs, 32);
    write_fields(block + 74, 4, fitted->sub_scale, 0, 16);
}

void cria_pack_iq3_xxs(const cria_fitted *fitted, uint8_t *block)
{
    write_f16(block, fitted->scale);
    for (int i = 0; i < 64; i++) block[2 + i] = (uint8_t)fitted->entry[i];
    for (int group = 0; group < 8; group++) write_sign_word(block + 66 + 4 * group, fitted, group);
}

void cria_pack_iq3_s(const cria_fitted *fitted, uint8_t *block)
{
    write_f16(block, fitted->scale);
    write_entries(block + 2, block + 66, 1, fitted->entry, 64);
    memcpy(block + 74, fitted->signs, 32);
    write_fields(block + 106, 4, fitted->sub_scale, 0, 8);
}
