/* The short convolution and the delta rule. */
#include "backend/cpu/vector/functions.h"

static void convolve(float *y, const float *const *x, int taps, const float *weight, size_t stride,
                     int count, cria_function function)
{
    for (int i = 0; i < count; i += LANES) {
        const int left = count - i;
        vf sum = v_set(0);
        for (int j = 0; j < taps; j++)
            sum =
                v_fma(v_load_some(x[j] + i, left), v_load_some(weight + j * stride + i, left), sum);
        v_store_some(y + i, v_function(function, sum), left);
    }
}

/* A delta net's columns do not interact, so its matrix is stored as [strip][row][column]. A strip
 * of 128 rows is 16 KiB, and stays in the first-level cache while the tokens pass over it. */
enum { STRIP = 32, ACROSS = STRIP / LANES, CACHE_LINE = 64 / sizeof(float) };

/* Each update adds this to every entry, so that decay never reaches the denormals. It rides on an
 * FMA that would otherwise be a multiplication, and is far below the output norm's epsilon. */
#define FLOOR 0x1p-60f

/* NOLINTBEGIN(bugprone-macro-parentheses): `v` is being declared. */
#define EACH_VECTOR(v, width)                                                                      \
    UNROLLED (int v = 0; v < ACROSS; v++)                                                          \
        if (v * LANES < (width))
/* NOLINTEND(bugprone-macro-parentheses) */

/* What the strip, once decayed, answers to a token's key. */
INLINE void predict(vf *prediction, const float *strip, int rows, int width, const float *key)
{
    EACH_VECTOR (v, width) prediction[v] = v_set(0);
    for (int r = 0; r < rows; r++, strip += width)
        EACH_VECTOR (v, width) {
            const vf entry = v_load_some(strip + v * LANES, width - v * LANES);
            prediction[v] = v_fma(entry, v_set(key[r]), prediction[v]);
        }
}

/* The one pass that a token takes: it corrects the strip, reads the token's output, and predicts
 * for `next_key` just as `predict` would. Meanwhile it fetches the strip at `ahead`. */
INLINE void correct(vf *prediction, float *strip, int rows, int width, int column,
                    cria_delta_token token, const float *next_key, const float *ahead)
{
    vf error[ACROSS] = {0}, out[ACROSS] = {0};
    EACH_VECTOR (v, width) {
        const vf value = v_load_some(token.value + column + v * LANES, width - v * LANES);
        error[v] = (value - prediction[v]) * token.strength;
        prediction[v] = v_set(0);
    }
    for (int r = 0; r < rows; r++, strip += width) {
        const vf key = v_set(token.key[r]), decay = v_set(token.decay[r]);
        const vf query = v_set(token.query[r]), next = v_set(next_key[r]);
        if (ahead)
            UNROLLED (int i = 0; i < STRIP; i += CACHE_LINE)
                __builtin_prefetch(ahead + r * STRIP + i);
        EACH_VECTOR (v, width) {
            const int left = width - v * LANES;
            const vf change = v_fma(key, error[v], v_set(FLOOR));
            const vf entry = v_fma(v_load_some(strip + v * LANES, left), decay, change);
            v_store_some(strip + v * LANES, entry, left);
            out[v] = v_fma(entry, query, out[v]);
            prediction[v] = v_fma(entry, next, prediction[v]);
        }
    }
    EACH_VECTOR (v, width) v_store_some(token.out + column + v * LANES, out[v], width - v * LANES);
}

INLINE void advance_strip(float *strip, int rows, int width, int column,
                          const cria_delta_token *tokens, int count)
{
    vf prediction[ACROSS] = {0};
    predict(prediction, strip, rows, width, tokens[0].decayed_key);
    for (int t = 0; t < count - 1; t++)
        correct(prediction, strip, rows, width, column, tokens[t], tokens[t + 1].decayed_key, NULL);
    const cria_delta_token last = tokens[count - 1];
    correct(prediction, strip, rows, width, column, last, last.key, strip + (size_t)rows * width);
}

static void delta(float *state, int rows, int columns, const cria_delta_token *tokens, int count)
{
    int column = 0;
    for (; column + STRIP <= columns; column += STRIP)
        advance_strip(state + (size_t)column * rows, rows, STRIP, column, tokens, count);
    if (column < columns)
        advance_strip(state + (size_t)column * rows, rows, columns - column, column, tokens, count);
}

void LEVEL(cria_fill_recurrences)(cria_kernels *k)
{
    k->convolve = convolve;
    k->delta = delta;
}
