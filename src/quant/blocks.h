/* The unpackers and encoders that the type table points to, and the field readers that they share.
 * Layout comments list a block's fields in order, with their sizes in bytes. */
#pragma once

#include "base/half.h"
#include "quant/quant.h"

typedef void cria_unpacker(const uint8_t *block, cria_unpacked *out);
typedef void cria_encoder(const float *x, void *out, size_t count);

cria_unpacker cria_unpack_q1_0, cria_unpack_q2_0, cria_unpack_q4_0, cria_unpack_q4_1,
    cria_unpack_q5_0, cria_unpack_q5_1, cria_unpack_q8_0, cria_unpack_iq4_nl;
cria_unpacker cria_unpack_q2_k, cria_unpack_q3_k, cria_unpack_q4_k, cria_unpack_q5_k,
    cria_unpack_q6_k, cria_unpack_iq4_xs, cria_unpack_tq1_0, cria_unpack_tq2_0;
cria_unpacker cria_unpack_iq1_s, cria_unpack_iq1_m, cria_unpack_iq2_xxs, cria_unpack_iq2_xs,
    cria_unpack_iq2_s, cria_unpack_iq3_xxs, cria_unpack_iq3_s;
cria_unpacker cria_unpack_mxfp4, cria_unpack_nvfp4, cria_unpack_rocm_fp4, cria_unpack_rocm_fp4_fast,
    cria_unpack_rocm_q2, cria_unpack_rocm_q3, cria_unpack_rocm_q6, cria_unpack_rocm_q8,
    cria_unpack_rocm_i4;

cria_encoder cria_encode_f32, cria_encode_f16, cria_encode_bf16, cria_encode_q4_0, cria_encode_q4_1,
    cria_encode_q5_0, cria_encode_q5_1, cria_encode_q8_0, cria_encode_iq4_nl;

static inline uint16_t read_u16(const uint8_t *p)
{
    return (uint16_t)(p[0] | p[1] << 8);
}

static inline uint8_t *write_u16(uint8_t *p, uint32_t value)
{
    p[0] = (uint8_t)value;
    p[1] = (uint8_t)(value >> 8);
    return p + 2;
}

static inline uint32_t read_u32(const uint8_t *p)
{
    return read_u16(p) | (uint32_t)read_u16(p + 2) << 16;
}

static inline float read_f16(const uint8_t *p)
{
    return cria_from_f16(read_u16(p));
}

/* Field `i` of a stream of `width`-bit fields, packed from the lowest bit upward. */
static inline int read_field(const uint8_t *p, int width, int i)
{
    const int byte = i * width / 8, shift = i * width % 8;
    const int bits = shift + width > 8 ? read_u16(p + byte) : p[byte];
    return bits >> shift & ((1 << width) - 1);
}

/* Field `i` where each run of `run` bytes is read once per layer of `width` bits, lowest first.
 * With width 4 and run 16, byte j holds fields j and j + 16. */
static inline int read_layered(const uint8_t *p, int width, int run, int i)
{
    const int layers = 8 / width, layer = i / run;
    return p[layer / layers * run + i % run] >> layer % layers * width & ((1 << width) - 1);
}

/* `count` codes from one run of nibbles, through a level table. */
static inline void read_levels(const uint8_t *p, const int8_t *levels, int count, int8_t *code)
{
    for (int i = 0; i < count / 2; i++) {
        code[i] = levels[p[i] & 15];
        code[i + count / 2] = levels[p[i] >> 4];
    }
}
