/* A patch is a tile's 16 rows by PATCH_ITEMS inputs, which a warp multiplies on its matrix units.
 *
 * A lane holds WORDS words of each 16 bytes of LINES rows, and the sums of those rows with ITEMS
 * inputs. So a row's scales stay in the lanes that unpacked it. */
#pragma once

#include "backend/cuda/kernels/product/piece.h"

#ifdef RDNA
enum {
    PATCH_ITEMS = 16,
    LINES = 1,
    WORDS = RDNA == 3 ? 4 : 2,
    ITEMS = 8,
    ITEM_STEP = RDNA == 3 ? 2 : 1
};
#else
enum { PATCH_ITEMS = 8, LINES = 2, WORDS = 1, ITEMS = 2, ITEM_STEP = 1 };
#endif

/* Sum i is that of line i / ITEMS and item i % ITEMS. */
enum { SUMS = LINES * ITEMS };

#define EACH_SUM(i) UNROLLED (u32 i = 0; (i) < SUMS; (i)++)

/* A lane's words of a chunk's codes. */
typedef struct patch_inputs {
    u32 codes[4][2][WORDS];
} patch_inputs;

#ifdef RDNA

/* The inputs are the left operand here, which leaves each lane one row. */

INLINE u32 patch_line(__attribute__((unused)) u32 line)
{
    return lane() % 16;
}

INLINE u32 patch_word(void)
{
    return RDNA == 3 ? 0 : lane() / 16 * 2;
}

INLINE u32 patch_item(u32 i)
{
    return lane() / 16 * (RDNA == 3 ? 1 : 8) + i * ITEM_STEP;
}

/* The bytes into the chunk of item lane() % PATCH_ITEMS at which a lane's `from` points below. */
INLINE u32 operand_offset(void)
{
    return patch_word() * sizeof(u32);
}

INLINE void load_quad(u32 to[WORDS], const char *from, u32 number)
{
    typedef struct __attribute__((aligned(4 * WORDS))) words {
        u32 at[WORDS];
    } words;
    const words mine = *(const words *)(from + number * sizeof(quad));
    UNROLLED (u32 w = 0; w < WORDS; w++) to[w] = mine.at[w];
}

INLINE void load_inputs(patch_inputs *x, const char *from)
{
    UNROLLED (u32 i = 0; i < 8; i++) load_quad(x->codes[i / 2][i % 2], from, i);
}

INLINE void load_sums(u32 sums[2][WORDS], const char *from)
{
    UNROLLED (u32 i = 0; i < 2; i++) load_quad(sums[i], from, CHUNK_QUADS - 2 + i);
}

/* `first` and `last` are the words of the lane's first and last line. */
INLINE void multiply_16(int c[SUMS], const u32 *first, __attribute__((unused)) const u32 *last,
                        const u32 *x)
{
    wmma_i8(c, x, first);
}

INLINE void multiply_halves(u32 form, float c[SUMS], const piece *w, const patch_inputs *x, u32 u)
{
    u32 a[2 * WORDS], b[2 * WORDS];
    UNROLLED (u32 i = 0; i < 2 * WORDS; i++) {
        a[i] = x->codes[u][i / WORDS][i % WORDS];
        b[i] = w->codes[u][i / WORDS][i % WORDS];
    }
    if (form == GPU_FORM_F16) wmma_f16(c, a, b);
    else wmma_bf16(c, a, b);
}

#else

INLINE u32 patch_line(u32 line)
{
    return lane() / 4 + 8 * line;
}

INLINE u32 patch_word(void)
{
    return lane() % 4;
}

INLINE u32 patch_item(u32 i)
{
    return lane() % 4 * 2 + i * ITEM_STEP;
}

INLINE u32 operand_offset(void)
{
    return lane() / 8 * sizeof(quad);
}

INLINE void load_inputs(patch_inputs *x, const char *from)
{
    UNROLLED (u64 i = 0; i < 2; i++) {
        u32 words[4];
        load_matrices(words, (const quad *)from + 4 * i, false);
        UNROLLED (u32 j = 0; j < 4; j++) x->codes[2 * i + j / 2][j % 2][0] = words[j];
    }
}

INLINE void load_sums(u32 sums[2][WORDS], const char *from)
{
    u32 words[4];
    load_matrices(words, (const quad *)from + CHUNK_QUADS - 4, false);
    UNROLLED (u32 i = 0; i < 2; i++) sums[i][0] = words[2 + i];
}

INLINE void multiply_16(int c[SUMS], const u32 *first, const u32 *last, const u32 *x)
{
#if SM >= 80
    const u32 a[2] = {*first, *last};
    mma_i8_16x8x16(c, a, *x);
#else
    mma_i8_8x8x16(c, *first, *x);
    mma_i8_8x8x16(c + 2, *last, *x);
#endif
}

#define UNIT_OPERANDS                                                                              \
    const u32 a[4] = {w[0].codes[u][0][0], w[1].codes[u][0][0], w[0].codes[u][1][0],               \
                      w[1].codes[u][1][0]},                                                        \
              b[2] = {x->codes[u][0][0], x->codes[u][1][0]}

/* The host leaves bf16 to the chain of FMAs before sm_80. */
INLINE void multiply_halves(u32 form, float c[SUMS], const piece *w, const patch_inputs *x, u32 u)
{
    UNIT_OPERANDS;
#if SM >= 80
    if (form == GPU_FORM_F16) mma_f16_16x8x16(c, a, b);
    else mma_bf16_16x8x16(c, a, b);
#else
    if (form != GPU_FORM_F16) return;
    mma_f16_16x8x8(c, a, b[0]);
    mma_f16_16x8x8(c, a + 2, b[1]);
#endif
}

#endif

/* `w` has a piece for each line. Both add to `c`. */
INLINE void multiply_half_unit(int c[SUMS], const piece *w, const patch_inputs *x, u32 u, u32 h)
{
    multiply_16(c, w[0].codes[u][h], w[LINES - 1].codes[u][h], x->codes[u][h]);
}

INLINE void multiply_unit(int c[SUMS], const piece *w, const patch_inputs *x, u32 u)
{
#if defined SM && SM >= 80
    UNIT_OPERANDS;
    mma_i8_16x8x32(c, a, b);
#else
    UNROLLED (u32 h = 0; h < 2; h++) multiply_half_unit(c, w, x, u, h);
#endif
}

/* A piece of half floats is summed by itself, and so gets the same bits from every kernel. */
INLINE void sum_halves(u32 form, float c[SUMS], const piece *w, const patch_inputs *x)
{
    EACH_SUM (i) c[i] = 0;
    UNROLLED (u32 u = 0; u < 4; u++) multiply_halves(form, c, w, x, u);
}
