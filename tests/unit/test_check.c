/* The first-start check, on a device that is the CPU with one fault planted in it. */
#include "support/check.h"

#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/folder.h"
#include "place/check/check.h"
#include "place/check/trial.h"
#include "workshop/selftest/selftest.h"

typedef enum harm { HARMLESS, WRONG, ROUNDS, UNSTEADY, CRASHES, REFUSES, EXHAUSTS, EXITS } harm;

/* It is in the ops of one kind, or else in the products of one type. */
typedef struct fault {
    harm harm;
    cria_op_kind kind;
    cria_type type;
    bool when_plain;
    int tile; /* If not 0, only with this shape. */
} fault;

static fault planted;
static bool is_down;
static int openings, build, best_tile;
static char folder[32];
static cria_trial model;
static cria_backend_options options;
static cria_kernel_choices choices;
static const char *differs;
static cria_error err, notice;

/* ---- The device, which has one back end open at a time ---- */

static cria_op ops[512];
static cria_plan spoilt;
static cria_backend_calls calls;
static const cria_backend_calls *cpu_calls;
static int tile;
static cria_op *unsteady;

static bool is_faulty(const cria_device *device, const cria_op *op)
{
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    if (op->kind == CRIA_OP_EMBED && planted.type && op->embed.table->type->type == planted.type)
        return true;
    for (int m = cria_op_matrices(op, matrices); planted.type && m-- > 0;)
        if (matrices[m]->tensor->type->type == planted.type)
            return planted.when_plain ||
                   (!cria_product_is_plain(device, planted.type) &&
                    (!planted.tile || device->choices.tiles[planted.type] == planted.tile));
    return planted.harm && !planted.type && op->kind == planted.kind &&
           (planted.when_plain || !cria_op_is_plain(device, op->kind));
}

static void spoil(cria_op *op, float factor)
{
    if (op->kind == CRIA_OP_EMBED) op->embed.scale *= factor;
    if (op->kind == CRIA_OP_NORM) op->norm.epsilon *= factor;
    if (op->kind == CRIA_OP_ATTENTION) op->attention.scale *= factor;
    if (op->kind == CRIA_OP_LINEAR) op->linear.matrix[0].first_row = 0;
    if (op->kind == CRIA_OP_FFN) op->ffn.down.first_row = 0;
}

static cria_status run(cria_backend *backend, const cria_batch *batch, cria_error *why)
{
    if (unsteady && batch->spans->count == 1) unsteady->attention.scale *= 1.0001f;
    const cria_status status = cpu_calls->submit(backend, batch, why);
    for (int i = 0; backend->profile && i < spoilt.n_ops; i++)
        backend->profile[i].seconds = tile == best_tile ? 1 : 2;
    return status;
}

static cria_status open_faulty(cria_backend **out, const cria_device *device, const cria_plan *plan,
                               const cria_backend_options *how, cria_error *why)
{
    openings++;
    assert_true(plan->n_ops <= (int)CRIA_COUNT(ops));
    spoilt = *plan;
    spoilt.ops = memcpy(ops, plan->ops, (size_t)plan->n_ops * sizeof *ops);
    unsteady = NULL;
    for (cria_op *op = ops; op < ops + plan->n_ops; op++) {
        if (!is_faulty(device, op)) continue;
        is_down |= planted.harm == CRASHES;
        if (planted.harm == EXITS) _exit(0);
        if (planted.harm == REFUSES) return cria_fail(why, CRIA_IO, "no such kernel");
        if (planted.harm == EXHAUSTS) return cria_fail(why, CRIA_NO_MEMORY, "no memory");
        if (planted.harm == UNSTEADY) unsteady = op;
        else spoil(op, planted.harm == ROUNDS ? 1.0001f : 1.5f);
    }
    if (is_down) return cria_fail(why, CRIA_IO, "lost");
    CRIA_TRY(cria_device_open(out, &cria_cpu_device, &spoilt, how, why));
    tile = device->choices.tiles[CRIA_Q8_0];
    calls = *(cpu_calls = (*out)->calls);
    calls.submit = run;
    (*out)->calls = &calls;
    return CRIA_OK;
}

