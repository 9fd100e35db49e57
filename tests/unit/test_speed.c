/* Whether an integrated GPU is taken unasked. The GPU is the CPU in disguise, and the clock moves
 * only by what each batch is said to cost. */
#include "support/check.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/folder.h"
#include "base/os/clock.h"
#include "place/check/trial.h"
#include "place/local/devices.h"

/* In seconds a token. The CPU's are 1 and 16. */
static double prompt_time, reply_time;
static double now, warming; /* The second is added to the next batch. */
static int timings;
static cria_status failure; /* Of opening the GPU. */
static bool is_on_gpu;
static cria_device_kind kind;
static char folder[32];
static cria_trial model;
static cria_place_options options;
static cria_decision decision;
static cria_error err;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
extern __typeof__(cria_clock) __wrap_cria_clock;
extern __typeof__(cria_device_open) __real_cria_device_open, __wrap_cria_device_open;

double __wrap_cria_clock(void)
{
    return now;
}

static cria_backend_calls calls;
static const cria_backend_calls *cpu_calls;

static cria_status run(cria_backend *backend, const cria_batch *batch, cria_error *why)
{
    const int tokens = batch->spans->count;
    if (is_on_gpu) now += tokens > 1 ? tokens * prompt_time : reply_time;
    else now += tokens > 1 ? tokens : 16;
    now += warming;
    warming = 0;
    return cpu_calls->submit(backend, batch, why);
}

