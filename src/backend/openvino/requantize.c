#include "backend/openvino/requantize.h"

#include "quant/search.h"

/* Codes run from -top to top - 1. */
static inline float nearest(float x, float top)
{
    return cria_nearest_integer(x, -top, top - 1);
}

/* The value that is farthest from 0. */
static float peak_of(const float *x, int count)
{
    float least[CRIA_LANES] = {0}, most[CRIA_LANES] = {0};
    for (int i = 0; i < count; i += CRIA_LANES)
        EACH_LANE (l) {
            least[l] = cria_lesser(least[l], x[i + l]);
            most[l] = cria_greater(most[l], x[i + l]);
        }
    const float low = CRIA_FOLD(cria_lesser, least), high = CRIA_FOLD(cria_greater, most);
    return -low > high ? low : high;
}

/* Each lane puts the peak at another place near the lowest code, and fits a scale to the codes that
 * follow. Large weights count up to five times. Both were tuned on SmolLM2-135M's predictions. */
static float search_scale(const float *x, int count, float peak, float top)
{
    float factor[CRIA_LANES], along[CRIA_LANES] = {0}, squares[CRIA_LANES] = {0};
    EACH_LANE (l) factor[l] = -(top - 1 + 0.3f * (float)l);
    const float unit = 1 / peak;
    for (int i = 0; i < count; i++) {
        const float value = x[i] * unit, weight = 0.25f + value * value;
        EACH_LANE (l) {
            const float code = nearest(value * factor[l], top), weighted = weight * code;
            along[l] += weighted * value;
            squares[l] += weighted * code;
        }
    }
    int best = 0;
    for (int l = 1; l < CRIA_LANES; l++)
        if (along[l] * along[l] / squares[l] > along[best] * along[best] / squares[best]) best = l;
    return peak * along[best] / squares[best];
}

float cria_ov_requantize(const float *restrict x, int count, int bits, int8_t *restrict codes)
{
    enum { STEP = 32 }; /* A constant, so that the loop is vectorized. */
    const float peak = peak_of(x, count), top = (float)(1 << (bits - 1));
    const bool searches = bits == 4 && fabsf(peak) > 0x1p-24f;
    const float scale =
        cria_round_to_f16(searches ? search_scale(x, count, peak, top) : -peak / top);
    const float factor = scale != 0 ? 1 / scale : 0;
    for (; count > 0; count -= STEP, x += STEP, codes += STEP)
        for (int i = 0; i < STEP; i++) codes[i] = (int8_t)(int)nearest(x[i] * factor, top);
    return scale;
}
