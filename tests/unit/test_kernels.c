/* Each level's float kernels equal the scalar ones bit for bit, and those agree with libm. */
#include <math.h>
#include <string.h>

#include "backend/cpu/levels.h"
#include "base/half.h"
#include "base/maths.h"
#include "support/check.h"

enum { LONGEST = 75, SIZE = 4096, LAST_FUNCTION = CRIA_FN_SWISH };

static float a[SIZE], b[SIZE];

/* Runs kernels on `count` values, and writes every result into y. */
typedef void exercise(const cria_kernels *k, int count, float *y);

static void elements(const cria_kernels *k, int count, float *y)
{
    for (int f = 0; f <= LAST_FUNCTION; f++, y += LONGEST) {
        k->multiply(y, a, f == CRIA_FN_SQRT ? a : b, count);
        k->map(y, y, count, &(cria_map_op){(cria_function)f, 9, 0.7f, 0.1f});
    }
    k->gate(y, a, b, count, &(cria_gating){CRIA_FN_SILU, 3, 2, 1.5f, 1});
    k->add(y += LONGEST, a, b, count);
    k->scale(y += LONGEST, a, 0.3f, count);
    k->add_scaled(y, b, 1.7f, count);
    for (int adjacent = 0; adjacent < 2; adjacent++) {
        memcpy(y += LONGEST, a, (size_t)count * sizeof *y);
        k->rotate(y, b, count / 2, adjacent);
    }
}

static void sums(const cria_kernels *k, int count, float *y)
{
    *y++ = k->dot(a, b, count);
    for (int kind = 0; kind <= CRIA_NORM_LAYER; kind++, y += LONGEST)
        k->norm(y, a, count, (cria_norm_kind)kind, 1e-6f, kind ? b : NULL, kind == 2 ? a : NULL);
    memcpy(y, a, 80 * sizeof *y);
    cria_mass total = {b[count], 2};
    k->fold(y, &total, b, k->weigh(y, 80, count / 3, count, 11), count);
    memcpy(y + 80, &total, sizeof total);
}

static void matrices(const cria_kernels *k, int count, float *y)
{
    enum { ROWS = 19 };
    static const cria_type types[] = {CRIA_F32, CRIA_F16, CRIA_BF16};
    const cria_type_info *type = cria_type_find(types[count % 3]);
    static float stored[SIZE];
    float *outputs[ROWS];
    const float *inputs[ROWS];
    for (size_t r = 0; r < ROWS; r++) {
        outputs[r] = y + r * 32;
        inputs[r] = a + r * 7;
    }
    k->encode(type, b, stored, SIZE - 3);
    k->dots(outputs, 0, inputs, count % ROWS + 1, (cria_floats){stored, type->type, 40}, count);
    k->decode(type, stored, y + 1000, (size_t)count);
    k->transpose(y + 1100, a, 50, 48);
    cria_type_find(CRIA_Q8_0)->encode(a + count, stored, 96);
    k->decode(cria_type_find(CRIA_Q8_0), stored, y + 3000, 96);
}

static void levels_agree(void **state)
{
    static float want[SIZE], got[SIZE];
    exercise *const *run = *state;
    cria_kernels scalar, k;
    uint64_t seed = 1;
    assert_int_equal(cria_kernels_init(&scalar, "scalar", NULL), CRIA_OK);
    if (!cria_kernels_level(1)) skip();
    for (int level = 1; cria_kernels_level(level); level++)
        for (int count = 1; count <= LONGEST; count++) {
            assert_int_equal(cria_kernels_init(&k, cria_kernels_level(level), NULL), CRIA_OK);
            for (int i = 0; i < SIZE; i++) {
                a[i] = check_uniform(&seed, -4, 4);
                b[i] = check_uniform(&seed, -4, 4) * (i % 11 == 3 ? 1e-6f : i % 29 == 7 ? 3e4f : 1);
                want[i] = got[i] = (float)i; /* Shows a write past the end. */
            }
            (*run)(&scalar, count, want);
            (*run)(&k, count, got);
            for (int i = 0; i < SIZE; i++)
                if (cria_float_bits(got[i]) != cria_float_bits(want[i]))
                    fail_msg("%s, %d values: result %d is %a, want %a", k.name, count, i, got[i],
                             want[i]);
        }
}

