/* Rotary positions (cpu/op/rope.c). One job works out a token's cosines and sines, for all the ops
 * that share them, and another turns its heads. */
#pragma once

#include "backend/cuda/kernels/jobs/worker.h"

/* The sum of x^k / (2 k + odd)! for k up to 8. The factorials are exact, and fold to constants. */
INLINE double series(double x, int odd)
{
    double factorial = odd ? 355687428096000.0 : 20922789888000.0, sum = 1 / factorial;
    UNROLLED (int n = 16 + odd; n >= 2; n -= 2) {
        factorial /= n * (n - 1);
        sum = sum * x + 1 / factorial;
    }
    return sum;
}

/* As cria_sincos, rounding for rounding. */
INLINE void sine_and_cosine(double x, double *sine, double *cosine)
{
    const double quarters = __builtin_floor(x * 0x1.45f306dc9c883p-1 + 0.5);
    const double r =
        __builtin_fma(-quarters, 0x1.921fb54442d18p0, x) - quarters * 0x1.1a62633145c07p-54;
    const double s = r * series(-r * r, 1), c = series(-r * r, 0);
    const u32 quadrant = quarters > -0x1p62 && quarters < 0x1p62 ? (u32)(int64_t)quarters : 0;
    *sine = quadrant & 1 ? c : s;
    *cosine = quadrant & 1 ? -s : c;
    if (!(quadrant & 2)) return;
    *sine = -*sine;
    *cosine = -*cosine;
}

INLINE void turns_job(const gpu_turns_arguments *a, worker w)
{
    const u32 pairs = a->turns.width / 2;
    float *turns = floats_of(a->turns, w.row);
    ROLLED (u32 i = w.id; i < pairs; i += ROW_THREADS) {
        const u32 position = AT(const gpu_row, a->rows)[w.row].position / a->stride * a->stride;
        double sine, cosine;
        sine_and_cosine(position * AT(const double, a->frequencies)[i], &sine, &cosine);
        turns[i] = (float)(cosine * a->magnitude);
        turns[pairs + i] = (float)((a->inverse ? -sine : sine) * a->magnitude);
    }
}

/* Where in a head one half of a pair lies. The values that do not turn pair off after those that
 * do, and an odd one with itself. */
INLINE u32 place_in_head(const gpu_rope_arguments *a, u32 pair, u32 half)
{
    const u32 dims = a->turns.width, still = least(2 * pair + half, a->head_size - 1) - dims;
    if (2 * pair < dims)
        return a->offset + (a->adjacent ? 2 * pair + half : pair + half * dims / 2);
    return still < a->offset ? still : still + dims;
}

/* A thread keeps to one pair of the heads, and so to one cosine and one sine. */
INLINE void rope_job(const gpu_rope_arguments *a, worker w)
{
    enum { HEADS_AT_ONCE = 4 };
    const u32 turning = a->turns.width / 2, pairs = (a->head_size + 1) / 2;
    const u32 heads = most(ROW_THREADS / pairs, 1), step = heads * a->head_size;
    ROLLED (u32 own = w.id; own < heads * pairs; own += ROW_THREADS) {
        const u32 pair = own % pairs, one = place_in_head(a, pair, 0),
                  other = place_in_head(a, pair, 1);
        const float *turn = floats_from(a->turns, w.row, least(pair, turning - 1));
        const float cosine = turn[0], sine = turn[turning];
        ROLLED (u32 at = own / pairs * a->head_size; at < a->y.width; at += HEADS_AT_ONCE * step) {
            const int left = (int)(a->y.width - at);
            float x[HEADS_AT_ONCE], y[HEADS_AT_ONCE];
            load_spaced(x, HEADS_AT_ONCE, floats_from(a->x, w.row, at + one), (int)step, left);
            load_spaced(y, HEADS_AT_ONCE, floats_from(a->x, w.row, at + other), (int)step, left);
            UNROLLED (u32 j = 0; j < HEADS_AT_ONCE; j++) {
                float *head = floats_from(a->y, w.row, at + j * step);
                if ((int)(j * step) >= left) continue;
                head[one] = pair < turning ? fused(x[j], cosine, -(y[j] * sine)) : x[j];
                head[other] = pair < turning ? fused(y[j], cosine, x[j] * sine) : y[j];
            }
        }
    }
}
