/* Kernels that sum along a row. Element i goes to virtual lane i % 16, whatever the vector width.
 */
#include <math.h>

#include "backend/cpu/vector/functions.h"

enum { VECTORS = CRIA_SUM_LANES / LANES };

INLINE float total(vf lanes[VECTORS])
{
    UNROLLED (int half = VECTORS / 2; half > 0; half /= 2)
        UNROLLED (int v = 0; v < half; v++) lanes[v] += lanes[v + half];
    return v_total(lanes[0]);
}

/* The sum of a * b, or of a alone. A ragged end is filled with zeros up to 16. */
INLINE float sum_products(const float *a, const float *b, int count, bool alone)
{
    vf lanes[VECTORS] = {0};
    for (int i = 0; i < count; i += CRIA_SUM_LANES)
        UNROLLED (int v = 0; v < VECTORS; v++) {
            const int at = i + v * LANES;
            const vf x = v_load_some(a + at, count - at);
            lanes[v] = alone ? lanes[v] + x : v_fma(x, v_load_some(b + at, count - at), lanes[v]);
        }
    return total(lanes);
}

static float dot(const float *a, const float *b, int count)
{
    return sum_products(a, b, count, false);
}

static void norm(float *y, const float *x, int count, cria_norm_kind kind, float epsilon,
                 const float *weight, const float *bias)
{
    if (kind == CRIA_NORM_LAYER) {
        const float mean = sum_products(x, x, count, true) / (float)count;
        for (int i = 0; i < count; i += LANES)
            v_store_some(y + i, v_load_some(x + i, count - i) - mean, count - i);
        x = y;
    }
    const float squares = dot(x, x, count);
    const float factor =
        1 / sqrtf((kind == CRIA_NORM_L2 ? squares : squares / (float)count) + epsilon);
    for (int i = 0; i < count; i += LANES) {
        vf result = v_load_some(x + i, count - i) * factor;
        if (weight) result *= v_load_some(weight + i, count - i);
        if (bias) result += v_load_some(bias + i, count - i);
        v_store_some(y + i, result, count - i);
    }
}

static cria_mass weigh(float *x, int size, int begin, int end, float scale)
{
    static const int32_t counting[16] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    vf largest = v_set(-INFINITY);
    for (int i = 0; i < size; i += LANES) {
        vf logits = v_load(x + i) * scale;
        if (i < begin || i + LANES > end) {
            const vi index = (vi)v_load(counting) + i;
            logits = v_select((index >= begin) & (index < end), logits, v_set(-INFINITY));
        }
        largest = v_max(logits, largest);
        v_store(x + i, logits);
    }
    const float max = v_largest(largest);
    vf lanes[VECTORS] = {0};
    for (int i = 0; i < size; i += CRIA_SUM_LANES)
        UNROLLED (int v = 0; v < VECTORS; v++) {
            const vf weights = v_exp(v_load(x + i + v * LANES) - max);
            lanes[v] += weights;
            v_store(x + i + v * LANES, weights);
        }
    return (cria_mass){max, total(lanes)};
}

static void fold(float *y, cria_mass *total, const float *x, cria_mass part, int count)
{
    /* The side with the larger logit keeps its weights, and the other's shrink. */
    const bool rises = part.max > total->max;
    const float shrink = v_exp(v_set(-fabsf(part.max - total->max)))[0];
    const float *kept = rises ? x : y, *shrunk = rises ? y : x;
    for (int i = 0; i < count; i += LANES) {
        const int left = count - i;
        v_store_some(
            y + i, v_fma(v_load_some(shrunk + i, left), v_set(shrink), v_load_some(kept + i, left)),
            left);
    }
    *total = rises ? (cria_mass){part.max, fmaf(total->sum, shrink, part.sum)}
                   : (cria_mass){total->max, fmaf(part.sum, shrink, total->sum)};
}

void LEVEL(cria_fill_sums)(cria_kernels *k)
{
    k->dot = dot;
    k->norm = norm;
    k->weigh = weigh;
    k->fold = fold;
}
