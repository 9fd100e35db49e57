/* The delta net and the n-gram hash against their definitions, at every instruction-set level. */
#include "support/check.h"

#include <math.h>
#include <string.h>

#include "backend/cpu/cpu.h"
#include "plan/builder.h"

/* The values fill one strip and part of another; the tokens, two runs and part of a third. */
enum { HEADS = 2, KEYS = 20, VALUES = 45, TOKENS = 37 };
enum { DECAYS = HEADS * KEYS, OUTPUTS = HEADS * VALUES };

typedef struct delta_case {
    float in[CRIA_DELTA_INPUTS][TOKENS][OUTPUTS];
    float bias[DECAYS], rate[DECAYS], scale[DECAYS], norm[VALUES];
} delta_case;

typedef struct delta_result {
    float state[HEADS][KEYS * VALUES], out[TOKENS][OUTPUTS];
} delta_result;

static void fill(float *x, size_t size, float low, float high, uint64_t *seed)
{
    for (size_t i = 0; i < size / sizeof *x; i++) x[i] = check_uniform(seed, low, high);
}

static const delta_case *make_case(void)
{
    static delta_case c;
    uint64_t seed = 1;
    for (int i = 0; i < CRIA_DELTA_INPUTS; i++)
        for (int t = 0; t < TOKENS; t++) fill(c.in[i][t], sizeof c.in[i][t], -2, 2, &seed);
    fill(c.bias, sizeof c.bias, -3, 0, &seed);
    fill(c.rate, sizeof c.rate, 0.5f, 2, &seed);
    fill(c.scale, sizeof c.scale, -5, -1, &seed);
    fill(c.norm, sizeof c.norm, 0.5f, 1.5f, &seed);
    return &c;
}

/* A decay per key channel and one key head, fed `batch` tokens at a time. */
static void run_delta(delta_result *result, const delta_case *c, const char *level, int batch)
{
    static const int widths[CRIA_DELTA_INPUTS] = {KEYS, KEYS, OUTPUTS, HEADS, DECAYS, OUTPUTS};
    cria_plan plan;
    cria_builder b;
    cria_builder_start(&b, &plan, NULL);
    cria_value in[CRIA_DELTA_INPUTS];
    for (int i = 0; i < CRIA_DELTA_INPUTS; i++) in[i] = cria_new_value(&b, widths[i], false);
    cria_delta(&b, in,
               (cria_delta_op){HEADS, 1, KEYS, VALUES, CRIA_FN_SIGMOID, CRIA_FN_SIGMOID, c->bias,
                               c->rate, c->scale, c->norm, 1e-6f});
    assert_int_equal(b.status, CRIA_OK);

    cria_cpu cpu = {.plan = &plan};
    assert_int_equal(cria_kernels_init(&cpu.k, level, NULL), CRIA_OK);
    memset(result, 0, sizeof *result);
    for (int head = 0; head < HEADS; head++)
        for (int t = 0; t < TOKENS; t += batch) {
            cria_recurrence r = {&cpu,
                                 plan.ops,
                                 head,
                                 CRIA_MIN(batch, TOKENS - t),
                                 result->state[head],
                                 .out = result->out[t],
                                 .out_stride = OUTPUTS};
            for (int i = 0; i < CRIA_DELTA_INPUTS; i++) {
                r.in[i] = c->in[i][t];
                r.in_stride[i] = OUTPUTS;
            }
            cria_cpu_ops[CRIA_OP_DELTA]->advance(&r);
        }
    cria_plan_free(&plan);
}

static double sigmoid(double x)
{
    return 1 / (1 + exp(-x));
}

static void unit_length(double *out, const float *x)
{
    double squares = 1e-6;
    for (int i = 0; i < KEYS; i++) squares += (double)x[i] * x[i];
    for (int i = 0; i < KEYS; i++) out[i] = x[i] / sqrt(squares);
}

