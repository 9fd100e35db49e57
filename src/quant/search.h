/* What the searches, the packers and their table share. A search fills in a cria_fitted for
 * each block, and the type's packer lays that out as the matching unpacker reads it. */
#pragma once

#include <math.h>

#include "base/half.h"
#include "base/macros.h"
#include "quant/quantizer.h"

typedef struct cria_fitted {
    float scale, offset; /* A search makes both fit the type's format exactly; packing rounds. */
    uint8_t sub_scale[CRIA_MAX_GROUPS], sub_offset[CRIA_MAX_GROUPS]; /* Counted from the lowest. */
    uint8_t digit[CRIA_SUPER_BLOCK];      /* Each weight's level, counted from the lowest; or */
    uint16_t entry[CRIA_SUPER_BLOCK / 4]; /* each cell's entry in the codebook, */
    uint8_t signs[CRIA_SUPER_BLOCK / 8];  /* and a bit for each negative weight. */
} cria_fitted;

typedef void cria_packer(const cria_fitted *fitted, uint8_t *block);

/* The codes that a scale multiplies, and which scales are worth trying. */
typedef struct cria_code_set {
    int low, high;
    const int8_t *levels; /* Sixteen, ascending; or NULL for every integer from low to high. */
    struct cria_trial_range {
        int trials;            /* A multiple of 8, and 64 at most. */
        float inside, outside; /* How far from the end codes they put a group's extreme weights. */
    } range[2]; /* Without and with importance, which scatters the best scales more widely. */
} cria_code_set;

/* Magnitudes for a cell of four or eight weights at once. Sub-scales are 1, 3, ... 31. */
typedef struct cria_codebook {
    const uint16_t *entries;
    int size, cell;
    const int8_t *levels;
    bool even_signs; /* Each eight weights must have an even number of negatives. */
    float unit;      /* What the format multiplies its stored scale by. */
    float typical;   /* The level that a group's root mean square usually lands on. */
} cria_codebook;

typedef struct cria_quantizer {
    cria_packer *pack;
    cria_code_set codes, sub_scales;
    cria_codebook codebook; /* If it has entries, it replaces both sets. */
} cria_quantizer;

typedef void cria_search(const cria_type_info *type, const cria_quantizer *quantizer,
                         const float *x, const float *importance, uint8_t *out, size_t count);

/* What the searches use where there is no importance. */
static inline void cria_fill_ones(float w[CRIA_SUPER_BLOCK])
{
    for (int i = 0; i < CRIA_SUPER_BLOCK; i++) w[i] = 1;
}

/* The files in search/ are compiled once per level. Their inner loops run over CRIA_LANES
 * independent trials, which any compiler can vectorize without reordering a sum. */
cria_search cria_search_rounding_baseline, cria_search_rounding_avx2;
cria_search cria_search_codebook_baseline, cria_search_codebook_avx2;

#ifdef CRIA_SEARCH_AVX2
#define CRIA_SEARCH(name) cria_search_##name##_avx2
#else
#define CRIA_SEARCH(name) cria_search_##name##_baseline
#endif

enum { CRIA_LANES = 8 };

/* Unrolled early, such a loop would no longer be seen as one vector. */
#define EACH_LANE(lane) _Pragma("GCC unroll 1") for (int(lane) = 0; (lane) < CRIA_LANES; (lane)++)

cria_packer cria_pack_q4_0, cria_pack_q4_1, cria_pack_q5_0, cria_pack_q5_1, cria_pack_q8_0,
    cria_pack_mxfp4;
cria_packer cria_pack_q2_k, cria_pack_q3_k, cria_pack_q4_k, cria_pack_q5_k, cria_pack_q6_k,
    cria_pack_iq4_xs;
cria_packer cria_pack_iq2_xxs, cria_pack_iq2_xs, cria_pack_iq2_s, cria_pack_iq3_xxs,
    cria_pack_iq3_s;

static inline float cria_round_to_f16(float x)
{
    return cria_from_f16(cria_to_f16(x));
}

static inline float cria_nearest_integer(float x, float low, float high)
{
    x = x > low ? x : low;
    x = x < high ? x : high;
    return (x + 0x1.8p23f) - 0x1.8p23f;
}

static inline float cria_add(float a, float b)
{
    return a + b;
}

static inline float cria_lesser(float a, float b)
{
    return a < b ? a : b;
}

static inline float cria_greater(float a, float b)
{
    return a > b ? a : b;
}

/* Combines the lanes with one of those three, in a fixed tree. */
#define CRIA_FOLD(op, v)                                                                           \
    op(op(op((v)[0], (v)[4]), op((v)[2], (v)[6])), op(op((v)[1], (v)[5]), op((v)[3], (v)[7])))