static double reference(cria_function function, double x)
{
    switch (function) {
    case CRIA_FN_IDENTITY: return x;
    case CRIA_FN_SIGMOID: return 1 / (1 + exp(-x));
    case CRIA_FN_SILU: return x / (1 + exp(-x));
    case CRIA_FN_SWISH: return x / (1 + exp(-1.702 * x));
    case CRIA_FN_GELU: return x * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2;
    case CRIA_FN_TANH: return tanh(x);
    case CRIA_FN_RELU: return fmax(x, 0);
    case CRIA_FN_EXP: return exp(x);
    case CRIA_FN_SOFTPLUS: return log1p(exp(x));
    case CRIA_FN_SQRT: return sqrt(x);
    case CRIA_FN_SIGNED_SQRT: return copysign(sqrt(fmax(fabs(x), 1e-6)), x);
    case CRIA_FN_RECIPROCAL: return 1 / x;
    }
    return NAN;
}

static void functions_match_libm(void **state)
{
    cria_kernels k;
    uint64_t seed = 2;
    (void)state;
    assert_int_equal(cria_kernels_init(&k, NULL, NULL), CRIA_OK);
    for (int i = 0; i < SIZE; i++)
        a[i] = i ? check_uniform(&seed, -1, 1) * (i % 2 ? 70.0f : 1) : NAN;
    for (int f = 0; f <= LAST_FUNCTION; f++) {
        k.map(b, a, SIZE, &(cria_map_op){(cria_function)f, 1, 1, 0});
        assert_true(isnan(b[0]));
        for (int i = 1; i < SIZE; i++) {
            const double want = reference((cria_function)f, a[i]);
            if (isnan(want) ? !isnan(b[i]) : !(fabs(b[i] - want) <= 1e-6 * fabs(want) + 2e-8))
                fail_msg("function %d of %g is %.9g, want %.9g", f, a[i], b[i], want);
        }
    }
}

static void doubles_match_libm(void **state)
{
    uint64_t seed = 3;
    (void)state;
    for (int i = 0; i < 10000; i++) {
        const double x = check_uniform(&seed, -600, 600), angle = x * (i % 2 ? 1e5 : 0.01);
        double sine, cosine;
        cria_sincos(angle, &sine, &cosine);
        assert_true(fabs(sine - sin(angle)) < 1e-15 && fabs(cosine - cos(angle)) < 1e-15);
        assert_true(fabs(cria_exp(x) / exp(x) - 1) < 1e-15);
        assert_true(fabs(cria_log(fabs(x)) - log(fabs(x))) < 2e-15);
    }
}

static void nan_reaches_the_scale(void **state)
{
    cria_kernels k;
    (void)state;
    memset(a, 0, sizeof a);
    a[7] = NAN;
    a[20] = 5;
    for (int level = 0; cria_kernels_level(level); level++) {
        cria_chunk chunk;
        assert_int_equal(cria_kernels_init(&k, cria_kernels_level(level), NULL), CRIA_OK);
        k.product[CRIA_Q4_K].quantize(&chunk, a, CRIA_CHUNK, 0);
        assert_true(isnan(chunk.scale[0]));
    }
}

int main(void)
{
    static exercise *exercises[] = {elements, sums, matrices};
    const struct CMUnitTest tests[] = {
        {"elements_agree", levels_agree, NULL, NULL, &exercises[0]},
        {"sums_agree", levels_agree, NULL, NULL, &exercises[1]},
        {"matrices_agree", levels_agree, NULL, NULL, &exercises[2]},
        cmocka_unit_test(functions_match_libm),
        cmocka_unit_test(doubles_match_libm),
        cmocka_unit_test(nan_reaches_the_scale),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
