/* IQ1, IQ2 and IQ3, whose codes come from codebooks. quant/ describes their blocks.
 *
 * A first pass stages a whole block in one common shape. All its indices are then looked up in one
 * tight loop, as 16-bit entries, two to a lane. Widening and signs are left to the groups. */
#include "backend/cpu/vector/fields.h"
#include "base/memory.h"
#include "quant/codebooks.h"

enum { SMALL_BIAS = 16 }; /* For IQ1 and IQ3_S. */

/* The words of a staged block: entries in by_column order, a byte of signs per octet (for IQ1, what
 * to take off its codes), and a sub-scale per group. */
enum { ENTRIES = 0, SIGNS = 32, SUB_SCALES = 40 };
_Static_assert(SUB_SCALES + CRIA_MAX_GROUPS <= STAGED_WORDS, "no room to stage a block");

/* Stages indices 4i to 4i + 3, given as their low and high bytes. */
INLINE void stage_indices(vu *room, int i, vu low, vu high)
{
    UNROLLED (int half = 0; half < 2; half++)
        room[ENTRIES + 2 * i + half] = v_zip(by_column(low), by_column(high), half);
}

#define LOOK_UP(codebook, room, words)                                                             \
    v_entries(codebook, CRIA_COUNT(codebook), (room) + ENTRIES, words)

INLINE vu staged_word(const uint8_t *room, int i)
{
    return word_at(room, 4 * i);
}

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

INLINE vu odd_field(vu word, int shift, int width)
{
    return (vu)field_of(word, shift, width) * 2 + 1;
}

INLINE void stage_sub_scales(vu *room, const uint8_t *block, int at, int groups)
{
    UNROLLED (int g = 0; g < groups; g++)
        room[SUB_SCALES + g] = odd_field(word_at(block, at + g / 8 * 4), g % 8 * 4, 4);
}

/* From the word of 4 x 7 signs and a sub-scale that both XXS types have. */
INLINE void stage_signs_and_scale(vu *room, int g, vu word)
{
    room[SIGNS + g] = complete_signs(spread(word, 7));
    room[SUB_SCALES + g] = odd_field(word, 28, 4);
}

/* Codes 16i to 16i + 15. */
INLINE void iq1_codes(const uint8_t *room, int i, vu code[4])
{
    const vu shifted_up = every_byte(SMALL_BIAS - 7) + 0x00100800;
    expand_octets(staged_word(room, ENTRIES + i), shifted_up, code);
    UNROLLED (int j = 0; j < 4; j++)
        code[j] -= repeat_byte(staged_word(room, SIGNS + i / 2), i % 2 * 2 + j / 2);
}

INLINE void iq2_codes(const uint8_t *room, int i, vu code[4])
{
    expand_octets(staged_word(room, ENTRIES + i), level_table(cria_iq2_levels, WIDE_BIAS), code);
    UNROLLED (int j = 0; j < 2; j++)
        apply_signs(staged_word(room, SIGNS + i / 2), i % 2 * 2 + j, WIDE_BIAS, code + 2 * j);
}

/* Group g, where a group is that many octets. */
INLINE void iq3_group(const uint8_t *room, int g, int octets, vu levels, int bias, group *out)
{
    const int first = g * octets;
    out->sub_scale = (vi)staged_word(room, SUB_SCALES + first / 4);
    UNROLLED (int i = 0; i < octets; i++) {
        expand_quartets(staged_word(room, ENTRIES + first + i), levels, out->code + 2 * i);
        apply_signs(staged_word(room, SIGNS + first / 4), first % 4 + i, bias, out->code + 2 * i);
    }
}

INLINE void eighth_header(const uint8_t *block, header *out)
{
    out->scale = f16_at(block, 0) * 0.125f;
}

static void iq1_s_stage(const uint8_t *block, vu *room)
{
    UNROLLED (int g = 0; g < 8; g++) {
        const vu word = word_at(block, 34 + g / 2 * 4) >> g % 2 * 16;
        stage_indices(room, g, word_at(block, 2 + 4 * g), spread(word, 3));
        room[SIGNS + g] = repeat_byte(word >> 14 & 2, 0);
        room[SUB_SCALES + g] = odd_field(word, 12, 3);
    }
    LOOK_UP(cria_iq1_codebook, room, 16);
}

