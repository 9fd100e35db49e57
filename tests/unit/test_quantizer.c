/* The searches on awkward weights, and at each instruction set. */
#include <math.h>
#include <string.h>

#include "base/cpu.h"
#include "quant/quantizer.h"
#include "support/check.h"

enum { COUNT = 8 * CRIA_SUPER_BLOCK };

static float x[COUNT], importance[COUNT], decoded[COUNT];
static uint8_t bytes[COUNT * sizeof(float) + 1], twin[sizeof bytes];

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is being declared. */
#define EACH_TYPE(type)                                                                            \
    for (uint32_t id = 0; id < CRIA_TYPE_LIMIT; id++)                                              \
        for (const cria_type_info *type = cria_type_find(id); type && cria_can_quantize(type);     \
             type = NULL)
/* NOLINTEND(bugprone-macro-parentheses) */

/* The squared error relative to the weights, with both levels held to the same bytes. */
static double round_trip(const cria_type_info *type, const float *weights)
{
    const size_t size = cria_type_size(type, COUNT);
    memset(bytes, 0x55, sizeof bytes);
    memset(twin, 0xaa, sizeof twin);
    cria_quantize(type, x, weights, bytes, COUNT, cria_cpu_features());
    cria_quantize(type, x, weights, twin, COUNT, 0);
    if (memcmp(bytes, twin, size) != 0) fail_msg("%s differs between levels", type->name);
    assert_int_equal(bytes[size], 0x55);

    cria_decode(type, bytes, decoded, COUNT);
    double error = 0, energy = 1e-30;
    for (int i = 0; i < COUNT; i++) {
        if (!isfinite(decoded[i])) fail_msg("%s gives %g for %g", type->name, decoded[i], x[i]);
        const double weight = weights ? weights[i] : 1, miss = (double)x[i] - decoded[i];
        error += weight * miss * miss;
        energy += weight * x[i] * x[i];
    }
    return error / energy;
}

static void check_every_type(const char *what, double limit)
{
    uint64_t seed = 7;
    for (int i = 0; i < COUNT; i++) importance[i] = ldexpf(1, (int)(check_random(&seed) % 41) - 20);
    EACH_TYPE(type)
    {
        const double error = fmax(round_trip(type, NULL), round_trip(type, importance));
        if (!(error <= limit)) fail_msg("%s errs by %g on %s", type->name, error, what);
    }
}

static void any_magnitude_is_held(void **state)
{
    (void)state;
    uint64_t seed = 1;
    const float peaks[] = {0.01f, 1, CRIA_LARGEST_WEIGHT};
    for (int p = 0; p < 3; p++) {
        for (int i = 0; i < COUNT; i++) x[i] = peaks[p] * check_uniform(&seed, -1, 1);
        check_every_type("even noise", 0.15);
    }
}

static void one_sided_and_constant_blocks_are_held(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (int sign = -1; sign <= 1; sign += 2) {
        for (int i = 0; i < COUNT; i++) x[i] = (float)sign * check_uniform(&seed, 2, 3);
        check_every_type("one sign", 0.15);
        for (int i = 0; i < COUNT; i++) x[i] = (float)sign * 0.37f;
        check_every_type("a constant", 0.15);
    }
}

static void lone_weights_survive(void **state)
{
    (void)state;
    for (int i = 0; i < COUNT; i++) x[i] = i % 300 == 0 ? (float)(i % 7 - 3) : 0;
    EACH_TYPE(type) assert_true(round_trip(type, NULL) < 0.55); /* IQ2 has no level for zero. */
}

static void zeros_stay_zero_and_dust_stays_small(void **state)
{
    (void)state;
    memset(x, 0, sizeof x);
    check_every_type("zeros", 0);
    for (int i = 0; i < COUNT; i++) x[i] = ldexpf(i % 2 ? 1.0f : -1.5f, -149 + i / 16);
    EACH_TYPE(type)
    {
        round_trip(type, NULL);
        for (int i = 0; i < COUNT; i++) assert_true(fabsf(decoded[i]) < 1e-5f);
    }
}

static void mxfp4_values_come_back_exactly(void **state)
{
    (void)state;
    const cria_type_info *type = cria_type_find(CRIA_MXFP4);
    uint64_t seed = 3;
    for (size_t i = 0; i < cria_type_size(type, COUNT); i++)
        bytes[i] = (uint8_t)(i % 17 ? check_random(&seed) : 110 + check_random(&seed) % 20);
    cria_decode(type, bytes, x, COUNT);
    assert_true(round_trip(type, NULL) == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_magnitude_is_held),
        cmocka_unit_test(one_sided_and_constant_blocks_are_held),
        cmocka_unit_test(lone_weights_survive),
        cmocka_unit_test(zeros_stay_zero_and_dust_stays_small),
        cmocka_unit_test(mxfp4_values_come_back_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
