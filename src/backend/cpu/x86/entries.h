/* The codebook look-up that the x86 levels share. */
#pragma once

#include <immintrin.h>

/* By ordinary loads, which on Zen 4 take half the time of a gather, provided that the indices have
 * left the store queue. */
INLINE void load_entries(const uint16_t *table, __m256i *x, int count)
{
    typedef uint16_t any_half __attribute__((may_alias));
    for (int i = 0; i < count; i++) {
        const any_half *index = (const any_half *)&x[i];
        __m128i found[2];
        UNROLLED (int half = 0; half < 2; half++, index += 8) {
            __m128i entries = _mm_cvtsi32_si128(table[index[0]]);
            entries = _mm_insert_epi16(entries, table[index[1]], 1);
            entries = _mm_insert_epi16(entries, table[index[2]], 2);
            entries = _mm_insert_epi16(entries, table[index[3]], 3);
            entries = _mm_insert_epi16(entries, table[index[4]], 4);
            entries = _mm_insert_epi16(entries, table[index[5]], 5);
            entries = _mm_insert_epi16(entries, table[index[6]], 6);
            found[half] = _mm_insert_epi16(entries, table[index[7]], 7);
        }
        x[i] = _mm256_set_m128i(found[1], found[0]);
    }
}