static uint64_t hash_kernels(uint64_t seed)
{
    return seed + (uint64_t)build;
}

static cria_driver driver = {"Card", .open = open_faulty, .hash_kernels = hash_kernels};

/* ---- Starting a model on it ---- */

static void build_model(cria_type down)
{
    cria_trial *t = &model;
    cria_trial_free(t);
    cria_trial_start(t, 1, &err);
    cria_value x = cria_embed(t->b, CRIA_VALUE_TOKEN, cria_trial_tensor(t, CRIA_Q4_1, 32, 9), 1);
    for (t->b->layer = 0; t->b->layer < 3; t->b->layer++) {
        x = cria_norm(t->b, x, (cria_norm_op){.epsilon = 0.1f});
        x = cria_linear(t->b, x, cria_trial_matrix(t, CRIA_Q8_0, 32, 32, 1));
        const cria_state rows = cria_remember(t->b, x, (cria_state_info){0});
        x = cria_attention(t->b, x, (cria_attention_op){{{rows, rows}}, 1, 32, 1}, 0, 0);
        const cria_matrix up = cria_trial_matrix(t, CRIA_Q8_0, 32, 32, 1);
        x = cria_ffn(t->b, x, (cria_ffn_op){up, up, cria_trial_matrix(t, down, 32, 32, 1)});
    }
    assert_int_equal(t->b->status, CRIA_OK);
}

/* As in a new process, which finds the device in order. */
static cria_status start(void)
{
    cria_device device = {&driver, "Card0", .tile_shapes = 3};
    is_down = false;
    openings = 0;
    err = notice = (cria_error){""};
    const cria_status status = cria_check_device(&device, &model.plan, &options, &notice, &err);
    choices = device.choices;
    differs = device.differs;
    return status;
}

static void expect(cria_kernel_choices want, const char *words)
{
    assert_int_equal(start(), CRIA_OK);
    assert_memory_equal(&choices, &want, sizeof want);
    if (!words) assert_string_equal(notice.message, "");
    else if (!strstr(notice.message, words)) fail_msg("%s", notice.message);
}

/* The next start runs nothing, and says the same. */
static void expect_lasting(cria_kernel_choices want, const char *words)
{
    expect(want, words);
    expect(want, words);
    assert_int_equal(openings, 0);
}

static const cria_kernel_choices ALL_TRUSTED;

static void for_each_file(void (*act)(const char *path))
{
    cria_arena arena = {0};
    const char **names;
    size_t count;
    assert_int_equal(cria_list_folder(folder, &arena, &names, &count, &err), CRIA_OK);
    while (count--) act(cria_path_printf("%s/%s", folder, names[count]).text);
    cria_arena_free(&arena);
}

static int set_up(void **state)
{
    (void)state;
    const cria_type_info *f16 = cria_type_find(CRIA_F16);
    (void)snprintf(folder, sizeof folder, "/tmp/cria-check-XXXXXX");
    options = (cria_backend_options){1, 32, 128, f16, f16, .kernel_folder = mkdtemp(folder)};
    planted = (fault){0};
    best_tile = 0;
    driver.compiles_late = false;
    build_model(CRIA_Q4_0);
    return !options.kernel_folder;
}

static int tear_down(void **state)
{
    (void)state;
    cria_trial_free(&model);
    for_each_file(cria_file_remove);
    cria_file_remove(cria_path_printf("%s/.lock", folder).text);
    return rmdir(folder);
}

static void plant(fault next)
{
    planted = next;
    build++;
}

/* ---- The tests ---- */

