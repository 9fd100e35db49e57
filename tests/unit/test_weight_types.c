/* Decoders and encoders against the digests that tests/reference/weight_types.py recorded. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "base/half.h"
#include "quant/quant.h"
#include "support/check.h"

enum { BLOCKS = 1024, FLOATS = BLOCKS * 32 };

static uint8_t bytes[BLOCKS * 256];
static float floats[BLOCKS * CRIA_SUPER_BLOCK];

static uint64_t mix(uint64_t x)
{
    x = (x + 1) * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    return x ^ x >> 31;
}

static uint64_t digest_decoded(const cria_type_info *type)
{
    const size_t size = (size_t)type->bytes, count = BLOCKS * (size_t)type->block;
    uint8_t *unaligned = bytes + 1;
    for (size_t i = 0; i < BLOCKS * size; i++)
        unaligned[i] = (uint8_t)(i / size < 256 ? i / size : mix(i));
    cria_decode(type, unaligned, floats, count);
    uint64_t sum = 0;
    for (uint64_t i = 0; i < count; i++)
        sum += mix(i << 32 | (isnan(floats[i]) ? 0x7fc00000 : cria_float_bits(floats[i])));
    return sum;
}

static uint64_t digest_encoded(const cria_type_info *type)
{
    for (int i = 0; i < FLOATS; i++) {
        const int block = i / 32, whole = block ? (int16_t)mix(i) >> block % 15 : 0;
        floats[i] = ldexpf((float)whole, -(block % 31) - 1);
    }
    type->encode(floats, bytes + 1, FLOATS);
    uint64_t sum = 0;
    for (uint64_t i = 0; i < cria_type_size(type, FLOATS); i++) sum += mix(i << 32 | bytes[1 + i]);
    return sum;
}

static void every_type_matches_its_reference(void **state)
{
    (void)state;
    FILE *file = fopen(CRIA_SOURCE_DIR "/tests/data/weight_types.txt", "r");
    assert_non_null(file);
    bool decoded[CRIA_TYPE_LIMIT] = {[CRIA_I32] = true};
    char want[128], got[128], job[8], name[32];
    while (fgets(want, sizeof want, file)) {
        assert_int_equal(sscanf(want, "%7s %31s", job, name), 2);
        const cria_type_info *type = cria_type_named(name);
        assert_non_null(type);
        const bool decode = strcmp(job, "decode") == 0;
        snprintf(got, sizeof got, "%s %s %d %d %d %016" PRIx64 "\n", job, type->name, type->type,
                 type->block, type->bytes, decode ? digest_decoded(type) : digest_encoded(type));
        assert_string_equal(got, want);
        decoded[type->type] |= decode;
    }
    fclose(file);
    for (uint32_t id = 0; id < CRIA_TYPE_LIMIT; id++)
        assert_int_equal(decoded[id], cria_type_find(id) != NULL);
}

static void lookups_refuse_unknown_types(void **state)
{
    (void)state;
    assert_ptr_equal(cria_type_named("Q4_K"), cria_type_find(CRIA_Q4_K));
    assert_null(cria_type_named("q4_k_m"));
    assert_null(cria_type_find(4));
    assert_null(cria_type_find(UINT32_MAX));
}

static void integer_tables_decode(void **state)
{
    (void)state;
    const int32_t table[] = {-3, 70000};
    cria_decode(cria_type_find(CRIA_I32), table, floats, 2);
    assert_true(floats[0] == -3 && floats[1] == 70000);
}

static void round_trip(const cria_type_info *type, const float *x, size_t count)
{
    type->encode(x, bytes, count);
    cria_decode(type, bytes, floats, count);
}

static void encoders_keep_nan_and_never_make_one(void **state)
{
    (void)state;
    for (uint32_t id = 0; id < CRIA_TYPE_LIMIT; id++) {
        const cria_type_info *type = cria_type_find(id);
        if (!type || !type->encode) continue;
        for (int place = 0; place < 32; place++) {
            float x[32] = {1, -2, 3};
            x[place] = place % 2 ? NAN : -NAN;
            round_trip(type, x, 32);
            assert_true(isnan(floats[place]));
        }
        for (int exponent = -150; exponent < 127; exponent++) {
            const float x[32] = {ldexpf(1, exponent), ldexpf(-1.5f, exponent)};
            round_trip(type, x, 32);
            for (int i = 0; i < 32; i++) assert_true(isfinite(floats[i]));
        }
    }
}

/* IQ4_NL's scale is a matter of choice, so its encoder is judged by its error. */
static void iq4_nl_beats_q4_0_on_bell_shaped_values(void **state)
{
    (void)state;
    static float x[FLOATS];
    uint64_t seed = 1;
    for (int i = 0; i < FLOATS * 8; i++) x[i / 8] += check_uniform(&seed, -1, 1);
    double error[2] = {0};
    for (int pass = 0; pass < 2; pass++) {
        round_trip(cria_type_find(pass ? CRIA_IQ4_NL : CRIA_Q4_0), x, FLOATS);
        for (int i = 0; i < FLOATS; i++) error[pass] += (x[i] - floats[i]) * (x[i] - floats[i]);
    }
    assert_true(error[1] < error[0]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_matches_its_reference),
        cmocka_unit_test(lookups_refuse_unknown_types),
        cmocka_unit_test(integer_tables_decode),
        cmocka_unit_test(encoders_keep_nan_and_never_make_one),
        cmocka_unit_test(iq4_nl_beats_q4_0_on_bell_shaped_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
