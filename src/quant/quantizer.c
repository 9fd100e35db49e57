/* The table of the types that we quantize to. Its ranges were tuned on SmolLM2-135M's weights. */
#include "base/cpu.h"
#include "quant/codebooks.h"
#include "quant/search.h"

static const int8_t fp4_ascending[16] = {-12, -8, -6, -4, -3, -2, -1, 0, 0, 1, 2, 3, 4, 6, 8, 12};

/* clang-format off */
#define SUB_SCALES(low, high) {low, high, NULL, {{8, 2, 1}, {8, 2, 1}}}
#define IQ4_CODES {-127, 113, cria_iq4_levels, {{8, 20, 20}, {24, 40, 40}}}
#define CODEBOOK(name, cell, levels, even_signs, unit, typical) \
    .codebook = {cria_##name##_codebook, CRIA_COUNT(cria_##name##_codebook), cell, \
                 cria_##levels##_levels, even_signs, unit, typical}

static const cria_quantizer quantizers[CRIA_TYPE_LIMIT] = {
    [CRIA_Q8_0]   = {cria_pack_q8_0, {-127, 127, NULL, {{8, 5, 0.2f}, {16, 18, 0.2f}}}},
    [CRIA_Q5_1]   = {cria_pack_q5_1, {0, 31, NULL, {{8, 1, 0.4f}, {48, 2, 0.6f}}}},
    [CRIA_Q5_0]   = {cria_pack_q5_0, {-16, 15, NULL, {{8, 1.5f, 0.8f}, {32, 5, 3}}}},
    [CRIA_Q4_1]   = {cria_pack_q4_1, {0, 15, NULL, {{8, 0.6f, 0.6f}, {48, 1, 1}}}},
    [CRIA_Q4_0]   = {cria_pack_q4_0, {-8, 7, NULL, {{8, 1, 1}, {32, 1.5f, 3}}}},
    [CRIA_IQ4_NL] = {cria_pack_q4_0, IQ4_CODES},
    [CRIA_MXFP4]  = {cria_pack_mxfp4, {-12, 12, fp4_ascending}},

    [CRIA_Q6_K] = {cria_pack_q6_k, {-32, 31, NULL, {{16, 6, 0.6f}, {32, 14, 0.6f}}},
                   SUB_SCALES(-128, 127)},
    [CRIA_Q5_K] = {cria_pack_q5_k, {0, 31, NULL, {{24, 1, 0.6f}, {48, 1, 0.8f}}}, SUB_SCALES(0, 63)},
    [CRIA_Q4_K] = {cria_pack_q4_k, {0, 15, NULL, {{24, 0.8f, 0.6f}, {48, 1, 0.8f}}},
                   SUB_SCALES(0, 63)},
    [CRIA_Q3_K] = {cria_pack_q3_k, {-4, 3, NULL, {{8, 0.8f, 1}, {24, 0.8f, 1.7f}}},
                   SUB_SCALES(-32, 31)},
    [CRIA_Q2_K] = {cria_pack_q2_k, {0, 3, NULL, {{16, 0.3f, 0.8f}, {32, 0.3f, 0.8f}}},
                   SUB_SCALES(0, 15)},
    [CRIA_IQ4_XS] = {cria_pack_iq4_xs, IQ4_CODES, SUB_SCALES(-32, 31)},

    [CRIA_IQ3_S]   = {cria_pack_iq3_s, CODEBOOK(iq3_s, 4, iq3_s, false, 1, 5.6f)},
    [CRIA_IQ3_XXS] = {cria_pack_iq3_xxs, CODEBOOK(iq3_xxs, 4, iq3_xxs, true, 0.25f, 24)},
    [CRIA_IQ2_S]   = {cria_pack_iq2_s, CODEBOOK(iq2_s, 8, iq2, false, 0.125f, 22)},
    [CRIA_IQ2_XS]  = {cria_pack_iq2_xs, CODEBOOK(iq2_xs, 8, iq2, true, 0.125f, 22)},
    [CRIA_IQ2_XXS] = {cria_pack_iq2_xxs, CODEBOOK(iq2_xxs, 8, iq2, true, 0.125f, 21)},
};
/* clang-format on */

bool cria_can_quantize(const cria_type_info *type)
{
    return quantizers[type->type].pack || (type->form == CRIA_FORM_FLOAT && type->encode);
}

void cria_quantize(const cria_type_info *type, const float *x, const float *importance, void *out,
                   size_t count, unsigned cpu)
{
    if (type->form == CRIA_FORM_FLOAT) {
        type->encode(x, out, count);
        return;
    }
    const cria_quantizer *quantizer = &quantizers[type->type];
    const bool has_codebook = quantizer->codebook.entries != NULL;
    cria_search *search =
        has_codebook ? cria_search_codebook_baseline : cria_search_rounding_baseline;
#ifdef __x86_64__
    if (cpu & CRIA_CPU_AVX2)
        search = has_codebook ? cria_search_codebook_avx2 : cria_search_rounding_avx2;
#else
    (void)cpu;
#endif
    search(type, quantizer, x, importance, out, count);
}
