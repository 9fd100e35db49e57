/* MXFP4, NVFP4 and the ROCmFPx types, whose scales are bytes. quant/ describes their blocks. */
#include "backend/cpu/vector/fields.h"
#include "quant/codebooks.h"

enum { BIAS = 16 }; /* For all but the 6- and 8-bit types. */

/* The head or tail of a block, when that is one byte. */
INLINE vi byte_at(const uint8_t *block, int at)
{
    return v_load_i8(block + at * LANES) & 255;
}

INLINE vf half_e4m3(vi byte)
{
    return v_from_f16((vu)(byte & 0x7f & (byte != 0x7f)) << 7) * 128;
}

/* Scale g of the two in a block's tail. */
INLINE vf tail_scale(const uint8_t *block, int at, int g)
{
    return half_e4m3(field_of(v_load_u16(block + at * LANES), 8 * g, 8));
}

INLINE void mxfp4_group(const uint8_t *block, int g, group *out)
{
    /* 2^(byte - 128). The second term wins for the two denormals. */
    const vu byte = (vu)byte_at(block, 0);
    (void)g;
    out->scale = (vf)v_max_int((vi)((byte - 1) << 23), (vi)((byte + 1) << 21));
    UNROLLED (int i = 0; i < 8; i++)
        out->code[i] = v_shuffle(level_table(cria_fp4_levels, BIAS), nibbles_at(block, 1, 16, i));
}
PRODUCT(mxfp4, PLAIN_32, 32, 17, 1, BIAS, NULL)

INLINE void nvfp4_group(const uint8_t *block, int g, group *out)
{
    out->scale = half_e4m3(field_of(word_at(block, 0), 8 * g, 8));
    UNROLLED (int i = 0; i < 4; i++)
        out->code[i] =
            v_shuffle(level_table(cria_fp4_levels, BIAS), nibbles_at(block, 4 + 8 * g, 8, i));
}
PRODUCT(nvfp4, PLAIN_16, 64, 36, 0, BIAS, NULL)

INLINE vu rocm_fp4_codes(const uint8_t *block, int i)
{
    return v_shuffle(level_table(cria_rocm_fp4_levels, BIAS), nibbles_at(block, 0, 16, i));
}

INLINE void rocm_fp4_group(const uint8_t *block, int g, group *out)
{
    out->scale = tail_scale(block, 16, g);
    UNROLLED (int i = 0; i < 4; i++) out->code[i] = rocm_fp4_codes(block, 4 * g + i);
}
PRODUCT(rocm_fp4, PLAIN_16, 32, 18, 0, BIAS, NULL)

INLINE void rocm_fp4_fast_group(const uint8_t *block, int g, group *out)
{
    (void)g;
    out->scale = half_e4m3(byte_at(block, 16));
    UNROLLED (int i = 0; i < 8; i++) out->code[i] = rocm_fp4_codes(block, i);
}
PRODUCT(rocm_fp4_fast, PLAIN_32, 32, 17, 0, BIAS, NULL)

INLINE void rocm_i4_group(const uint8_t *block, int g, group *out)
{
    (void)g;
    out->scale = half_e4m3(byte_at(block, 16));
    UNROLLED (int i = 0; i < 8; i++) out->code[i] = nibbles_at(block, 0, 16, i) ^ every_byte(8);
}
PRODUCT(rocm_i4, PLAIN_32, 32, 17, 0, 8, NULL)

INLINE void rocm_q2_group(const uint8_t *block, int g, group *out)
{
    out->scale = tail_scale(block, 8, g);
    expand_crumbs(by_column(word_at(block, 4 * g)), level_table(cria_rocm_fp2_levels, BIAS),
                  out->code);
}
PRODUCT(rocm_q2, PLAIN_16, 32, 10, 0, BIAS, NULL)

INLINE void rocm_q3_group(const uint8_t *block, int g, group *out)
{
    out->scale = tail_scale(block, 12, g);
    UNROLLED (int i = 0; i < 4; i++)
        out->code[i] = v_shuffle(level_table(cria_rocm_fp3_levels, BIAS),
                                 spread(stream_at(block, 0, 48 * g + 12 * i, 12), 3));
}
PRODUCT(rocm_q3, PLAIN_16, 32, 14, 0, BIAS, NULL)

INLINE void rocm_q6_group(const uint8_t *block, int g, group *out)
{
    out->scale = tail_scale(block, 24, g);
    UNROLLED (int i = 0; i < 4; i++) {
        const vu fields = spread(stream_at(block, 12 * g, 24 * i, 24), 6);
        out->code[i] = v_where(fields, every_byte(32), bits_of(every_byte(64) - fields, 0, 5),
                               fields | every_byte(32));
    }
}
PRODUCT(rocm_q6, PLAIN_16, 32, 26, 0, 32, NULL)

INLINE void rocm_q8_group(const uint8_t *block, int g, group *out)
{
    (void)g;
    out->scale = half_e4m3(byte_at(block, 32));
    UNROLLED (int i = 0; i < 8; i++) out->code[i] = word_at(block, 4 * i) ^ every_byte(WIDE_BIAS);
}
PRODUCT(rocm_q8, PLAIN_32_WIDE, 32, 33, 0, WIDE_BIAS, NULL)

void LEVEL(cria_fill_minifloat_types)(cria_kernels *k)
{
    k->product[CRIA_MXFP4] = product_mxfp4();
    k->product[CRIA_NVFP4] = product_nvfp4();
    k->product[CRIA_Q4_0_ROCMFP4] = product_rocm_fp4();
    k->product[CRIA_Q4_0_ROCMFP4_FAST] = product_rocm_fp4_fast();
    k->product[CRIA_Q4_0_ROCMI4] = product_rocm_i4();
    k->product[CRIA_Q2_0_ROCMFPX] = product_rocm_q2();
    k->product[CRIA_Q3_0_ROCMFPX] = product_rocm_q3();
    k->product[CRIA_Q6_0_ROCMFPX] = product_rocm_q6();
    k->product[CRIA_Q8_0_ROCMFPX] = product_rocm_q8();
}
