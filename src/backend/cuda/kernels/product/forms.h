/* Adds a piece to a patch's totals, in each form, with the roundings of cpu/scalar/products.c. */
#pragma once

#include "backend/cuda/kernels/product/patch.h"

/* A sum that starts at ROUNDER's bits becomes a float by one subtraction, while it is below 2^22.
 * That is faster than a conversion, except from sm_86 on. */
#if defined SM && SM >= 86
enum { FIRST_SUM = 0 };
#else
enum { FIRST_SUM = 0x4b400000 };
#endif

INLINE float unit_sum(int sum)
{
    return FIRST_SUM == 0 ? (float)sum : bits_float((u32)sum) - ROUNDER;
}

/* A lane's view of a patch's chunks: its operand, and the first item that it has sums for. */
typedef struct patch_chunks {
    const char *operand;
    const chunk *items;
} patch_chunks;

/* A quad for each of the lane's items. */
typedef struct item_quads {
    quad of[ITEMS];
} item_quads;

INLINE void add_plain(u32 form, float totals[SUMS], const piece *w, const patch_inputs *x,
                      const item_quads *scales, const item_quads *sums)
{
    UNROLLED (u32 u = 0; u < 4; u++)
        UNROLLED (u32 h = 0; h < (form == GPU_FORM_PLAIN ? 1 : 2); h++) {
            int c[SUMS];
            EACH_SUM (i) c[i] = FIRST_SUM;
            if (form & GPU_FORM_SPLIT) multiply_half_unit(c, w, x, u, h);
            else if (h == 0) multiply_unit(c, w, x, u);
            EACH_SUM (i)
                totals[i] = fused(
                    h && form & GPU_FORM_OFFSET ? bits_float(sums->of[i % ITEMS].at[u])
                                                : unit_sum(c[i]),
                    w[i / ITEMS].scale[u][h] * bits_float(scales->of[i % ITEMS].at[u]), totals[i]);
        }
}

/* Half a super-block. */
INLINE void add_sub_scaled(u32 form, int sums[SUMS], const piece *w, const patch_inputs *x)
{
    UNROLLED (u32 u = 0; u < 4; u++)
        UNROLLED (u32 h = 0; h < (form & GPU_FORM_SPLIT ? 2 : 1); h++) {
            int c[SUMS] = {0};
            if (form & GPU_FORM_SPLIT) multiply_half_unit(c, w, x, u, h);
            else multiply_unit(c, w, x, u);
            EACH_SUM (i) sums[i] += small_product(c[i], w[i / ITEMS].sub_scale[u][h]);
        }
}

/* `chunks` are those of the block's second half. */
INLINE void end_super_block(u32 form, float totals[SUMS], const int sums[SUMS], const piece *w,
                            patch_chunks chunks)
{
    int offsets[SUMS] = {0};
    if (form & GPU_FORM_OFFSET) {
        u32 x[2][WORDS];
        load_sums(x, chunks.operand);
        multiply_16(offsets, w[0].sub_offsets, w[LINES - 1].sub_offsets, x[1]);
        EACH_SUM (i) offsets[i] *= 128;
        multiply_16(offsets, w[0].sub_offsets, w[LINES - 1].sub_offsets, x[0]);
    }
    EACH_SUM (i) {
        const float scale = chunks.items[i % ITEMS * ITEM_STEP].scales.of[0],
                    *own = w[i / ITEMS].scale[0];
        totals[i] = fused((float)sums[i], own[0] * scale, totals[i]);
        if (form & GPU_FORM_OFFSET) totals[i] = fused((float)offsets[i], own[1] * scale, totals[i]);
    }
}

/* Or clang would put off the sums until after the last patch, and keep all their terms. */
INLINE void settle(float totals[SUMS])
{
    EACH_SUM (i) totals[i] = bits_float(settled(float_bits(totals[i])));
}

/* Or nvcc would unpack them again for each patch. */
INLINE void settle_sub_scales(u32 form, piece w[LINES])
{
    UNROLLED (u32 line = 0; line < LINES; line++)
        UNROLLED (u32 u = 0; u < 4; u++)
            UNROLLED (u32 h = 0; h < (form & GPU_FORM_SPLIT ? 2 : 1); h++)
                w[line].sub_scale[u][h] = (int)settled((u32)w[line].sub_scale[u][h]);
}

/* For `tiles` tiles. `sums` last from the first half of a super-block to the second. */
INLINE void add_piece(u32 form, u32 tiles, u32 half, float totals[][SUMS], int sums[SUMS],
                      const piece w[][LINES], patch_chunks chunks)
{
    patch_inputs x;
    item_quads scales, unit_sums;
    load_inputs(&x, chunks.operand);
    if (is_super(form)) {
        add_sub_scaled(form, sums, w[0], &x);
        if (half) end_super_block(form, totals[0], sums, w[0], chunks);
        EACH_SUM (i)
            if (!half) sums[i] = (int)settled((u32)sums[i]);
        if (half) settle(totals[0]);
        return;
    }
    UNROLLED (u32 i = 0; i < ITEMS; i++) {
        scales.of[i] = chunks.items[i * ITEM_STEP].scales.all;
        if (form & GPU_FORM_OFFSET) unit_sums.of[i] = chunks.items[i * ITEM_STEP].sums[0];
    }
    UNROLLED (u32 t = 0; t < tiles; t++)
        if (is_half(form)) {
            float c[SUMS];
            sum_halves(form, c, w[t], &x);
            EACH_SUM (i)
                totals[t][i] = fused(c[i], bits_float(scales.of[i % ITEMS].at[0]), totals[t][i]);
        } else add_plain(form, totals[t], w[t], &x, &scales, &unit_sums);
    UNROLLED (u32 t = 0; t < tiles; t++) settle(totals[t]);
}
