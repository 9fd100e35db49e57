/* The verdict on a device's arithmetic. The device is the CPU with one kernel replaced, by one that
 * is wrong only on values that random inputs hardly ever meet. */
#include "support/check.h"

#include <math.h>
#include <string.h>

#include "backend/cpu/levels.h"
#include "place/check/check.h"
#include "place/check/rounding.h"
#include "workshop/selftest/selftest.h"

static cria_rounding flaw;
static bool is_opening;
static cria_kernels sound;
static cria_error err, notice;

static void add_and_flush(float *y, const float *a, const float *b, int count)
{
    sound.add(y, a, b, count);
    for (int i = 0; i < count; i++) y[i] = fpclassify(y[i]) == FP_SUBNORMAL ? 0 : y[i];
}

static void fuse_in_doubles(float *y, const float *x, float factor, int count)
{
    for (int i = 0; i < count; i++) y[i] = (float)((double)x[i] * factor + y[i]);
}

/* Each is within 2^-44 before it is rounded, as after one step of Newton's. */
static void map_nearly(float *y, const float *x, int count, const cria_map_op *how)
{
    const bool divides = how->function == CRIA_FN_RECIPROCAL && flaw == CRIA_ROUNDING_QUOTIENTS;
    const bool roots = how->function == CRIA_FN_SQRT && flaw == CRIA_ROUNDING_ROOTS;
    if (!divides && !roots) sound.map(y, x, count, how);
    for (int i = 0; divides && i < count; i++) y[i] = (float)((1 - 0x1p-44) / x[i]) + 0.0f;
    for (int i = 0; roots && i < count; i++)
        y[i] = (float)((1 + 0x1p-44) * sqrt((double)x[i])) + 0.0f;
}

