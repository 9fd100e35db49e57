/* Stages inputs for a product: as codes with the bits of cpu/scalar/products.c, or as 16-bit floats
 * for the matrix units. A thread takes 16 columns. */
#pragma once

#include "backend/cuda/kernels/common/functions.h"
#include "backend/gpu/records/product.h"

/* A piece of one input. Its odd number of quads keeps neighbours off each other's banks. */
typedef struct __attribute__((aligned(16))) chunk {
    quad codes[8];
    union {
        quad all;
        float of[4]; /* Each unit. */
    } scales;
    /* Of a plain form's units, as floats. The second chunk of a super-block has the sums of each 16
     * of the block's codes, as bytes: their low seven bits, and then the rest. */
    quad sums[2];
} chunk;

enum { CHUNK_QUADS = sizeof(chunk) / sizeof(quad) };

INLINE bool is_super(u32 form)
{
    return (form & GPU_STAGING) == GPU_FORM_SUPER;
}

INLINE bool is_half(u32 form)
{
    return form == GPU_FORM_F16 || form == GPU_FORM_BF16;
}

/* Zeros outside the row. */
INLINE void load_sixteen(float x[16], u64 row, int first, u32 columns)
{
    const bool whole = first >= 0 && (u32)first + 16 <= columns;
    if (whole && row % sizeof(quad) == 0) {
        UNROLLED (int i = 0; i < 4; i++) {
            const quad four = AT(const quad, row)[first / 4 + i];
            UNROLLED (int j = 0; j < 4; j++) x[4 * i + j] = bits_float(four.at[j]);
        }
    } else {
        UNROLLED (int i = 0; i < 16; i++)
            x[i] = (u32)(first + i) < columns ? AT(const float, row)[first + i] : 0;
    }
}

/* `n` counts sixteens from the chunk at `to`. A scale that is not finite makes all sums NaN. */
INLINE void stage_codes(u64 pitch, char *to, u32 n, bool super, const float x[16], float largest,
                        bool wanted)
{
    const float inverse = largest > 0x1p-100f ? 127 / largest : 0;
    quad codes;
    int sum = 0;
    UNROLLED (int i = 0; i < 4; i++) {
        u32 c[4];
        UNROLLED (int j = 0; j < 4; j++) c[j] = float_bits(x[4 * i + j] * inverse + ROUNDER);
        codes.at[i] = inverse == 0 ? 0
                                   : pick_bytes(pick_bytes(c[0], c[1], 0x40),
                                                pick_bytes(c[2], c[3], 0x40), 0x5410);
        sum = dot4(codes.at[i], 0x01010101, sum);
    }
    const int unit_sum = sum + (int)shuffle_xor((u32)sum, 1);
    if (!wanted) return;
    chunk *mine = (chunk *)(to + n / 8 * pitch);
    mine->codes[n % 8] = codes;
    if (n % 2 == 0) mine->scales.of[n % 8 / 2] = largest / 127;
    if (super) {
        int8_t *sums = (int8_t *)((chunk *)(to + (n / 8 | 1) * pitch))->sums;
        sums[n % 16] = (int8_t)(sum & 127);
        sums[16 + n % 16] = (int8_t)(sum >> 7);
    } else if (n % 2 == 0) mine->sums[0].at[n % 8 / 2] = float_bits((float)unit_sum);
}

/* A power of two brings the largest of a piece to the top of f16's range. */
INLINE void stage_halves(chunk *to, u32 n, u32 form, const float x[16], u32 largest)
{
    const u32 exponent = form == GPU_FORM_F16 ? least(most(largest >> 23, 15), 254) - 14 : 127;
    const float inverse = bits_float((254 - exponent) << 23);
    UNROLLED (int h = 0; h < 2; h++) {
        quad halves;
        UNROLLED (int i = 0; i < 4; i++) {
            const float low = x[8 * h + 2 * i], high = x[8 * h + 2 * i + 1];
            halves.at[i] = form == GPU_FORM_F16 ? to_f16_pair(low * inverse, high * inverse)
                                                : to_bf16(low) | to_bf16(high) << 16;
        }
        to->codes[2 * n + h] = halves;
    }
    if (n == 0) to->scales.of[0] = bits_float(exponent << 23);
}

/* A whole group of `threads` stages `count` pieces of the input at `row`, from number `first` on,
 * into chunks that lie `pitch` bytes apart. */
INLINE void stage_pieces(const gpu_inputs *in, u64 row, u32 first, u32 count, char *to, u64 pitch,
                         u32 threads)
{
    const u32 each = is_half(in->form) ? 4 : 8;
    const u32 span = is_super(in->form) ? 16 : is_half(in->form) ? 4 : 2;
    const u32 padding = in->pieces * each - (in->columns + GPU_UNIT - 1) / GPU_UNIT * 2;
    ROLLED (u32 n = thread(); n - lane() < count * each; n += threads) {
        float x[16] = {0};
        load_sixteen(x, row, 16 * (int)(first * each + n - padding), in->columns);
        u32 largest = 0;
        UNROLLED (int i = 0; i < 16; i++) largest = most(largest, float_bits(absolute(x[i])));
        ROLLED (u32 step = 1; step < span; step *= 2)
            largest = most(largest, shuffle_xor(largest, step));
        const bool wanted = n < count * each;
        if (!is_half(in->form))
            stage_codes(pitch, to, n, is_super(in->form), x, bits_float(largest), wanted);
        else if (wanted) stage_halves((chunk *)(to + n / 4 * pitch), n % 4, in->form, x, largest);
    }
}

/* The row job. */
INLINE void stage_row(const gpu_inputs *in, u32 row, u32 threads)
{
    gpu_inputs all = *in;
    /* Inputs without padding can pass for one long one, which keeps more threads busy. */
    if (in->columns == in->pieces * (is_half(in->form) ? 64 : 128))
        all = (gpu_inputs){
            in->x, in->staged, in->form, in->columns * in->per_token, in->pieces * in->per_token,
            1};
    ROLLED (u64 i = 0; i < all.per_token; i++)
        stage_pieces(
            &all, row_address(all.x, row) + i * all.columns * sizeof(float), 0, all.pieces,
            AT(char, all.staged + ((u64)row * all.per_token + i) * all.pieces * GPU_CHUNK_BYTES),
            GPU_CHUNK_BYTES, threads);
}
