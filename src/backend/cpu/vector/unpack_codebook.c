/* IQ1, IQ2 and IQ3, whose codes come from codebooks. quant/ describes their blocks. Entries are
 * looked up as 16 bits, two to a lane, and only then widened, which halves the look-ups' cost. */
#include "backend/cpu/vector/fields.h"
#include "base/macros.h"
#include "quant/codebooks.h"

enum { SMALL_BIAS = 16 }; /* For IQ1 and IQ3_S. */

/* Of a row's four indices, given as their low and high bytes, two in by_column order. */
INLINE vu two_indices(vu low, vu high, int half)
{
    return v_zip(by_column(low), by_column(high), half);
}
#define ENTRIES(codebook, indices) v_entries(codebook, CRIA_COUNT(codebook), indices)

/* Sixteen codes from two IQ1 or IQ2 entries. */
INLINE void expand_octets(vu entries, vu levels, vu code[4])
{
    const vu order = pattern(0x06040200, 0x07050301, 0x0e0c0a08, 0x0f0d0b09);
    expand_crumbs(v_shuffle(entries, order), levels, code);
}

/* Eight codes from two IQ3 entries. */
INLINE void expand_quartets(vu entries, vu levels, vu code[2])
{
    const vu even = v_shuffle(levels, bits_of(entries, 0, 4));
    const vu odd = v_shuffle(levels, bits_of(entries, 4, 4));
    UNROLLED (int i = 0; i < 2; i++) code[i] = v_zip(even, odd, i);
}

/* Completes each byte of seven signs with their parity. */
INLINE vu complete_signs(vu seven)
{
    const vu parity = pattern(0x00808000, 0x80000080, 0x80000080, 0x00808000);
    return seven | v_shuffle(parity, bits_of(seven ^ seven >> 4, 0, 4));
}

/* Applies byte `which` of `signs` to an octet. */
INLINE void apply_signs(vu signs, int which, int bias, vu code[2])
{
    UNROLLED (int i = 0; i < 2; i++)
        code[i] = by_bits(signs, 2 * which + i, (vu)((uint8_t)(2 * bias) - (vb)code[i]), code[i]);
}

INLINE vi odd_field(vu word, int shift, int width)
{
    return field_of(word, shift, width) * 2 + 1;
}

INLINE vi odd_nibble(const uint8_t *block, int at, int g)
{
    return odd_field(word_at(block, at + g / 8 * 4), g % 8 * 4, 4);
}

INLINE void eighth_header(const uint8_t *block, header *out)
{
    out->scale = f16_at(block, 0) * 0.125f;
}

/* Shifted up. A code that is shifted down is 2 less. */
INLINE vu iq1_levels(void)
{
    return every_byte(SMALL_BIAS - 7) + 0x00100800;
}

INLINE void iq1_s_group(const uint8_t *block, int g, group *out)
{
    const vu word = word_at(block, 34 + g / 2 * 4) >> g % 2 * 16;
    const vu down = repeat_byte(word >> 14 & 2, 0);
    out->sub_scale = odd_field(word, 12, 3);
    UNROLLED (int half = 0; half < 2; half++) {
        const vu indices = two_indices(word_at(block, 2 + 4 * g), spread(word, 3), half);
        expand_octets(ENTRIES(cria_iq1_codebook, indices), iq1_levels(), out->code + 4 * half);
    }
    UNROLLED (int i = 0; i < 8; i++) out->code[i] -= down;
}
LOOPED_PRODUCT(32, iq1_s, SUPER_32, 256, 50, 2, SMALL_BIAS, eighth_header)

INLINE void iq1_m_header(const uint8_t *block, header *out)
{
    const vu nibbles =
        (word_at(block, 48) >> 12 & 0x000f000f) | (word_at(block, 52) >> 4 & 0x0f000f00);
    out->scale = v_from_f16(nibbles | nibbles >> 12) * 0.125f;
}

INLINE void iq1_m_group(const uint8_t *block, int g, group *out)
{
    const vu high = spread(word_at(block, 32 + g / 4 * 4) >> g / 2 % 2 * 16, 4);
    const vu indices = two_indices(word_at(block, g / 2 * 4), bits_of(high, 0, 3), g % 2);
    out->sub_scale = odd_field(word_at(block, 48 + g / 8 * 4), g / 4 % 2 * 16 + g % 4 * 3, 3);
    expand_octets(ENTRIES(cria_iq1_codebook, indices), iq1_levels(), out->code);
    UNROLLED (int i = 0; i < 4; i++)
        out->code[i] -= repeat_byte(bits_to(high, 3, 1, 1), g % 2 * 2 + i / 2);
}
LOOPED_PRODUCT(32, iq1_m, SUPER_16, 256, 56, 0, SMALL_BIAS, iq1_m_header)

/* Sixteen codes from two IQ2 entries and two bytes of `signs`. */
INLINE void iq2_octets(vu entries, vu signs, int first, int second, vu code[4])
{
    expand_octets(entries, level_table(cria_iq2_levels, WIDE_BIAS), code);
    apply_signs(signs, first, WIDE_BIAS, code);
    apply_signs(signs, second, WIDE_BIAS, code + 2);
}

