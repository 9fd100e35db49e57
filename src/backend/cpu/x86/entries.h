/* Codebook look-ups by ordinary loads. Gather instructions are slower on every Zen, and on the
 * Intel processors whose microcode guards them. */
#pragma once

#include <immintrin.h>

/* table[index[i]] for eight indices. */
INLINE __m128i eight_entries(const uint16_t *table, const uint16_t *index)
{
    __m128i entries = _mm_cvtsi32_si128(table[index[0]]);
    entries = _mm_insert_epi16(entries, table[index[1]], 1);
    entries = _mm_insert_epi16(entries, table[index[2]], 2);
    entries = _mm_insert_epi16(entries, table[index[3]], 3);
    entries = _mm_insert_epi16(entries, table[index[4]], 4);
    entries = _mm_insert_epi16(entries, table[index[5]], 5);
    entries = _mm_insert_epi16(entries, table[index[6]], 6);
    return _mm_insert_epi16(entries, table[index[7]], 7);
}

INLINE __m256i sixteen_entries(const uint16_t *table, __m256i indices)
{
    _Alignas(32) uint16_t index[16];
    _mm256_store_si256((__m256i *)index, indices);
    __asm__("" : "+m"(index)); /* Loads are cheaper than the extractions that would replace them. */
    return _mm256_set_m128i(eight_entries(table, index + 8), eight_entries(table, index));
}
