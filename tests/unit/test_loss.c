/* A GPU beside the CPU may be lost between batches, and the engine's health must show it at once.
 */
#include "support/check.h"

#include "place/check/trial.h"
#include "place/local/composite.h"

static cria_backend_options options;
static cria_backend *last_part;

static cria_status open_part(void *context, int part, cria_backend **out, const cria_plan *plan,
                             cria_error *err)
{
    (void)context, (void)part;
    CRIA_TRY(cria_device_open(out, &cria_cpu_device, plan, &options, err));
    last_part = *out;
    return CRIA_OK;
}

static void every_call_on_a_block_passes_a_loss_on(void **state)
{
    (void)state;
    static char bytes[1 << 16];
    const cria_type_info *f16 = cria_type_find(CRIA_F16);
    options = (cria_backend_options){1, 8, 128, f16, f16};
    cria_trial t;
    cria_trial_start(&t, 1, NULL);
    const cria_convolution_op op = {2, 1, CRIA_FN_IDENTITY, cria_trial_floats(&t, 64, -1, 1)};
    t.plan.hidden = cria_convolve(t.b, cria_trial_input(&t, 32, 1), op);
    const cria_placement parts = {(int[]){0, 1}, 2, open_part};
    cria_backend *whole;
    cria_block a, b, log;
    assert_int_equal(cria_composite_open(&whole, &t.plan, &parts, &options, NULL), CRIA_OK);
    const cria_backend_calls *calls = whole->calls;
    assert_int_equal(calls->block_new(whole, CRIA_BLOCK_FIXED, &a, NULL), CRIA_OK);
    assert_int_equal(calls->block_new(whole, CRIA_BLOCK_FIXED, &b, NULL), CRIA_OK);
    assert_int_equal(calls->block_new(whole, CRIA_BLOCK_LOG, &log, NULL), CRIA_OK);
    assert_false(whole->lost);
    last_part->lost = true;
#define PASSES_IT_ON(call, ...) (whole->lost = false, calls->call(whole, __VA_ARGS__), whole->lost)
    assert_true(PASSES_IT_ON(replay, a, log, 1));
    assert_true(PASSES_IT_ON(block_copy, a, b));
    assert_true(PASSES_IT_ON(block_export, a, bytes));
    assert_true(PASSES_IT_ON(block_import, a, bytes));
    assert_true(PASSES_IT_ON(block_free, a));
    calls->block_free(whole, b);
    calls->block_free(whole, log);
    calls->close(whole);
    cria_trial_free(&t);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_call_on_a_block_passes_a_loss_on)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