static void encode_ties_away(const cria_type_info *type, const float *x, void *out, size_t count)
{
    for (size_t i = 0; type->type == CRIA_F16 && i < count; i++)
        type->encode(&(float){x[i] * (1 + 0x1p-23f)}, (uint16_t *)out + i, 1);
    if (type->type != CRIA_F16) sound.encode(type, x, out, count);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
extern __typeof__(cria_kernels_init) __real_cria_kernels_init, __wrap_cria_kernels_init;

cria_status __wrap_cria_kernels_init(cria_kernels *k, const char *isa, cria_error *why)
{
    CRIA_TRY(__real_cria_kernels_init(k, isa, why));
    if (!is_opening) return CRIA_OK;
    sound = *k;
    k->map = map_nearly;
    if (flaw == CRIA_ROUNDING_DENORMALS) k->add = add_and_flush;
    if (flaw == CRIA_ROUNDING_FUSING) k->add_scaled = fuse_in_doubles;
    if (flaw == CRIA_ROUNDING_TO_F16) k->encode = encode_ties_away;
    return CRIA_OK;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* The CPU has given its own results by now. A block of q6_k ends with its scale. */
static void flush_halves(const cria_tensor *tensor)
{
    const cria_type type = tensor->type->type;
    if (type != CRIA_F16 && type != CRIA_Q6_K) return;
    uint16_t *const halves = (uint16_t *)tensor->file->data;
    for (size_t step = (size_t)tensor->type->bytes / 2, i = step; i <= tensor->size / 2; i += step)
        if (!(halves[i - 1] & 0x7c00)) halves[i - 1] = 0;
}

/* A router ranks its two experts the other way round for this many ids. */
static int tied_tokens;

static void turn_ties(const cria_plan *plan, const cria_op *route)
{
    for (const cria_op *op = plan->ops; op < route; op++) {
        if (op->kind != CRIA_OP_EMBED || op->out[0] != route->in[0]) continue;
        float(*rows)[2] = (float(*)[2])op->embed.table->file->data;
        for (int token = 0; token < tied_tokens; token++) {
            const float first = rows[token][0];
            rows[token][0] = rows[token][1];
            rows[token][1] = first;
        }
    }
}

static cria_status open_flawed(cria_backend **out, const cria_device *device, const cria_plan *plan,
                               const cria_backend_options *how, cria_error *why)
{
    (void)device;
    for (int i = 0; flaw == CRIA_ROUNDING_FROM_F16 && i < plan->n_ops; i++) {
        const cria_op *op = &plan->ops[i];
        const cria_matrix *matrices[CRIA_OP_OUTPUTS];
        for (int m = cria_op_matrices(op, matrices); m-- > 0;) flush_halves(matrices[m]->tensor);
        if (op->kind == CRIA_OP_EMBED) flush_halves(op->embed.table);
    }
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++)
        if (op->kind == CRIA_OP_ROUTE) turn_ties(plan, op);
    is_opening = true;
    const cria_status status = cria_device_open(out, &cria_cpu_device, plan, how, why);
    is_opening = false;
    return status;
}

static bool has_every_op(const cria_device *device, const cria_plan *plan, const cria_op *op,
                         const cria_backend_options *how, cria_error *why)
{
    (void)device, (void)plan, (void)op, (void)how, (void)why;
    return true;
}

static uint64_t hash_kernels(uint64_t seed)
{
    return seed;
}

static const cria_driver driver = {"Card", .supports = has_every_op, .open = open_flawed,
                                   .hash_kernels = hash_kernels, .shares_experts = true};

/* The model's only q6_k is in its experts. */
static cria_status check(cria_device *device, bool portable)
{
    cria_trial t;
    cria_trial_start(&t, 1, &err);
    const cria_value x = cria_trial_input(&t, 256, 1);
    const cria_matrix w = cria_trial_matrix(&t, CRIA_Q6_K, 256, 256, 2);
    const cria_choice choice =
        cria_route(t.b, cria_slice(t.b, x, 0, 2), 2, 0, (cria_route_op){CRIA_ROUTER_SIGMOID});
    cria_experts(t.b, x, (cria_ffn_op){w, w, w}, choice);
    assert_int_equal(t.b->status, CRIA_OK);
    const cria_type_info *f16 = cria_type_find(CRIA_F16);
    const cria_backend_options options = {1, 32, 128, f16, f16, .portable = portable};
    *device = (cria_device){&driver, "Card0"};
    notice = (cria_error){""};
    const cria_status status = cria_check_device(device, &t.plan, &options, &notice, &err);
    cria_trial_free(&t);
    return status;
}

static void a_sound_device_is_exact(void **state)
{
    (void)state;
    cria_device device;
    flaw = CRIA_ROUNDING_SAME;
    assert_int_equal(check(&device, true), CRIA_OK);
    assert_true(cria_device_shares_experts(&device));
    assert_string_equal(notice.message, "");
}

static void a_rare_difference_is_found_and_costs_only_exactness(void **state)
{
    (void)state;
    cria_device device;
    for (flaw = CRIA_ROUNDING_DENORMALS; flaw <= CRIA_ROUNDING_TO_F16; flaw++) {
        assert_int_equal(check(&device, true), CRIA_BAD_INPUT);
        assert_non_null(strstr(err.message, cria_rounding_words(flaw)));
        if (flaw == CRIA_ROUNDING_FROM_F16) continue;
        assert_int_equal(check(&device, false), CRIA_OK);
        assert_false(cria_device_shares_experts(&device));
        assert_string_equal(notice.message, "");
    }
}

static void a_device_that_flushes_f16_denormals_is_not_close_enough(void **state)
{
    (void)state;
    cria_device device;
    cria_case_name name;
    flaw = CRIA_ROUNDING_FROM_F16;
    assert_int_equal(check(&device, false), CRIA_OK);
    assert_non_null(strstr(notice.message, "the CPU for q6_k products"));
    int failed = 0;
    for (int number = 0; cria_selftest_name(number, &name); number++)
        if (!strcmp(name.text, "weights-q6_k") || !strcmp(name.text, "weights-f16"))
            failed +=
                cria_selftest_run(number, &device, &(cria_backend_options){0}, &err) == CRIA_FAILED;
    assert_int_equal(failed, 2);
}

static void only_a_device_that_differs_may_turn_a_rare_tie(void **state)
{
    (void)state;
    static const struct {
        cria_rounding flaw;
        int tied_tokens;
        bool trusted;
    } cases[] = {{CRIA_ROUNDING_QUOTIENTS, 3, true},
                 {CRIA_ROUNDING_QUOTIENTS, 30, false},
                 {CRIA_ROUNDING_SAME, 3, false}};
    for (size_t i = 0; i < CRIA_COUNT(cases); i++) {
        cria_device device;
        flaw = cases[i].flaw;
        tied_tokens = cases[i].tied_tokens;
        assert_int_equal(check(&device, false), CRIA_OK);
        assert_int_equal(device.choices.ops[CRIA_OP_ROUTE] == CRIA_TRUST_ALL, cases[i].trusted);
    }
    tied_tokens = 0;
}

/* Q4_0 to Q8_0 start with their scale, and the K types' are where the format's description says. */
static void faint_blocks_have_denormal_scales(void **state)
{
    (void)state;
    static const struct {
        cria_type type;
        int at;
    } scales[] = {{CRIA_Q4_0, 0},   {CRIA_Q4_1, 2},  {CRIA_Q8_0, 0},  {CRIA_Q2_K, 80},
                  {CRIA_Q3_K, 108}, {CRIA_Q4_K, 0},  {CRIA_Q5_K, 2},  {CRIA_Q6_K, 208},
                  {CRIA_IQ4_XS, 0}, {CRIA_IQ2_S, 0}, {CRIA_TQ2_0, 64}};
    cria_trial t;
    cria_trial_start(&t, 1, &err);
    for (size_t i = 0; i < 2 * CRIA_COUNT(scales); i++) {
        t.faint = i % 2;
        const cria_tensor *tensor = cria_trial_tensor(&t, scales[i / 2].type, 256, 200);
        const uint8_t *scale = (const uint8_t *)tensor->file->data + scales[i / 2].at;
        int denormal = 0;
        for (int block = 0; block < 200; block++, scale += tensor->type->bytes)
            denormal += !(scale[1] & 0x7c) && (scale[0] || scale[1] & 3);
        assert_in_range(denormal, t.faint ? 180 : 3, t.faint ? 200 : 60);
    }
    cria_trial_free(&t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_device_is_exact),
        cmocka_unit_test(a_rare_difference_is_found_and_costs_only_exactness),
        cmocka_unit_test(a_device_that_flushes_f16_denormals_is_not_close_enough),
        cmocka_unit_test(only_a_device_that_differs_may_turn_a_rare_tie),
        cmocka_unit_test(faint_blocks_have_denormal_scales),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