static void only_what_is_new_is_checked(void **state)
{
    (void)state;
    expect_lasting(ALL_TRUSTED, NULL);
    planted = (fault){WRONG, CRIA_OP_NORM}; /* Unseen, since the build is the same. */
    build_model(CRIA_Q5_0);
    expect(ALL_TRUSTED, NULL);
    assert_true(openings > 0);
    build++;
    expect((cria_kernel_choices){.ops[CRIA_OP_NORM] = CRIA_TRUST_NONE}, "the CPU for norm");
}

static void kernels_that_are_compiled_late_are_checked_for_each_set_of_types(void **state)
{
    (void)state;
    driver.compiles_late = true;
    expect_lasting(ALL_TRUSTED, NULL);
    planted = (fault){WRONG, CRIA_OP_NORM};
    build_model(CRIA_Q8_0); /* Which leaves out a type. */
    expect_lasting((cria_kernel_choices){.ops[CRIA_OP_NORM] = CRIA_TRUST_PLAIN}, "norm");
}

static void a_wrong_product_gives_way_to_the_plain_one_or_the_cpu(void **state)
{
    (void)state;
    plant((fault){WRONG, .type = CRIA_Q8_0});
    expect_lasting((cria_kernel_choices){.products[CRIA_Q8_0] = CRIA_TRUST_PLAIN},
                   "a slower kernel for q8_0 products");
    plant((fault){WRONG, .type = CRIA_Q8_0, .when_plain = true});
    expect_lasting((cria_kernel_choices){.products[CRIA_Q8_0] = CRIA_TRUST_NONE},
                   "the CPU for q8_0 products");
    plant((fault){WRONG, CRIA_OP_FFN, .when_plain = true});
    expect_lasting((cria_kernel_choices){.ops[CRIA_OP_FFN] = CRIA_TRUST_NONE}, "the CPU for ffn");
}

static void matrix_units_may_round_but_not_by_the_batch(void **state)
{
    (void)state;
    const cria_kernel_choices plain = {.ops[CRIA_OP_ATTENTION] = CRIA_TRUST_PLAIN};
    plant((fault){ROUNDS, CRIA_OP_ATTENTION});
    expect_lasting(ALL_TRUSTED, NULL);
    options.portable = true;
    expect_lasting(plain, "a slower kernel for attention");
    options.portable = false;
    plant((fault){WRONG, CRIA_OP_ATTENTION});
    expect(plain, "attention");
    plant((fault){UNSTEADY, CRIA_OP_ATTENTION});
    expect(plain, "attention");
}

static void a_device_whose_basic_kernels_are_wrong_is_refused(void **state)
{
    (void)state;
    plant((fault){WRONG, CRIA_OP_EMBED});
    for (int i = 0; i < 2; i++) {
        assert_int_equal(start(), CRIA_IO);
        assert_non_null(strstr(err.message, "basic kernels"));
        assert_non_null(strstr(err.message, folder));
        assert_int_equal(openings, 1 - i);
    }
}

static void any_kernel_that_is_compiled_late_gives_way_to_its_plain_build(void **state)
{
    (void)state;
    driver.compiles_late = true;
    plant((fault){WRONG, CRIA_OP_NORM});
    expect_lasting((cria_kernel_choices){.ops[CRIA_OP_NORM] = CRIA_TRUST_PLAIN},
                   "a slower kernel for norm");
    plant((fault){WRONG, CRIA_OP_NORM, .when_plain = true});
    expect_lasting((cria_kernel_choices){.ops[CRIA_OP_NORM] = CRIA_TRUST_NONE}, "the CPU for norm");
    plant((fault){WRONG, CRIA_OP_EMBED});
    expect_lasting(ALL_TRUSTED, "slower kernels throughout");
    assert_null(differs);
}