INLINE void iq1_s_group(const uint8_t *room, int g, group *out)
{
    out->sub_scale = (vi)staged_word(room, SUB_SCALES + g);
    UNROLLED (int half = 0; half < 2; half++) iq1_codes(room, 2 * g + half, out->code + 4 * half);
}
LOOPED_PRODUCT(32, iq1_s_stage, iq1_s, SUPER_32, 256, 50, 2, SMALL_BIAS, eighth_header)

INLINE void iq1_m_header(const uint8_t *block, header *out)
{
    const vu nibbles =
        (word_at(block, 48) >> 12 & 0x000f000f) | (word_at(block, 52) >> 4 & 0x0f000f00);
    out->scale = v_from_f16(nibbles | nibbles >> 12) * 0.125f;
}

static void iq1_m_stage(const uint8_t *block, vu *room)
{
    UNROLLED (int i = 0; i < 8; i++) {
        const vu high = spread(word_at(block, 32 + i / 2 * 4) >> i % 2 * 16, 4);
        stage_indices(room, i, word_at(block, 4 * i), bits_of(high, 0, 3));
        room[SIGNS + i] = bits_to(high, 3, 1, 1);
    }
    UNROLLED (int g = 0; g < 16; g++)
        room[SUB_SCALES + g] =
            odd_field(word_at(block, 48 + g / 8 * 4), g / 4 % 2 * 16 + g % 4 * 3, 3);
    LOOK_UP(cria_iq1_codebook, room, 16);
}

INLINE void iq1_m_group(const uint8_t *room, int g, group *out)
{
    out->sub_scale = (vi)staged_word(room, SUB_SCALES + g);
    iq1_codes(room, g, out->code);
}
LOOPED_PRODUCT(32, iq1_m_stage, iq1_m, SUPER_16, 256, 56, 0, SMALL_BIAS, iq1_m_header)

static void iq2_xxs_stage(const uint8_t *block, vu *room)
{
    UNROLLED (int g = 0; g < 8; g++)
        stage_indices(room, g, word_at(block, 2 + 8 * g), every_byte(0));
    UNROLLED (int g = 0; g < 8; g++) stage_signs_and_scale(room, g, word_at(block, 6 + 8 * g));
    LOOK_UP(cria_iq2_xxs_codebook, room, 16);
}

INLINE void iq2_xxs_group(const uint8_t *room, int g, group *out)
{
    out->sub_scale = (vi)staged_word(room, SUB_SCALES + g);
    UNROLLED (int half = 0; half < 2; half++) iq2_codes(room, 2 * g + half, out->code + 4 * half);
}
LOOPED_PRODUCT(32, iq2_xxs_stage, iq2_xxs, SUPER_32_MEDIUM, 256, 66, 2, WIDE_BIAS, eighth_header)

static void iq2_xs_stage(const uint8_t *block, vu *room)
{
    const vu by_halves = pattern(0x05040100, 0x0d0c0908, 0x07060302, 0x0f0e0b0a);
    UNROLLED (int g = 0; g < 16; g++)
        room[ENTRIES + g] = v_shuffle(word_at(block, 2 + 4 * g) & 0x01ff01ff, by_halves);
    UNROLLED (int i = 0; i < 8; i++) {
        const vu mixed = (word_at(block, 2 + 8 * i) >> 9 & 0x007f007f) |
                         (word_at(block, 6 + 8 * i) >> 1 & 0x7f007f00);
        const vu in_order = pattern(0x03010200, 0x07050604, 0x0b090a08, 0x0f0d0e0c);
        room[SIGNS + i] = complete_signs(v_shuffle(mixed, in_order));
    }
    stage_sub_scales(room, block, 66, 16);
    LOOK_UP(cria_iq2_xs_codebook, room, 16);
}

INLINE void iq2_xs_group(const uint8_t *room, int g, group *out)
{
    out->sub_scale = (vi)staged_word(room, SUB_SCALES + g);
    iq2_codes(room, g, out->code);
}
LOOPED_PRODUCT(32, iq2_xs_stage, iq2_xs, SUPER_16_MEDIUM, 256, 74, 2, WIDE_BIAS, eighth_header)

static void iq2_s_stage(const uint8_t *block, vu *room)
{
    UNROLLED (int i = 0; i < 8; i++)
        stage_indices(room, i, word_at(block, 2 + 4 * i),
                      spread(stream_at(block, 66, 8 * i, 8), 2));
    UNROLLED (int i = 0; i < 8; i++) room[SIGNS + i] = word_at(block, 34 + 4 * i);
    stage_sub_scales(room, block, 74, 16);
    LOOK_UP(cria_iq2_s_codebook, room, 16);
}