INLINE void iq2_xxs_group(const uint8_t *block, int g, group *out)
{
    const vu word = word_at(block, 6 + 8 * g), signs = complete_signs(spread(word, 7));
    out->sub_scale = odd_field(word, 28, 4);
    UNROLLED (int half = 0; half < 2; half++) {
        const vu indices = v_zip(by_column(word_at(block, 2 + 8 * g)), every_byte(0), half);
        iq2_octets(ENTRIES(cria_iq2_xxs_codebook, indices), signs, 2 * half, 2 * half + 1,
                   out->code + 4 * half);
    }
}
LOOPED_PRODUCT(32, iq2_xxs, SUPER_32_MEDIUM, 256, 66, 2, WIDE_BIAS, eighth_header)

INLINE void iq2_xs_group(const uint8_t *block, int g, group *out)
{
    const vu word = word_at(block, 2 + 4 * g), signs = complete_signs(word >> 9 & 0x007f007f);
    const vu indices =
        v_shuffle(word & 0x01ff01ff, pattern(0x05040100, 0x0d0c0908, 0x07060302, 0x0f0e0b0a));
    out->sub_scale = odd_nibble(block, 66, g);
    iq2_octets(ENTRIES(cria_iq2_xs_codebook, indices), signs, 0, 2, out->code);
}
LOOPED_PRODUCT(32, iq2_xs, SUPER_16_MEDIUM, 256, 74, 2, WIDE_BIAS, eighth_header)

INLINE void iq2_s_group(const uint8_t *block, int g, group *out)
{
    const vu high = spread(word_at(block, 66 + g / 8 * 4) >> g / 2 % 4 * 8, 2);
    const vu indices = two_indices(word_at(block, 2 + g / 2 * 4), high, g % 2);
    out->sub_scale = odd_nibble(block, 74, g);
    iq2_octets(ENTRIES(cria_iq2_s_codebook, indices), word_at(block, 34 + g / 2 * 4), g % 2 * 2,
               g % 2 * 2 + 1, out->code);
}
LOOPED_PRODUCT(32, iq2_s, SUPER_16_MEDIUM, 256, 82, 2, WIDE_BIAS, eighth_header)

INLINE void iq3_xxs_header(const uint8_t *block, header *out)
{
    out->scale = f16_at(block, 0) * 0.25f;
}

INLINE void iq3_xxs_group(const uint8_t *block, int g, group *out)
{
    const vu word = word_at(block, 66 + 4 * g), signs = complete_signs(spread(word, 7));
    out->sub_scale = odd_field(word, 28, 4);
    UNROLLED (int octet = 0; octet < 4; octet++) {
        const vu low = word_at(block, 2 + 8 * g + octet / 2 * 4);
        const vu indices = v_zip(by_column(low), every_byte(0), octet % 2);
        expand_quartets(ENTRIES(cria_iq3_xxs_codebook, indices),
                        level_table(cria_iq3_xxs_levels, WIDE_BIAS), out->code + 2 * octet);
        apply_signs(signs, octet, WIDE_BIAS, out->code + 2 * octet);
    }
}
LOOPED_PRODUCT(32, iq3_xxs, SUPER_32_MEDIUM, 256, 98, 2, WIDE_BIAS, iq3_xxs_header)

INLINE void iq3_s_header(const uint8_t *block, header *out)
{
    out->scale = f16_at(block, 0);
}

INLINE void iq3_s_group(const uint8_t *block, int g, group *out)
{
    const vu ninth_bits = word_at(block, 66 + g / 4 * 4) >> g % 4 * 8;
    out->sub_scale = odd_nibble(block, 106, g);
    UNROLLED (int octet = 0; octet < 4; octet++) {
        const vu high = spread(ninth_bits >> octet / 2 * 4, 1);
        const vu indices = two_indices(word_at(block, 2 + 8 * g + octet / 2 * 4), high, octet % 2);
        expand_quartets(ENTRIES(cria_iq3_s_codebook, indices),
                        level_table(cria_iq3_s_levels, SMALL_BIAS), out->code + 2 * octet);
        apply_signs(word_at(block, 74 + 4 * g), octet, SMALL_BIAS, out->code + 2 * octet);
    }
}
LOOPED_PRODUCT(32, iq3_s, SUPER_32, 256, 110, 2, SMALL_BIAS, iq3_s_header)

void LEVEL(cria_fill_codebook_types)(cria_kernels *k)
{
    k->product[CRIA_IQ1_S] = product_iq1_s();
    k->product[CRIA_IQ1_M] = product_iq1_m();
    k->product[CRIA_IQ2_XXS] = product_iq2_xxs();
    k->product[CRIA_IQ2_XS] = product_iq2_xs();
    k->product[CRIA_IQ2_S] = product_iq2_s();
    k->product[CRIA_IQ3_XXS] = product_iq3_xxs();
    k->product[CRIA_IQ3_S] = product_iq3_s();
}
