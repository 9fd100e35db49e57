/* missing_ops MODEL.gguf: runs the model and its draft heads on a device that lacks one kind of op
 * at a time, alone and beside another driver's. Both compute as the CPU does: no bit may change. */
#include <stdio.h>
#include <string.h>

#include "arch/arch.h"
#include "backend/driver.h"
#include "place/context.h"
#include "support/check.h"

enum { TOKENS = 20, BATCH = 10 };

static const char *model_path;
static cria_error err;
static cria_op_kind missing;
static int given[CRIA_OP_KINDS]; /* How many of each the device was opened with. */

static cria_status list(cria_gpus *gpus, cria_error *why)
{
    static uint8_t made; /* Each is another GPU. */
    (void)why;
    gpus->list[gpus->count++] = (cria_device){.uuid = {++made}, .free = 1 << 30};
    return CRIA_OK;
}

static bool supports(const cria_device *device, const cria_plan *plan, const cria_op *op,
                     const cria_backend_options *options, cria_error *why)
{
    (void)device, (void)plan, (void)options;
    cria_error_set(why, "has no %s", cria_op_name(missing));
    return op->kind != missing;
}

static bool supports_other(const cria_device *device, const cria_plan *plan, const cria_op *op,
                           const cria_backend_options *options, cria_error *why)
{
    (void)device, (void)plan, (void)options;
    cria_error_set(why, "has no %s", cria_op_name(op->kind));
    return op->kind != (missing + 1) % CRIA_OP_SEND;
}

static cria_status measure(cria_device_needs *out, const cria_device *device, const cria_plan *plan,
                           const cria_backend_options *options, cria_error *why)
{
    (void)device, (void)plan, (void)options, (void)why;
    *out = (cria_device_needs){0};
    return CRIA_OK;
}

static cria_status open_partial(cria_backend **out, const cria_device *device,
                                const cria_plan *plan, const cria_backend_options *options,
                                cria_error *why)
{
    for (int i = 0; i < plan->n_ops; i++) given[plan->ops[i].kind]++;
    return cria_cpu_device.driver->open(out, device, plan, options, why);
}

static const cria_driver partial = {"Partial", NULL, list, supports, measure, open_partial};
static const cria_driver other = {"Other", NULL, list, supports_other, measure, open_partial};

/* This takes the place of the library's table. */
const cria_driver *const cria_gpu_drivers[] = {&partial, &other, NULL};

static void must(cria_status status)
{
    if (status != CRIA_OK) fail_msg("%s", err.message);
}

/* Every token's logits, then a guess of the first draft head's. Returns the notice. */
static cria_error run(const cria_model *model, cria_offload offload, float *logits)
{
    const cria_plan *plan = &model->plan;
    const cria_place_options options = {{.threads = 1, .max_tokens = BATCH, .max_context = 128},
                                        .offload = offload};
    int32_t ids[TOKENS + 1];
    for (int i = 0; i <= TOKENS; i++) ids[i] = i * 37 % model->vocabulary;
    const size_t width = (size_t)plan->values[plan->carried].width;
    float *carried = cria_alloc(BATCH * width, sizeof *carried);
    assert_non_null(carried);
    cria_context context;
    cria_sequence *sequence;
    must(cria_context_open(&context, model, &options, 0, &err));
    must(cria_sequence_new(&sequence, context.cache, &err));
    for (int at = 0; at < TOKENS; at += BATCH, logits += (size_t)BATCH * model->vocabulary)
        must(cria_cache_run(context.cache, &(cria_feed){sequence, ids + at, BATCH, BATCH}, 1,
                            &(cria_batch){.logits = logits, .carried = carried}, &err));
    const cria_feed guess = {sequence, ids + TOKENS, 1, 1, .tentative = true};
    const cria_batch head = {
        .logits = logits, .draft = 1, .previous = carried + (BATCH - 1) * width};
    if (plan->n_drafts) must(cria_cache_run(context.cache, &guess, 1, &head, &err));

    const cria_error notice = context.backend->notice;
    cria_sequence_free(sequence);
    cria_context_close(&context);
    cria_free(carried);
    return notice;
}

/* Rows are stored where they are read, so their readers need the store too. */
static bool needs_missing(const cria_op *op)
{
    const bool reads_rows =
        op->kind == CRIA_OP_ATTENTION || op->kind == CRIA_OP_SELECT || op->kind == CRIA_OP_COMPRESS;
    return op->kind == missing || (missing == CRIA_OP_STORE && reads_rows);
}

/* Only those ops left the device, with the draft heads if one is theirs. Returns how many. */
static int check_placement(const cria_plan *plan)
{
    int expected[CRIA_OP_KINDS] = {0}, moved = 0;
    bool heads_move = false;
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++)
        heads_move |= op->draft && needs_missing(op);
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++) {
        if (needs_missing(op) || (op->draft && heads_move)) moved++;
        else expected[op->kind]++;
    }
    for (cria_op_kind kind = 0; kind < CRIA_OP_SEND; kind++)
        if (kind != CRIA_OP_STORE || kind == missing) assert_int_equal(given[kind], expected[kind]);
    return moved;
}

static void the_cpu_runs_what_the_device_lacks(void **state)
{
    (void)state;
    cria_model *model;
    must(cria_model_open(&model, model_path, &err));
    cria_plan_free(&model->plan);
    must(cria_arch_build(&model->plan, model->gguf, model->gguf, &err));
    const size_t size = (size_t)(TOKENS + 1) * (size_t)model->vocabulary * sizeof(float);
    float *want = cria_alloc(size, 1), *got = cria_alloc(size, 1);
    assert_true(want && got);
    run(model, (cria_offload){"none"}, want);

    for (missing = 0; missing < CRIA_OP_SEND; missing++) {
        memset(given, 0, sizeof given);
        memset(got, 0, size);
        const cria_error notice = run(model, (cria_offload){"Partial0"}, got);
        assert_memory_equal(got, want, size);
        const int moved = check_placement(&model->plan);
        cria_error expected = {""};
        if (moved)
            cria_error_set(&expected, "the CPU runs %d of the %d ops, since Partial0 has no %s",
                           moved, model->plan.n_ops, cria_op_name(missing));
        assert_string_equal(notice.message, expected.message);

        memset(got, 0, size);
        run(model, (cria_offload){"Partial0,Other0", "attn_q=Other0,ffn_up=Partial0", "1,2"}, got);
        assert_memory_equal(got, want, size);
    }
    printf("draft heads: %d\n", model->plan.n_drafts);
    cria_free(want);
    cria_free(got);
    cria_model_close(model);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_cpu_runs_what_the_device_lacks)};
    model_path = argv[1];
    return argc == 2 ? cmocka_run_group_tests(tests, NULL, NULL) : 2;
}
