/* Moves the small fields of a block into bytes, for the unpackers. Shuffles stay within 16 bytes,
 * which is four rows. A level supplies:
 *
 * - v_shuffle(x, i): byte i of x, for each byte of i. Both are taken 16 bytes at a time.
 * - v_zip(a, b, half): the bytes of that half of a and of b, alternately.
 * - v_where(x, bit, yes, no): per byte, `yes` if x has the one bit that `bit` has, else `no`.
 * - v_entries(table, size, x, count): replaces each 16-bit index in `count` vectors by its entry.
 *   `count` is a multiple of 8, and `size` of 64.
 * - v_look_up_words(table, x, out), if it defines WORD_LOOK_UPS: out[j] is the entry for byte j of
 *   each lane of the vector at x. */
#pragma once

#include "backend/cpu/vector/product.h"

INLINE vu every_byte(int value)
{
    return (vu)v_set_int((int32_t)(0x01010101u * (uint8_t)value));
}

/* Four words, repeated across the vector. */
INLINE vu pattern(uint32_t a, uint32_t b, uint32_t c, uint32_t d)
{
#if LANES == 4
    return (vu){a, b, c, d};
#elif LANES == 8
    return (vu){a, b, c, d, a, b, c, d};
#else
    return (vu){a, b, c, d, a, b, c, d, a, b, c, d, a, b, c, d};
#endif
}

/* A table of 16 levels with the bias added, for v_shuffle. */
INLINE vu level_table(const int8_t *levels, int bias)
{
    return (vu)((vb)v_lookup(levels, pattern(0x03020100, 0x07060504, 0x0b0a0908, 0x0f0e0d0c)) +
                (uint8_t)bias);
}

/* Bits shift to shift + width - 1 of each lane. */
INLINE vi field_of(vu word, int shift, int width)
{
    return (vi)(word >> shift & ((1u << width) - 1));
}

/* The `size` bits that start `bit` bits past byte `at`, with whatever follows above them. */
INLINE vu stream_at(const uint8_t *block, int at, int bit, int size)
{
    const vu first = word_at(block, at + bit / 32 * 4) >> bit % 32;
    if (bit % 32 + size <= 32) return first;
    return first | word_at(block, at + bit / 32 * 4 + 4) << (32 - bit % 32);
}

/* A lane's lowest four fields of `width` bits, a byte each. */
INLINE vu spread(vu x, int width)
{
    const uint32_t two = (1u << 2 * width) - 1, one = ((1u << width) - 1) * 0x00010001;
    if (width == 1) return (x & 15) * 0x00204081 & 0x01010101;
    x = (x & two) | (x << (16 - 2 * width) & two << 16);
    return (x & one) | (x << (8 - width) & one << 8);
}

/* A lane's byte `which`, four times. */
INLINE vu repeat_byte(vu x, int which)
{
    return v_shuffle(x, pattern(0, 0x04040404, 0x08080808, 0x0c0c0c0c) + every_byte(which));
}

/* For each of four codes, `yes` if its bit of a lane is set. Theirs are bits 4i to 4i + 3. */
INLINE vu by_bits(vu bits, int i, vu yes, vu no)
{
    return v_where(repeat_byte(bits, i / 2), (vu)v_set_int(0x08040201) << i % 2 * 4, yes, no);
}

/* Byte 0 of four rows, then their byte 1, and so on: the order that v_zip turns back into lanes. */
INLINE vu by_column(vu x)
{
    return v_shuffle(x, pattern(0x0c080400, 0x0d090501, 0x0e0a0602, 0x0f0b0703));
}

/* Sixteen codes a row, from four bytes of 2-bit digits in by_column order. */
INLINE void expand_crumbs(vu digits, vu levels, vu code[4])
{
    const vu first = v_shuffle(levels, every_byte(0) + 0x03020100);
    const vu second = v_shuffle(levels, pattern(0, 0x01010101, 0x02020202, 0x03030303));
    UNROLLED (int half = 0; half < 2; half++) {
        const vu nibbles = v_zip(bits_of(digits, 0, 4), bits_of(digits, 4, 4), half);
        UNROLLED (int i = 0; i < 2; i++)
            code[2 * half + i] = v_zip(v_shuffle(first, nibbles), v_shuffle(second, nibbles), i);
    }
}

/* Codes 4i to 4i + 3 of a run of `size` bytes, whose low nibbles come before its high ones. */
INLINE vu nibbles_at(const uint8_t *block, int at, int size, int i)
{
    return bits_of(word_at(block, at + 4 * i % size), 4 * i / size * 4, 4);
}