static void a_kernel_that_is_only_close_costs_exactness_if_it_is_compiled_late(void **state)
{
    (void)state;
    plant((fault){ROUNDS, CRIA_OP_NORM, .when_plain = true});
    expect_lasting((cria_kernel_choices){.ops[CRIA_OP_NORM] = CRIA_TRUST_NONE}, "the CPU for norm");
    driver.compiles_late = true;
    expect_lasting(ALL_TRUSTED, NULL);
    assert_string_equal(differs, "rounds the op norm in its own way");
    options.portable = true;
    assert_int_equal(start(), CRIA_BAD_INPUT);
    plant((fault){ROUNDS, CRIA_OP_NORM});
    expect_lasting((cria_kernel_choices){.ops[CRIA_OP_NORM] = CRIA_TRUST_PLAIN}, "slower kernel");
    assert_null(differs);
}

/* Returns how many starts it ended before one got through, up to `most`. */
static int count_ends(int most)
{
    for (int ends = 0, code; ends < most; ends++) {
        const pid_t child = fork();
        if (!child) _exit(1 + (int)start());
        assert_int_equal(waitpid(child, &code, 0), child);
        if (code) return ends;
    }
    return most;
}

static void starts_that_are_stopped_while_compiling_leave_no_verdict(void **state)
{
    (void)state;
    for (int i = 0; i < 2; i++) {
        build_model(i ? CRIA_Q5_0 : CRIA_Q4_0);
        planted = (fault){EXITS, .type = i ? CRIA_Q5_0 : CRIA_Q4_0};
        assert_int_equal(count_ends(3), 3);
        planted = (fault){0};
        expect_lasting(ALL_TRUSTED, NULL);
    }
}

static void a_kernel_that_crashes_the_compiler_is_found(void **state)
{
    (void)state;
    plant((fault){EXITS, .type = CRIA_Q8_0});
    assert_int_equal(count_ends(9), 4);
    expect_lasting((cria_kernel_choices){.products[CRIA_Q8_0] = CRIA_TRUST_PLAIN}, "q8_0");
    plant((fault){EXITS, CRIA_OP_EMBED});
    assert_int_equal(count_ends(9), 4);
    assert_int_equal(start(), CRIA_IO);
    assert_non_null(strstr(err.message, folder));
}

static void a_table_that_is_read_wrongly_does_not_stop_other_trials(void **state)
{
    (void)state;
    const cria_kernel_choices want = {.ops[CRIA_OP_EMBED] = CRIA_TRUST_NONE, .tiles[CRIA_Q8_0] = 1};
    build_model(CRIA_Q8_0);
    best_tile = 1;
    plant((fault){WRONG, .type = CRIA_Q4_1});
    expect_lasting(want, "the CPU for embed");
}

static void a_passing_failure_leaves_no_verdict(void **state)
{
    (void)state;
    const fault faults[] = {
        {EXHAUSTS, CRIA_OP_NORM}, {CRASHES, CRIA_OP_EMBED}, {CRASHES, CRIA_OP_NORM}};
    for (size_t i = 0; i < CRIA_COUNT(faults); i++) {
        plant(faults[i]);
        for (int times = i < 2 ? 3 : 1; times > 0; times--) assert_int_not_equal(start(), CRIA_OK);
        planted = (fault){0};
        expect_lasting(ALL_TRUSTED, NULL);
    }
}

static void a_kernel_that_cannot_run_is_found(void **state)
{
    (void)state;
    const cria_kernel_choices plain = {.products[CRIA_Q8_0] = CRIA_TRUST_PLAIN};
    plant((fault){REFUSES, .type = CRIA_Q8_0});
    expect_lasting(plain, "q8_0");
    plant((fault){CRASHES, .type = CRIA_Q8_0});
    for (int i = 0; i < 2; i++) {
        assert_int_equal(start(), CRIA_IO);
        assert_non_null(strstr(err.message, "the next starts"));
    }
    expect_lasting(plain, "q8_0");
}

