/* Small blocks whose scales are 8-bit floats: MXFP4, NVFP4 and the ROCmFPx family. FP4 codes are
 * doubled to make them integers, so every scale here is half of the stored value. */
#include "quant/blocks.h"
#include "quant/codebooks.h"

const int8_t cria_rocm_fp4_levels[16] = {0, 1, 2, 3, 4, 6, 8, 10, 0, -1, -2, -3, -4, -6, -8, -10};
const int8_t cria_rocm_fp3_levels[16] = {0, 1, 2, 4, 0, -1, -2, -4};
const int8_t cria_rocm_fp2_levels[16] = {-4, -1, 1, 4};

/* 2^(byte - 128), of which the two smallest are denormal. */
static float half_e8m0(uint32_t byte)
{
    return cria_bits_float(byte < 2 ? 0x00200000u << byte : (byte - 1) << 23);
}

/* As llama.cpp reads it: the NaN pattern 0x7f is zero, and a sign bit is ignored. */
static float half_e4m3(uint32_t byte)
{
    if (byte == 0x7f) return 0;
    /* These seven bits, placed at the bottom of an f16's exponent, are the value over 256. */
    return cria_from_f16((uint16_t)((byte & 0x7f) << 7)) * 128;
}

static void read_scales(const uint8_t *p, int count, cria_unpacked *out)
{
    for (int group = 0; group < count; group++) out->scale[group] = half_e4m3(p[group]);
}

/* scale 1, nibbles 16 */
void cria_unpack_mxfp4(const uint8_t *block, cria_unpacked *out)
{
    out->scale[0] = half_e8m0(block[0]);
    read_levels(block + 1, cria_fp4_levels, 32, out->code);
}

/* scales 4, nibbles 4 x 8 */
void cria_unpack_nvfp4(const uint8_t *block, cria_unpacked *out)
{
    read_scales(block, 4, out);
    for (int group = 0; group < 4; group++)
        read_levels(block + 4 + 8 * group, cria_fp4_levels, 16, out->code + 16 * group);
}

/* nibbles 16, scales 2 */
void cria_unpack_rocm_fp4(const uint8_t *block, cria_unpacked *out)
{
    read_scales(block + 16, 2, out);
    read_levels(block, cria_rocm_fp4_levels, 32, out->code);
}

/* nibbles 16, scale 1 */
void cria_unpack_rocm_fp4_fast(const uint8_t *block, cria_unpacked *out)
{
    read_scales(block + 16, 1, out);
    read_levels(block, cria_rocm_fp4_levels, 32, out->code);
}

/* two's-complement nibbles 16, scale 1 */
void cria_unpack_rocm_i4(const uint8_t *block, cria_unpacked *out)
{
    read_scales(block + 16, 1, out);
    for (int i = 0; i < 32; i++) out->code[i] = (int8_t)((read_layered(block, 4, 16, i) ^ 8) - 8);
}

/* 2-bit stream 8, scales 2 */
void cria_unpack_rocm_q2(const uint8_t *block, cria_unpacked *out)
{
    read_scales(block + 8, 2, out);
    for (int i = 0; i < 32; i++) out->code[i] = cria_rocm_fp2_levels[read_field(block, 2, i)];
}

/* 3-bit stream 12, scales 2 */
void cria_unpack_rocm_q3(const uint8_t *block, cria_unpacked *out)
{
    read_scales(block + 12, 2, out);
    for (int i = 0; i < 32; i++) out->code[i] = cria_rocm_fp3_levels[read_field(block, 3, i)];
}

/* 6-bit stream 24, scales 2. A code is a sign and a magnitude, and minus zero stands for -32. */
void cria_unpack_rocm_q6(const uint8_t *block, cria_unpacked *out)
{
    read_scales(block + 24, 2, out);
    for (int i = 0; i < 32; i++) {
        const int field = read_field(block, 6, i);
        out->code[i] = (int8_t)(field < 32 ? field : field == 32 ? -32 : 32 - field);
    }
}

/* codes 32, scale 1 */
void cria_unpack_rocm_q8(const uint8_t *block, cria_unpacked *out)
{
    read_scales(block + 32, 1, out);
    memcpy(out->code, block, 32);
}