INLINE void iq2_s_group(const uint8_t *room, int g, group *out)
{
    iq2_xs_group(room, g, out);
}
LOOPED_PRODUCT(32, iq2_s_stage, iq2_s, SUPER_16_MEDIUM, 256, 82, 2, WIDE_BIAS, eighth_header)

INLINE void iq3_xxs_header(const uint8_t *block, header *out)
{
    out->scale = f16_at(block, 0) * 0.5f;
}

#ifdef WORD_LOOK_UPS
/* Where every entry costs a load of its own, it may as well be the four finished codes. */
static void iq3_xxs_stage(const uint8_t *block, vu *room)
{
    UNROLLED (int i = 0; i < 16; i++) room[ENTRIES + i] = word_at(block, 2 + 4 * i);
    UNROLLED (int g = 0; g < 8; g++) stage_signs_and_scale(room, g, word_at(block, 66 + 4 * g));
}

INLINE void iq3_xxs_codes(const uint8_t *room, int g, int octets, group *out)
{
    const unsigned first = (unsigned)g * octets;
    out->sub_scale = (vi)staged_word(room, SUB_SCALES + (int)(first / 4));
    UNROLLED (int i = 0; i < octets; i++) {
        if (i % 2 == 0)
            v_look_up_words(cria_iq3_xxs_codes, room + sizeof(vu) * (ENTRIES + (first + i) / 2),
                            out->code + 2 * i);
        apply_signs(staged_word(room, SIGNS + (int)(first / 4)), (int)(first % 4) + i,
                    CRIA_IQ3_XXS_BIAS, out->code + 2 * i);
    }
}
#else
static void iq3_xxs_stage(const uint8_t *block, vu *room)
{
    UNROLLED (int i = 0; i < 16; i++)
        stage_indices(room, i, word_at(block, 2 + 4 * i), every_byte(0));
    UNROLLED (int g = 0; g < 8; g++) stage_signs_and_scale(room, g, word_at(block, 66 + 4 * g));
    LOOK_UP(cria_iq3_xxs_codebook, room, 32);
}

INLINE void iq3_xxs_codes(const uint8_t *room, int g, int octets, group *out)
{
    const vu levels = bits_of(level_table(cria_iq3_xxs_levels, 2 * CRIA_IQ3_XXS_BIAS), 1, 7);
    iq3_group(room, g, octets, levels, CRIA_IQ3_XXS_BIAS, out);
}
#endif

/* Codes are half of the levels, so within ±32: with narrow dots, half a group is one chain. */
INLINE void iq3_xxs_group(const uint8_t *room, int g, group *out)
{
    iq3_xxs_codes(room, g, NARROW_DOTS ? 2 : 4, out);
}
#if NARROW_DOTS
LOOPED_PRODUCT(32, iq3_xxs_stage, iq3_xxs, SUPER_16, 256, 98, 2, CRIA_IQ3_XXS_BIAS, iq3_xxs_header)
#else
LOOPED_PRODUCT(32, iq3_xxs_stage, iq3_xxs, SUPER_32, 256, 98, 2, CRIA_IQ3_XXS_BIAS, iq3_xxs_header)
#endif

INLINE void iq3_s_header(const uint8_t *block, header *out)
{
    out->scale = f16_at(block, 0);
}

static void iq3_s_stage(const uint8_t *block, vu *room)
{
    UNROLLED (int i = 0; i < 16; i++)
        stage_indices(room, i, word_at(block, 2 + 4 * i),
                      spread(stream_at(block, 66, 4 * i, 4), 1));
    UNROLLED (int g = 0; g < 8; g++) room[SIGNS + g] = word_at(block, 74 + 4 * g);
    stage_sub_scales(room, block, 106, 8);
    LOOK_UP(cria_iq3_s_codebook, room, 32);
}

INLINE void iq3_s_group(const uint8_t *room, int g, group *out)
{
    iq3_group(room, g, 4, level_table(cria_iq3_s_levels, SMALL_BIAS), SMALL_BIAS, out);
}
LOOPED_PRODUCT(32, iq3_s_stage, iq3_s, SUPER_32, 256, 110, 2, SMALL_BIAS, iq3_s_header)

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