static void the_quickest_tile_is_kept_if_it_is_right(void **state)
{
    (void)state;
    build_model(CRIA_Q8_0);
    best_tile = 1;
    expect_lasting((cria_kernel_choices){.tiles[CRIA_Q8_0] = 1}, NULL);
    for (best_tile = 1; best_tile <= 2; best_tile++) {
        plant((fault){WRONG, .type = CRIA_Q8_0, .tile = best_tile});
        expect_lasting(ALL_TRUSTED, "another tile shape for q8_0");
    }
}

static int announcements;

static void announce(void *user, const cria_chore *chore)
{
    (void)user;
    if (!chore) return;
    assert_non_null(strstr(chore->doing, "checking kernels on Card0"));
    assert_int_equal(openings, 0);
    announcements++;
}

static void only_a_start_that_checks_is_announced(void **state)
{
    (void)state;
    options.progress.show = announce;
    expect_lasting(ALL_TRUSTED, NULL);
    assert_int_equal(announcements, 1);
}

static void flip_a_verdict(const char *path)
{
    cria_buffer bytes = {0};
    assert_int_equal(cria_read_bytes(&bytes, path, &err), CRIA_OK);
    bytes.data[16] ^= 1;
    assert_int_equal(cria_write_file(path, bytes.data, bytes.size, &err), CRIA_OK);
    cria_buffer_free(&bytes);
}

static void cut_short(const char *path)
{
    assert_int_equal(truncate(path, 12), 0);
}

static void without_a_sound_file_all_is_checked_again(void **state)
{
    (void)state;
    expect(ALL_TRUSTED, NULL);
    const int at_first = openings;
    for (int i = 0; i < 2; i++) {
        for_each_file(i ? cut_short : flip_a_verdict);
        expect(ALL_TRUSTED, NULL);
        assert_int_equal(openings, at_first);
    }
    planted = (fault){WRONG, CRIA_OP_NORM};
    for (int i = 0; i < 2; i++) {
        options.kernel_folder = i ? NULL : "/dev/null/kernels";
        expect((cria_kernel_choices){.ops[CRIA_OP_NORM] = CRIA_TRUST_NONE}, "norm");
    }
}

static bool has_no_norm(const cria_device *device, const cria_plan *plan, const cria_op *op,
                        const cria_backend_options *how, cria_error *why)
{
    (void)device, (void)plan, (void)how;
    cria_error_set(why, "has no norm");
    return op->kind != CRIA_OP_NORM;
}

static void the_selftest_skips_what_a_driver_lacks(void **state)
{
    (void)state;
    const cria_driver lacking = {"Card", .supports = has_no_norm};
    const cria_device device = {&lacking, "Card0"};
    cria_case_name name;
    int number = 0;
    while (cria_selftest_name(number, &name) && strcmp(name.text, "norms") != 0) number++;
    assert_int_equal(cria_selftest_run(number, &device, &options, &err), CRIA_SKIPPED);
    assert_string_equal(err.message, "Card0 has no norm");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(only_what_is_new_is_checked),
        TEST(kernels_that_are_compiled_late_are_checked_for_each_set_of_types),
        TEST(a_wrong_product_gives_way_to_the_plain_one_or_the_cpu),
        TEST(matrix_units_may_round_but_not_by_the_batch),
        TEST(a_device_whose_basic_kernels_are_wrong_is_refused),
        TEST(any_kernel_that_is_compiled_late_gives_way_to_its_plain_build),
        TEST(a_kernel_that_is_only_close_costs_exactness_if_it_is_compiled_late),
        TEST(starts_that_are_stopped_while_compiling_leave_no_verdict),
        TEST(a_kernel_that_crashes_the_compiler_is_found),
        TEST(only_a_start_that_checks_is_announced),
        TEST(a_table_that_is_read_wrongly_does_not_stop_other_trials),
        TEST(a_passing_failure_leaves_no_verdict),
        TEST(a_kernel_that_cannot_run_is_found),
        TEST(the_quickest_tile_is_kept_if_it_is_right),
        TEST(without_a_sound_file_all_is_checked_again),
        TEST(the_selftest_skips_what_a_driver_lacks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