/* One token of plan/op.h's formulas, in double. */
static void define_delta(double *y, double s[KEYS][VALUES], const delta_case *c, int head, int t)
{
    double query[KEYS], key[KEYS], squares = 0;
    unit_length(query, c->in[CRIA_DELTA_QUERY][t]);
    unit_length(key, c->in[CRIA_DELTA_KEY][t]);
    for (int i = 0, at = head * KEYS; i < KEYS; i++, at++) {
        const double logit = c->rate[at] * (c->in[CRIA_DELTA_DECAY][t][at] + c->bias[at]);
        for (int j = 0; j < VALUES; j++) s[i][j] *= exp(c->scale[at] * sigmoid(logit));
    }
    for (int j = 0; j < VALUES; j++) {
        double error = c->in[CRIA_DELTA_VALUE][t][head * VALUES + j];
        for (int i = 0; i < KEYS; i++) error -= s[i][j] * key[i];
        y[j] = 0;
        for (int i = 0; i < KEYS; i++) {
            s[i][j] += key[i] * sigmoid(c->in[CRIA_DELTA_STRENGTH][t][head]) * error;
            y[j] += s[i][j] * query[i] / sqrt(KEYS);
        }
        squares += y[j] * y[j];
    }
    for (int j = 0; j < VALUES; j++)
        y[j] *= c->norm[j] * sigmoid(c->in[CRIA_DELTA_GATE][t][head * VALUES + j]) /
                sqrt(squares / VALUES + 1e-6);
}

static void delta_follows_its_definition(void **state)
{
    (void)state;
    static delta_result got;
    const delta_case *c = make_case();
    run_delta(&got, c, "scalar", TOKENS);
    for (int head = 0; head < HEADS; head++) {
        double s[KEYS][VALUES] = {0}, y[VALUES];
        for (int t = 0; t < TOKENS; t++) {
            define_delta(y, s, c, head, t);
            for (int j = 0; j < VALUES; j++)
                assert_true(fabs(got.out[t][head * VALUES + j] - y[j]) < 1e-4);
        }
    }
}

static void delta_gives_the_same_bits_at_any_level_and_batch(void **state)
{
    (void)state;
    static delta_result want, got;
    static const int batches[] = {1, 5, 16, TOKENS};
    const delta_case *c = make_case();
    run_delta(&want, c, "scalar", 1);
    for (int level = 0; cria_kernels_level(level); level++)
        for (size_t i = 0; i < CRIA_COUNT(batches); i++) {
            run_delta(&got, c, cria_kernels_level(level), batches[i]);
            assert_memory_equal(&got, &want, sizeof got);
        }
}

static void decay_never_reaches_the_denormals(void **state)
{
    (void)state;
    static const float zeros[VALUES], half = 0.5f;
    for (int level = 0; cria_kernels_level(level); level++) {
        cria_kernels k;
        assert_int_equal(cria_kernels_init(&k, cria_kernels_level(level), NULL), CRIA_OK);
        float row[VALUES], out[VALUES];
        for (int j = 0; j < VALUES; j++) row[j] = j % 2 ? 1.1f : -0.7f;
        const cria_delta_token silence = {zeros, zeros, &half, zeros, zeros, out, 1};
        for (int t = 0; t < 200; t++) {
            k.delta(row, 1, VALUES, &silence, 1);
            for (int j = 0; j < VALUES; j++) assert_int_not_equal(fpclassify(row[j]), FP_SUBNORMAL);
        }
        assert_true(fabsf(row[0]) < 1e-15f);
    }
}

/* Qwen3.8-Flash-Next's constants for its heads 0 and 8. The products need all 64 bits. */
static void ngrams_hash_to_the_known_rows(void **state)
{
    (void)state;
    static const uint64_t multipliers[] = {23703573157769, 20109073645365, 8052911324071};
    static const uint64_t sizes[] = {20000003, 20000081}, offsets[] = {0, 160000374};
    enum { BOUNDARY = 248044 };
    static const int32_t tokens[] = {760, 6511, 314, BOUNDARY, 760, 6511, 314};
    static const int32_t want[][2] = {
        {19535898, 169296599}, {17430990, 166290545}, {7226134, 179495640}};

    const cria_op op = {.kind = CRIA_OP_NGRAM,
                        .ngram = {3, 1, BOUNDARY, multipliers, sizes, offsets}};
    int32_t earlier[2] = {0}, rows[CRIA_COUNT(tokens)][2];
    cria_cpu_ops[CRIA_OP_NGRAM]->advance(&(cria_recurrence){.op = &op,
                                                            .count = CRIA_COUNT(tokens),
                                                            .state = earlier,
                                                            .in = {(const float *)tokens},
                                                            .in_stride = {1},
                                                            .out = (float *)rows,
                                                            .out_stride = 2});
    assert_memory_equal(rows, want, sizeof want);
    assert_memory_equal(rows + 4, want, sizeof want); /* The boundary is as good as a start. */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(delta_follows_its_definition),
        cmocka_unit_test(delta_gives_the_same_bits_at_any_level_and_batch),
        cmocka_unit_test(decay_never_reaches_the_denormals),
        cmocka_unit_test(ngrams_hash_to_the_known_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
