/* The table of weight types. */
#include <strings.h>

#include "quant/blocks.h"

#define TYPE(id, name, block, bytes, form, group, has_offset, unpack, encode)                      \
    [CRIA_##                                                                                       \
        id] = {name, CRIA_##id, block, bytes, CRIA_FORM_##form, group, has_offset, unpack, encode}

static const cria_type_info types[CRIA_TYPE_LIMIT] = {
    TYPE(F32, "f32", 1, 4, FLOAT, 32, false, NULL, cria_encode_f32),
    TYPE(F16, "f16", 1, 2, FLOAT, 32, false, NULL, cria_encode_f16),
    TYPE(BF16, "bf16", 1, 2, FLOAT, 32, false, NULL, cria_encode_bf16),
    TYPE(I32, "i32", 1, 4, FLOAT, 32, false, NULL, NULL),

    TYPE(Q1_0, "q1_0", 128, 18, PLAIN, 32, false, cria_unpack_q1_0, NULL),
    TYPE(Q2_0, "q2_0", 64, 18, PLAIN, 32, false, cria_unpack_q2_0, NULL),
    TYPE(Q4_0, "q4_0", 32, 18, PLAIN, 32, false, cria_unpack_q4_0, cria_encode_q4_0),
    TYPE(Q4_1, "q4_1", 32, 20, PLAIN, 32, true, cria_unpack_q4_1, cria_encode_q4_1),
    TYPE(Q5_0, "q5_0", 32, 22, PLAIN, 32, false, cria_unpack_q5_0, cria_encode_q5_0),
    TYPE(Q5_1, "q5_1", 32, 24, PLAIN, 32, true, cria_unpack_q5_1, cria_encode_q5_1),
    TYPE(Q8_0, "q8_0", 32, 34, PLAIN, 32, false, cria_unpack_q8_0, cria_encode_q8_0),
    TYPE(IQ4_NL, "iq4_nl", 32, 18, PLAIN, 32, false, cria_unpack_iq4_nl, cria_encode_iq4_nl),

    TYPE(Q2_K, "q2_k", 256, 84, SUPER, 16, true, cria_unpack_q2_k, NULL),
    TYPE(Q3_K, "q3_k", 256, 110, SUPER, 16, false, cria_unpack_q3_k, NULL),
    TYPE(Q4_K, "q4_k", 256, 144, SUPER, 32, true, cria_unpack_q4_k, NULL),
    TYPE(Q5_K, "q5_k", 256, 176, SUPER, 32, true, cria_unpack_q5_k, NULL),
    TYPE(Q6_K, "q6_k", 256, 210, SUPER, 16, false, cria_unpack_q6_k, NULL),
    TYPE(IQ4_XS, "iq4_xs", 256, 136, SUPER, 32, false, cria_unpack_iq4_xs, NULL),
    TYPE(TQ1_0, "tq1_0", 256, 54, SUPER, 32, false, cria_unpack_tq1_0, NULL),
    TYPE(TQ2_0, "tq2_0", 256, 66, SUPER, 32, false, cria_unpack_tq2_0, NULL),

    TYPE(IQ1_S, "iq1_s", 256, 50, SUPER, 32, false, cria_unpack_iq1_s, NULL),
    TYPE(IQ1_M, "iq1_m", 256, 56, SUPER, 16, false, cria_unpack_iq1_m, NULL),
    TYPE(IQ2_XXS, "iq2_xxs", 256, 66, SUPER, 32, false, cria_unpack_iq2_xxs, NULL),
    TYPE(IQ2_XS, "iq2_xs", 256, 74, SUPER, 16, false, cria_unpack_iq2_xs, NULL),
    TYPE(IQ2_S, "iq2_s", 256, 82, SUPER, 16, false, cria_unpack_iq2_s, NULL),
    TYPE(IQ3_XXS, "iq3_xxs", 256, 98, SUPER, 32, false, cria_unpack_iq3_xxs, NULL),
    TYPE(IQ3_S, "iq3_s", 256, 110, SUPER, 32, false, cria_unpack_iq3_s, NULL),

    TYPE(MXFP4, "mxfp4", 32, 17, PLAIN, 32, false, cria_unpack_mxfp4, NULL),
    TYPE(NVFP4, "nvfp4", 64, 36, PLAIN, 16, false, cria_unpack_nvfp4, NULL),
    TYPE(Q4_0_ROCMFP4, "q4_0_rocmfp4", 32, 18, PLAIN, 16, false, cria_unpack_rocm_fp4, NULL),
    TYPE(Q4_0_ROCMFP4_FAST, "q4_0_rocmfp4_fast", 32, 17, PLAIN, 32, false,
         cria_unpack_rocm_fp4_fast, NULL),
    TYPE(Q4_0_ROCMI4, "q4_0_rocmi4", 32, 17, PLAIN, 32, false, cria_unpack_rocm_i4, NULL),
    TYPE(Q2_0_ROCMFPX, "q2_0_rocmfpx", 32, 10, PLAIN, 16, false, cria_unpack_rocm_q2, NULL),
    TYPE(Q3_0_ROCMFPX, "q3_0_rocmfpx", 32, 14, PLAIN, 16, false, cria_unpack_rocm_q3, NULL),
    TYPE(Q6_0_ROCMFPX, "q6_0_rocmfpx", 32, 26, PLAIN, 16, false, cria_unpack_rocm_q6, NULL),
    TYPE(Q8_0_ROCMFPX, "q8_0_rocmfpx", 32, 33, PLAIN, 32, false, cria_unpack_rocm_q8, NULL),
};

const cria_type_info *cria_type_find(uint32_t id)
{
    return id < CRIA_TYPE_LIMIT && types[id].name ? &types[id] : NULL;
}

const cria_type_info *cria_type_named(const char *name)
{
    for (int id = 0; id < CRIA_TYPE_LIMIT; id++)
        if (types[id].name && strcasecmp(types[id].name, name) == 0) return &types[id];
    return NULL;
}
