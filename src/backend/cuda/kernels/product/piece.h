/* A piece of a row of weights, unpacked into a thread's registers: all of its codes, or some words
 * of each 16. */
#pragma once

#include "backend/cuda/kernels/product/stage.h"
#include "backend/cuda/kernels/types/types.h"

/* A unit's second scale is that of its second half, or else its offset. */
typedef struct piece {
    u32 codes[4][2][4];
    float scale[4][2];
    int sub_scale[4][2];
    u32 sub_offsets[4];
} piece;

/* Of numbers of up to 24 bits, which AMD multiplies four times as fast once it knows that. */
INLINE int small_product(int a, int b)
{
#ifdef RDNA
    return ((int)((u32)a << 8) >> 8) * ((int)((u32)b << 8) >> 8);
#else
    return a * b;
#endif
}

/* To the matrix units, 16 half floats are as good as a unit of 32 codes. */
UNPACK(F16)
{
    return with_scale(own_word(b, 0, w), own_word(b, 1, w), 1);
}

#define unpack_BF16 unpack_F16

INLINE block_format format_in_pieces(u32 type)
{
    return is_half_type(type) ? (block_format){1, 2, 0} : format_of(type);
}

/* A thread reads some words of each quad, from number `word` on, of one row or of two that are 8
 * apart. It points into the first block of a piece, which may be half of a super-block. */
typedef struct reader {
    const u32 *own;
    const uint8_t *rest;
    u64 codebook;
    u32 word, zero, half, padding;
} reader;

INLINE reader start_reading(const gpu_product *p, stored_row row, u32 word)
{
    const gpu_pieces *at = &p->pieces;
    return (reader){
        AT(const u32, row.tile + (row.line * sizeof(quad) + word * sizeof(u32)) - at->lead),
        AT(const uint8_t, row.tile + row.line * at->rest_pitch + (u64)at->first_rest),
        row.codebook,
        word,
        (u32)(row.tile % sizeof(quad)),
        0,
        at->padding};
}

/* From a reader that is at the start. */
INLINE reader at_piece(reader r, const gpu_product *p, u32 number, u32 half)
{
    r.own = (const u32 *)((const char *)r.own + (u64)(number - half) * p->pieces.bodies);
    r.rest += (u64)(number - half) * p->pieces.rests;
    r.half = half;
    if (number) r.padding = 0;
    return r;
}

/* The block of unit `i`. Padding reads the first block, and meets inputs of zero. */
INLINE stored_block block_in_piece(u32 type, reader r, u32 words, u32 line, u32 i)
{
    const block_format f = format_in_pieces(type);
    const u32 block = f.units < 4 ? (i < 3 ? most(i, r.padding) : i) / f.units : 0;
    const u32 *own = r.own + (block * f.quads * GPU_TILE + 8 * line) * 4;
    return (stored_block){(const quad *)(own - r.word),
                          own,
                          r.rest + (block * f.rest * GPU_TILE + line * (f.rest > 1 ? 16 : 8)),
                          AT(const uint16_t, r.codebook),
                          GPU_TILE,
                          r.word,
                          r.zero,
                          words == 4,
                          false};
}

INLINE void keep_word(piece *to, u32 type, u32 i, u32 w, unpacked x)
{
    UNROLLED (u32 h = 0; h < 2; h++) {
        to->codes[i][h][w] = x.codes[h];
        to->scale[i][h] = h && has_offset(type) ? x.offset : x.scale[h];
        to->sub_scale[i][h] = x.sub_scale[h];
    }
    to->sub_offsets[w] = x.sub_offsets;
}

/* Fills a piece for each line. `block` is an expression in `line` and `i`. */
#define UNPACK_PIECES(to, name, r, words, lines, block)                                            \
    UNROLLED (u32 line = 0; line < (lines); line++)                                                \
        UNROLLED (u32 i = 0; i < 4; i++)                                                           \
            UNROLLED (u32 word = 0; word < (words); word++)                                        \
    keep_word(                                                                                     \
        &(to)[line], TYPE_##name, i, word,                                                         \
        unpack_##name(block, (4 * (r).half + i) % format_in_pieces(TYPE_##name).units, word))

#define UNPACK_CASE(name)                                                                          \
    case TYPE_##name:                                                                              \
        UNPACK_PIECES(to, name, r, words, lines, block_in_piece(TYPE_##name, r, words, line, i));  \
        break;

/* Defines a function that unpacks whichever of some types it is given. */
#define UNPACKER(name, types, its_words, its_lines)                                                \
    INLINE void unpack_##name(piece *to, u32 type, reader r)                                       \
    {                                                                                              \
        const u32 words = (its_words), lines = (its_lines);                                        \
        switch (type) {                                                                            \
            types(UNPACK_CASE) default : __builtin_unreachable();                                  \
        }                                                                                          \
    }
