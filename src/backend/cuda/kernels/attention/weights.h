/* The first half of attention on the matrix units: from queries and keys to a segment's weights.
 * Logits are exponents of two here. */
#pragma once

#include "backend/cuda/kernels/attention/fragments.h"
#include "backend/cuda/kernels/attention/tile.h"

enum { MOST_TILES = 4, MOST_KEPT = 8 };

#define LOG2_E 0x1.715476p0f
#define LN_2 0x1.62e430p-1f

/* Over a lane's queries in `tiles` of 16, with q counted from own_query(). An index that is added
 * to a lane's pointer takes no register, unlike one that is added to a lane's index. */
#define EACH_QUERY(tiles)                                                                          \
    UNROLLED (u32 m = 0; m < (tiles); m++)                                                         \
        UNROLLED (u32 h = 0, q = 16 * m; h < LANE_QUERIES; h++, q += 8)
#define EACH_VALUE(step) UNROLLED (u32 i = 0; i < LANE_VALUES; i += (step))

/* A kernel's shape, in constants, and its shared memory. */
typedef struct board {
    u32 count; /* Of queries. */
    u32 teams; /* With narrow values, two teams of warps each take half the queries. */
    u32 kept;  /* How many units a warp keeps the whole of in registers; with 0, in the output. */
    query *queries;
    quad *scaled, *weights; /* Operands whose pitch is `count`. */
    quad *peaks;            /* Each query's, from each warp. */
    block *blocks; /* Each warp's. Between keys and values, one holds its sums of weights. */
    place *values;
} board;

/* Each query is scaled to just under 2^15 by a power of two, so that none overflows. The last
 * is repeated to pad the tile. */
INLINE void stage_queries(const arguments *a, const tile *t, const board *s)
{
    const gpu_state *keys = &a->sources[0].keys;
    const u32 lanes = THREADS / s->count, q = thread() / lanes, own = thread() % lanes;
    const u32 real = least(q, t->queries - 1), quads = keys->rows.width / 4;
    const quad *from = AT(const quad, row_address(a->queries, t->row + real / t->heads)) +
                       (t->head + real % t->heads) * quads;
    const float scale = a->scale * LOG2_E;
    u32 peak = 0;
    ROLLED (u32 done = 0; done < quads; done += 4 * lanes)
        UNROLLED (u32 j = 0; j < 4; j++) {
            const quad x = from[least(done + j * lanes + own, quads - 1)];
            UNROLLED (u32 i = 0; i < 4; i++) peak = most(peak, x.at[i] << 1);
        }
    UNROLLED (u32 mask = 1; mask < lanes; mask *= 2) peak = most(peak, shuffle_xor(peak, mask));
    if (q >= s->count) return;
    const u32 exponent = most(float_bits(bits_float(peak >> 1) * scale) >> 23 & 255, 64);
    if (own == 0) s->queries[q].unit = bits_float((exponent - 14) << 23);
    ROLLED (u32 c = own; c < 4 * keys->units; c += lanes) {
        const float factor = 2 * c < quads ? scale * bits_float((268 - exponent) << 23) : 0;
        quad halves;
        UNROLLED (u32 j = 0; j < 2; j++) {
            const quad x = from[least(2 * c, quads - 2) + j];
            UNROLLED (u32 i = 0; i < 2; i++)
                halves.at[2 * j + i] = to_f16_pair(bits_float(x.at[2 * i]) * factor,
                                                   bits_float(x.at[2 * i + 1]) * factor);
        }
        s->scaled[c * s->count + q] = halves;
    }
}

INLINE void stage_block(const board *s, const fetched *unit)
{
    warp_barrier();
    UNROLLED (u32 c = 0; c < 4; c++) {
        const u32 *x = unit->words + 4 * c;
        s->blocks[warp()][c * BLOCK_PITCH + lane()] = (quad){{x[0], x[1], x[2], x[3]}};
    }
}

