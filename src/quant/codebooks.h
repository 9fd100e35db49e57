/* The constant tables of the non-linear weight types. */
#pragma once

#include <stdint.h>

/* A level table maps a digit to its code. Each is padded to 16 bytes, for vector shuffles. */
extern const int8_t cria_iq2_levels[16], cria_iq3_xxs_levels[16], cria_iq3_s_levels[16];
extern const int8_t cria_iq4_levels[16];
extern const int8_t cria_fp4_levels[16]; /* Twice the E2M1 values, which makes them integers. */
extern const int8_t cria_rocm_fp4_levels[16], cria_rocm_fp3_levels[16], cria_rocm_fp2_levels[16];

/* An entry is the digits of eight weights, two bits each, the first weight lowest. IQ2 digits
 * index cria_iq2_levels; an IQ1 digit is its value plus one. */
extern const uint16_t cria_iq1_codebook[2048];
extern const uint16_t cria_iq2_xxs_codebook[256], cria_iq2_xs_codebook[512];
extern const uint16_t cria_iq2_s_codebook[1024];

/* An entry is the digits (0 to 7) of four weights, a nibble each, the first weight lowest. */
extern const uint16_t cria_iq3_xxs_codebook[256], cria_iq3_s_codebook[512];

/* IQ3_XXS's entries again, a byte per weight: half its level, plus the bias. */
enum { CRIA_IQ3_XXS_BIAS = 32 };
extern const uint32_t cria_iq3_xxs_codes[256];
