/* Weight types: one table row each, with its layout, its decoder and, if we write it, its encoder.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The values are GGUF's type ids. */
typedef enum cria_type {
    CRIA_F32 = 0,
    CRIA_F16 = 1,
    CRIA_Q4_0 = 2,
    CRIA_Q4_1 = 3,
    CRIA_Q5_0 = 6,
    CRIA_Q5_1 = 7,
    CRIA_Q8_0 = 8,
    CRIA_Q2_K = 10,
    CRIA_Q3_K = 11,
    CRIA_Q4_K = 12,
    CRIA_Q5_K = 13,
    CRIA_Q6_K = 14,
    CRIA_IQ2_XXS = 16,
    CRIA_IQ2_XS = 17,
    CRIA_IQ3_XXS = 18,
    CRIA_IQ1_S = 19,
    CRIA_IQ4_NL = 20,
    CRIA_IQ3_S = 21,
    CRIA_IQ2_S = 22,
    CRIA_IQ4_XS = 23,
    CRIA_I32 = 26,
    CRIA_IQ1_M = 29,
    CRIA_BF16 = 30,
    CRIA_TQ1_0 = 34,
    CRIA_TQ2_0 = 35,
    CRIA_MXFP4 = 39,
    CRIA_NVFP4 = 40,
    CRIA_Q1_0 = 41,
    CRIA_Q2_0 = 42,
    CRIA_Q4_0_ROCMFP4 = 100,
    CRIA_Q4_0_ROCMFP4_FAST = 101,
    CRIA_Q6_0_ROCMFPX = 102,
    CRIA_Q8_0_ROCMFPX = 103,
    CRIA_Q3_0_ROCMFPX = 104,
    CRIA_Q2_0_ROCMFPX = 107,
    CRIA_Q4_0_ROCMI4 = 108,
    CRIA_TYPE_LIMIT,
} cria_type;

/* Every quantized type is small integers times scales, in one of two forms. */
typedef enum cria_form {
    CRIA_FORM_FLOAT, /* Not quantized: F32, F16, BF16, and I32 tables. */
    CRIA_FORM_PLAIN, /* weight = scale[group] * code + offset[group] */
    CRIA_FORM_SUPER, /* weight = scale[0] * sub_scale[group] * code + offset[0] * sub_offset[group]
                      */
} cria_form;

enum { CRIA_SUPER_BLOCK = 256, CRIA_MAX_GROUPS = 16 };

/* One block, unpacked without loss. A type without offsets leaves those fields alone. */
typedef struct cria_unpacked {
    int8_t code[CRIA_SUPER_BLOCK];
    float scale[CRIA_MAX_GROUPS], offset[CRIA_MAX_GROUPS];
    int8_t sub_scale[CRIA_MAX_GROUPS], sub_offset[CRIA_MAX_GROUPS];
} cria_unpacked;

typedef struct cria_type_info {
    const char *name; /* Lower case, as in "q4_k". */
    cria_type type;
    int block, bytes; /* Weights in a block, and its size. A super form's block is 256. */
    cria_form form;
    int group; /* Weights that share a scale: 16 or 32. */
    bool has_offset;
    void (*unpack)(const uint8_t *block, cria_unpacked *out); /* NULL for the float form. */
    void (*encode)(const float *x, void *out, size_t count);  /* NULL where we do not write it. */
} cria_type_info;

/* A weight of this group is code * scale, plus the offset if the type has one. */
static inline float cria_group_scale(const cria_type_info *type, const cria_unpacked *in, int group)
{
    if (type->form != CRIA_FORM_SUPER) return in->scale[group];
    return in->scale[0] * (float)in->sub_scale[group];
}

static inline float cria_group_offset(const cria_type_info *type, const cria_unpacked *in,
                                      int group)
{
    if (type->form != CRIA_FORM_SUPER) return in->offset[group];
    return in->offset[0] * (float)in->sub_offset[group];
}

/* Both return NULL for an unknown type. Names match in either case. */
const cria_type_info *cria_type_find(uint32_t id);
const cria_type_info *cria_type_named(const char *name);

/* `count` is a number of weights, and a multiple of the block. Data need no alignment. */
static inline size_t cria_type_size(const cria_type_info *type, size_t count)
{
    return count / (size_t)type->block * (size_t)type->bytes;
}

void cria_decode(const cria_type_info *type, const void *data, float *out, size_t count);