cria_status __wrap_cria_device_open(cria_backend **out, const cria_device *device,
                                    const cria_plan *plan, const cria_backend_options *how,
                                    cria_error *why)
{
    *out = NULL;
    is_on_gpu = device != &cria_cpu_device;
    if (is_on_gpu && failure) return cria_fail(why, failure, "Card0 is out of order");
    CRIA_TRY(__real_cria_device_open(out, &cria_cpu_device, plan, how, why));
    timings += is_on_gpu && how->max_context == how->max_tokens;
    warming = is_on_gpu ? 1000 : 0;
    calls = *(cpu_calls = (*out)->calls);
    calls.submit = run;
    (*out)->calls = &calls;
    return CRIA_OK;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static bool is_there(void)
{
    return true;
}

static cria_status list(cria_gpus *found, cria_error *why)
{
    (void)why;
    *found = (cria_gpus){{{.kind = kind, .free = 1 << 30}}, 1};
    return CRIA_OK;
}

static cria_status measure(cria_device_needs *out, const cria_device *device, const cria_plan *plan,
                           const cria_backend_options *how, cria_error *why)
{
    (void)device;
    return cria_cpu_device.driver->measure(out, &cria_cpu_device, plan, how, why);
}

static uint64_t hash_kernels(uint64_t seed)
{
    return seed;
}

static const cria_driver driver = {"Card", is_there, list, .measure = measure,
                                   .hash_kernels = hash_kernels};
const cria_driver *const cria_gpu_drivers[] = {&driver, NULL};

static void build_model(cria_type type)
{
    cria_trial *t = &model;
    cria_trial_free(t);
    cria_trial_start(t, 1, &err);
    cria_value x = cria_trial_input(t, 64, 1);
    for (t->b->layer = 0; t->b->layer < 2; t->b->layer++) {
        const cria_matrix w = cria_trial_matrix(t, type, 64, 64, 40);
        const cria_value logits = cria_linear(t->b, x, cria_trial_matrix(t, CRIA_F32, 64, 40, 1));
        x = cria_experts(t->b, x, (cria_ffn_op){w, w, w},
                         cria_route(t->b, logits, 2, 0, (cria_route_op){CRIA_ROUTER_SIGMOID}));
    }
    t->plan.hidden = x;
    assert_int_equal(t->b->status, CRIA_OK);
}

static cria_status decide(void)
{
    timings = 0;
    cria_decision_free(&decision);
    return cria_devices_decide(&decision, &model.plan, &options, 1 << 30, &err);
}

static bool takes_gpu(double prompt, double reply)
{
    prompt_time = prompt;
    reply_time = reply;
    if (decide() != CRIA_OK) fail_msg("%s", err.message);
    return decision.count;
}

static int set_up(void **state)
{
    (void)state;
    const cria_type_info *f16 = cria_type_find(CRIA_F16);
    (void)snprintf(folder, sizeof folder, "/tmp/cria-speed-XXXXXX");
    options = (cria_place_options){{1, 32, 256, f16, f16, .kernel_folder = mkdtemp(folder)}};
    failure = CRIA_OK;
    kind = CRIA_DEVICE_INTEGRATED;
    build_model(CRIA_Q8_0);
    return !options.backend.kernel_folder;
}

static int tear_down(void **state)
{
    (void)state;
    cria_arena arena = {0};
    const char **names;
    size_t count;
    assert_int_equal(cria_list_folder(folder, &arena, &names, &count, &err), CRIA_OK);
    while (count--) cria_file_remove(cria_path_printf("%s/%s", folder, names[count]).text);
    cria_file_remove(cria_path_printf("%s/.lock", folder).text);
    cria_arena_free(&arena);
    cria_trial_free(&model);
    return rmdir(folder);
}

static void prompts_and_replies_both_count(void **state)
{
    (void)state;
    options.backend.kernel_folder = NULL;
    assert_true(takes_gpu(0.3, 18));
    assert_true(takes_gpu(1.2, 8));
    assert_false(takes_gpu(1, 16));
    assert_false(takes_gpu(0.3, 32));
    assert_false(takes_gpu(4, 16));
    assert_non_null(strstr(decision.notice.message, "2.0 times as long; -dev Card0 uses it"));
}

static void the_choice_stays_until_the_threads_or_the_model_change(void **state)
{
    (void)state;
    assert_false(takes_gpu(4, 16));
    assert_int_equal(timings, 1);
    options.backend.max_tokens = 64;
    assert_false(takes_gpu(0.1, 1));
    assert_int_equal(timings, 0);
    options.backend.threads = 2;
    assert_true(takes_gpu(0.1, 1));
    assert_true(takes_gpu(4, 16));
    build_model(CRIA_Q4_0);
    assert_false(takes_gpu(4, 16));
}

static void a_narrow_loss_stands_only_the_second_time(void **state)
{
    (void)state;
    assert_false(takes_gpu(1.5, 20));
    assert_true(takes_gpu(0.3, 10));
    build_model(CRIA_Q4_0);
    assert_false(takes_gpu(1.5, 20));
    assert_false(takes_gpu(1.5, 20));
    assert_false(takes_gpu(0.3, 10));
    assert_int_equal(timings, 0);
}

static void a_plan_times_nothing_but_heeds_a_verdict(void **state)
{
    (void)state;
    options.trial = true;
    assert_true(takes_gpu(4, 16) && decision.cards[0].device.unchecked && !timings);
    options.trial = false;
    assert_false(takes_gpu(4, 16));
    options.trial = true;
    assert_false(takes_gpu(0.1, 1));
}

static void a_gpu_that_is_asked_for_or_discrete_is_not_timed(void **state)
{
    (void)state;
    assert_false(takes_gpu(4, 16));
    options.offload = (cria_offload){"Card0"};
    assert_true(takes_gpu(4, 16));
    options.offload = (cria_offload){.has_layers = true, .layers = 99};
    assert_true(takes_gpu(4, 16));
    options.offload = (cria_offload){0};
    kind = CRIA_DEVICE_DISCRETE;
    assert_true(takes_gpu(4, 16));
}

static void no_error_in_a_check_is_fatal_unless_the_gpu_was_named(void **state)
{
    (void)state;
    const cria_status failures[] = {CRIA_IO, CRIA_BAD_INPUT, CRIA_BAD_MODEL, CRIA_NO_MEMORY};
    for (size_t i = 0; i < CRIA_COUNT(failures); i++) {
        failure = failures[i];
        options.offload.devices = NULL;
        assert_false(takes_gpu(0.1, 1));
        assert_non_null(strstr(decision.notice.message, "running on the CPU alone"));
        options.offload.devices = "Card0";
        assert_int_equal(decide(), failure);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(prompts_and_replies_both_count),
        TEST(the_choice_stays_until_the_threads_or_the_model_change),
        TEST(a_narrow_loss_stands_only_the_second_time),
        TEST(a_plan_times_nothing_but_heeds_a_verdict),
        TEST(a_gpu_that_is_asked_for_or_discrete_is_not_timed),
        TEST(no_error_in_a_check_is_fatal_unless_the_gpu_was_named),
    };
    const int failed = cmocka_run_group_tests(tests, NULL, NULL);
    cria_decision_free(&decision);
    return failed;
}