/* A bit for each of the 31 lines from `line` on. */
INLINE u32 seen_from(const segment *g, const query *q, u32 line)
{
    const range seen = lines_seen(g, q);
    const int begin = (int)(seen.begin - line), end = (int)(seen.end - line);
    return (1u << (end < 0 ? 0 : least(end, 31))) - (1u << (begin < 0 ? 0 : least(begin, 31)));
}

/* Each warp leaves its own keys' scores in `scores`, and the largest in `peaks`. */
INLINE void score(const tile *t, const segment *g, const board *s, place key,
                  float scores[MOST_TILES][16])
{
    const gpu_state *keys = &g->source->keys;
    const u32 tiles = s->count / 16, units = has_keys(g) ? keys->units : 0;
    fetched next = {{0}};
    if (units) fetch(&next, keys, key, 0, false);
    ROLLED (u32 unit = 0; unit < units; unit++) {
        decode_to_f16(&next, keys);
        stage_block(s, &next);
        if (unit + 1 < units) fetch(&next, keys, key, unit + 1, false);
        warp_barrier();
        multiply(scores, tiles, s->scaled + 4 * unit * s->count, s->count, s->blocks[warp()], KEYS);
    }
    if (uniform(is_masked(t, g, s->queries, 32 * warp())))
        EACH_QUERY (tiles) {
            const u32 seen =
                seen_from(g, s->queries + own_query() + q, 32 * warp() + own_first(KEYS));
            EACH_VALUE (1)
                if (!(seen >> offset_of(i, KEYS) & 1))
                    scores[m][result_of(h, i, KEYS)] = MINUS_INFINITY;
        }
    EACH_QUERY (tiles) {
        float peak = MINUS_INFINITY;
        EACH_VALUE (1) peak = larger(scores[m][result_of(h, i, KEYS)], peak);
        UNROLLED (u32 mask = FIRST_PARTNER; mask < END_PARTNER; mask *= 2)
            peak = larger(shuffle_xor_float(peak, mask), peak);
        if (own_first(KEYS) == 0) (s->peaks + own_query())[q].at[warp()] = float_bits(peak);
    }
}

INLINE float largest_logit(const query *q, quad peaks)
{
    return q->unit * larger(larger(bits_float(peaks.at[0]), bits_float(peaks.at[1])),
                            larger(bits_float(peaks.at[2]), bits_float(peaks.at[3])));
}

INLINE void weigh(const board *s, float scores[MOST_TILES][16])
{
    const query *queries = s->queries + own_query();
    const quad *peaks = s->peaks + own_query();
    float *sums = (float *)s->blocks[warp()] + own_query();
    u32 *to = (u32 *)(s->weights + own_query()) + word_of(32 * warp() + own_first(KEYS), s->count);
    EACH_QUERY (s->count / 16) {
        const float max = larger(largest_logit(&queries[q], peaks[q]), -0x1p127f),
                    unit = queries[q].unit;
        float weights[LANE_VALUES], sum = 0;
        EACH_VALUE (1)
            sum += weights[i] = rough_exp2(fused(scores[m][result_of(h, i, KEYS)], unit, -max));
        EACH_VALUE (2)
            to[word_of(offset_of(i, KEYS), s->count) + 4 * q] =
                to_f16_pair(weights[i], weights[i + 1]);
        UNROLLED (u32 mask = FIRST_PARTNER; mask < END_PARTNER; mask *= 2)
            sum += shuffle_xor_float(sum, mask);
        if (own_first(KEYS) == 0) sums[q] = sum;
    }
}

INLINE mass mass_of(const board *s, u32 q)
{
    mass part = {largest_logit(&s->queries[q], s->peaks[q]) * LN_2, 0};
    UNROLLED (u32 w = 0; w < WARPS; w++) part.sum += ((const float *)s->blocks[w])[q];
    return part;
}
