#include "place/check/rounding.h"

#include <math.h>
#include <string.h>

enum { WIDTH = 4096, HEAD = 32, HEADS = 64 };

/* Exponents as f32 stores them: 0 is that of denormals, and 127 that of 1. */
typedef struct range {
    uint32_t least, most;
} range;

static const range ANY = {0, 254}, MODERATE = {122, 131}, TINY = {0, 24}, AROUND_F16 = {100, 143};

/* Its last bits are zeros, give or take a few units. So it is near a power of two, where
 * reciprocals and roots come closest to a tie, or is at or beside a tie of a shorter format. */
static float draw_number(cria_trial *t, range exponents)
{
    const uint32_t exponent =
        exponents.least + cria_trial_below(t, exponents.most + 1 - exponents.least);
    const uint32_t zeros = cria_trial_below(t, 24), nudge = cria_trial_below(t, 12);
    uint32_t bits = exponent << 23 | cria_trial_below(t, 1 << 23) >> zeros << zeros;
    if (nudge < 7 && bits > 3 && exponent < ANY.most) bits += nudge - 3;
    bits |= cria_trial_below(t, 2) << 31;
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

static float *draw_numbers(cria_trial *t, int count, range exponents)
{
    float *x = cria_builder_alloc(t->b, (size_t)count, sizeof *x);
    for (int i = 0; x && i < count; i++) x[i] = draw_number(t, exponents);
    return x;
}

static cria_value numbers(cria_trial *t, range exponents)
{
    return cria_constant(t->b, draw_numbers(t, WIDTH, exponents), WIDTH);
}

static cria_value sums(cria_trial *t, range exponents)
{
    const cria_value x = numbers(t, exponents), factor = numbers(t, MODERATE);
    const cria_value product = cria_multiply(t->b, x, factor);
    return cria_add(t->b, product, numbers(t, exponents));
}

/* x + y (1 - 2^-23). Every other product falls short of half a unit of x by 2^-46 of that, which is
 * lost if it is rounded, or if the sum is first rounded to a double. */
static cria_value fused_sums(cria_trial *t)
{
    static const float factors[] = {1, 1 - 0x1p-23f};
    float *x = draw_numbers(t, 2 * WIDTH, ANY);
    for (int i = 0; x && i < WIDTH; i += 2)
        x[WIDTH + i] = x[i] != 0 ? ldexpf(1 + 0x1p-23f, ilogbf(x[i]) - 24) : 0;
    const cria_value terms = cria_constant(t->b, x, 2 * WIDTH);
    return cria_mix(t->b, terms, cria_constant(t->b, factors, 2), (cria_mix_op){2, 1});
}

static cria_value quotients(cria_trial *t)
{
    cria_value each[3];
    each[0] = cria_apply(t->b, CRIA_FN_RECIPROCAL, numbers(t, ANY));
    each[1] = cria_apply(t->b, CRIA_FN_SILU, numbers(t, MODERATE));
    each[2] = cria_apply(t->b, CRIA_FN_SILU, numbers(t, ANY));
    return cria_join(t->b, each, CRIA_COUNT(each), 1);
}

/* Attention over one row gives that row, as it was stored. */
static cria_value stored_halves(cria_trial *t)
{
    const int width = HEADS * HEAD;
    const cria_value x = cria_constant(t->b, draw_numbers(t, width, AROUND_F16), width);
    const cria_state rows = cria_remember(t->b, x, (cria_state_info){.parts = HEADS});
    return cria_attention(t->b, cria_filled(t->b, 0, width),
                          (cria_attention_op){{{rows, rows}}, HEADS, HEAD, 1}, 0, 0);
}

/* It has a check for each way to differ, in their order. */
void cria_rounding_start(cria_trial *t, const char *kernel_folder, cria_error *err)
{
    const cria_type_info *f16 = cria_type_find(CRIA_F16);
    cria_trial_start(t, 0, err);
    t->options = (cria_backend_options){
        .key_type = f16, .value_type = f16, .portable = true, .kernel_folder = kernel_folder};
    t->count = 1;
    cria_trial_check(t, sums(t, MODERATE));
    cria_trial_check(t, sums(t, TINY));
    cria_trial_check(t, fused_sums(t));
    cria_trial_check(t, quotients(t));
    cria_trial_check(t, cria_apply(t->b, CRIA_FN_SQRT, numbers(t, ANY)));
    const cria_tensor *halves = cria_trial_tensor(t, CRIA_F16, 8 * HEAD, CRIA_TRIAL_VOCABULARY);
    cria_trial_check(t, cria_embed(t->b, CRIA_VALUE_TOKEN, halves, 1));
    cria_trial_check(t, stored_halves(t));
}

/* If attention is not even close, that is its kernel's fault, which its probes will find. */
cria_rounding cria_rounding_found(const cria_trial *t)
{
    for (cria_rounding way = CRIA_ROUNDING_SUMS; way < CRIA_ROUNDING_UNKNOWN; way++) {
        const cria_score score = cria_trial_score(t, (int)way - 1, (int)way);
        if (!score.exact && (way != CRIA_ROUNDING_TO_F16 || score.error <= CRIA_CODE_TOLERANCE))
            return way;
    }
    return CRIA_ROUNDING_SAME;
}

cria_rounding cria_rounding_try(const cria_device *device, const char *kernel_folder)
{
    cria_trial t;
    cria_rounding_start(&t, kernel_folder, NULL);
    const bool ran =
        cria_trial_expect(&t, NULL) == CRIA_OK && cria_trial_run_on(&t, device, NULL) == CRIA_OK;
    const cria_rounding found = ran ? cria_rounding_found(&t) : CRIA_ROUNDING_UNKNOWN;
    cria_trial_free(&t);
    return found;
}

const char *cria_rounding_words(cria_rounding rounding)
{
    static const char *const words[] = {
        [CRIA_ROUNDING_SUMS] = "rounds sums or products in its own way",
        [CRIA_ROUNDING_DENORMALS] = "flushes f32 denormals",
        [CRIA_ROUNDING_FUSING] = "has no exact fused multiply-add",
        [CRIA_ROUNDING_QUOTIENTS] = "rounds quotients in its own way",
        [CRIA_ROUNDING_ROOTS] = "rounds square roots in its own way",
        [CRIA_ROUNDING_FROM_F16] = "misreads some f16 values, such as denormals",
        [CRIA_ROUNDING_TO_F16] = "rounds to f16 in its own way",
        [CRIA_ROUNDING_UNKNOWN] = "cannot run the test of its rounding",
    };
    return rounding < CRIA_COUNT(words) ? words[rounding] : NULL;
}

cria_status cria_require_exactness(const cria_device *device, cria_error *err)
{
    if (!device->differs) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT,
                     "%s cannot give the CPU's bits, as --arithmetic portable asks, since it %s; "
                     "leave that option out, %sor use -dev none",
                     device->name, device->differs,
                     device->driver->is_foreign ? "" : "update its driver, ");
}
