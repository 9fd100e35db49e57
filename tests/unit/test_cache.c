/* The cache's budget, windows and refusals, on a hand-built plan that has every kind of state. */
#include "support/check.h"

#include <string.h>

#include "backend/driver.h"
#include "cache/sequence.h"
#include "plan/builder.h"
#include "support/late.h"

enum { WIDTH = 32, WINDOW = 40, BATCH = 100, CONTEXT = 2000 };

typedef struct fixture {
    cria_plan plan;
    cria_backend_options options;
    cria_backend *backend;
    cria_cache *cache;
    cria_sequence *sequence;
} fixture;

static const int32_t tokens[BATCH + 1];

/* A window of rows and, if asked for, a convolution's fixed state. */
static void make_plan(cria_plan *plan, bool recurrent)
{
    static const float taps[2 * WIDTH];
    cria_builder b;
    cria_builder_start(&b, plan, NULL);
    cria_value x = cria_filled(&b, 1, WIDTH);
    if (recurrent) x = cria_convolve(&b, x, (cria_convolution_op){2, 1, CRIA_FN_SILU, taps});
    const cria_state rows = cria_remember(&b, x, (cria_state_info){.horizon = WINDOW});
    const cria_attention_op attention = {
        .source = {{rows, rows, WINDOW}}, .heads = 1, .value_size = WIDTH, .scale = 1};
    plan->hidden = cria_attention(&b, x, attention, 0, 0);
    plan->logits = cria_scale(&b, plan->hidden, 2);
    assert_int_equal(b.status, CRIA_OK);
}

/* The budget is the fixed state and `pages` pages. */
static void open_fixture(fixture *f, bool recurrent, cria_type type, uint64_t pages)
{
    make_plan(&f->plan, recurrent);
    f->options = (cria_backend_options){.threads = 1,
                                        .max_tokens = BATCH,
                                        .max_context = CONTEXT,
                                        .key_type = cria_type_find(type),
                                        .value_type = cria_type_find(type)};
    assert_int_equal(cria_device_open(&f->backend, &cria_cpu_device, &f->plan, &f->options, NULL),
                     CRIA_OK);
    const size_t *size = f->backend->geometry.block_size;
    const uint64_t budget = size[CRIA_BLOCK_FIXED] + pages * size[0];
    assert_int_equal(cria_cache_open(&f->cache, f->backend, &f->plan, &f->options, budget, NULL),
                     CRIA_OK);
    assert_int_equal(cria_sequence_new(&f->sequence, f->cache, NULL), CRIA_OK);
}

static void close_fixture(fixture *f)
{
    cria_sequence_free(f->sequence);
    assert_int_equal(cria_cache_used(f->cache), 0);
    cria_cache_close(f->cache);
    f->backend->calls->close(f->backend);
    cria_plan_free(&f->plan);
}

static cria_status run(fixture *f, const cria_feed *feeds, int count)
{
    return cria_cache_run(f->cache, feeds, count, &(cria_batch){0}, NULL);
}

static cria_status feed(fixture *f, cria_sequence *sequence, int count)
{
    return run(f, &(cria_feed){.sequence = sequence, .tokens = tokens, .count = count}, 1);
}

static int pages_used(const fixture *f)
{
    return (int)(cria_cache_used(f->cache) / f->backend->geometry.block_size[0]);
}

static void a_window_stops_growing(void **state)
{
    (void)state;
    fixture f;
    open_fixture(&f, false, CRIA_F16, 3);
    for (int length = BATCH; length <= CONTEXT; length += BATCH) {
        assert_int_equal(feed(&f, f.sequence, BATCH), CRIA_OK);
        assert_in_range(pages_used(&f), 1, 2);
        assert_true(cria_sequence_reaches(f.sequence, length - 1));
    }
    assert_false(cria_sequence_reaches(f.sequence, CONTEXT / 2));
    assert_int_equal(feed(&f, f.sequence, 1), CRIA_CONTEXT_FULL);
    close_fixture(&f);
}

static void a_fork_shares_pages_and_pins_them(void **state)
{
    (void)state;
    fixture f;
    cria_sequence *fork;
    open_fixture(&f, false, CRIA_F16, 4);
    assert_int_equal(feed(&f, f.sequence, BATCH), CRIA_OK);
    assert_int_equal(cria_sequence_fork(&fork, f.sequence, 50, NULL), CRIA_OK);
    assert_int_equal(pages_used(&f), 1);
    for (int i = 0; i < 4; i++) assert_int_equal(feed(&f, f.sequence, BATCH), CRIA_OK);
    assert_int_equal(pages_used(&f), 2);
    assert_true(cria_sequence_reaches(fork, 10));
    cria_sequence_free(fork);
    assert_int_equal(pages_used(&f), 1);
    close_fixture(&f);
}

static void a_refused_batch_changes_nothing(void **state)
{
    (void)state;
    fixture f;
    open_fixture(&f, true, CRIA_F16, 1);
    assert_int_equal(feed(&f, f.sequence, BATCH), CRIA_OK);
    const uint64_t used = cria_cache_used(f.cache);

    cria_sequence *snapshot;
    const cria_feed one = {.sequence = f.sequence, .tokens = tokens, .count = 1};
    cria_feed wrong = one;
    wrong.snapshot = &snapshot;
    wrong.snapshot_at = 1;
    assert_int_equal(run(&f, &wrong, 1), CRIA_NO_MEMORY);
    assert_null(snapshot);
    assert_int_equal(feed(&f, f.sequence, BATCH), CRIA_NO_MEMORY);
    assert_int_equal(feed(&f, f.sequence, BATCH + 1), CRIA_BAD_INPUT);
    assert_int_equal(run(&f, (cria_feed[]){one, one}, 2), CRIA_BAD_INPUT);
    const int32_t ids[] = {-1, WIDTH};
    for (size_t i = 0; i < CRIA_COUNT(ids); i++) {
        wrong = one;
        wrong.tokens = &ids[i];
        assert_int_equal(run(&f, &wrong, 1), CRIA_BAD_INPUT);
    }

    assert_int_equal(cria_sequence_length(f.sequence), BATCH);
    assert_int_equal(cria_cache_used(f.cache), used);
    assert_false(cria_sequence_reaches(f.sequence, BATCH - 1));
    assert_int_equal(run(&f, &one, 1), CRIA_OK);
    close_fixture(&f);
}

static void a_cancelled_batch_changes_nothing(void **state)
{
    (void)state;
    for (int recurrent = 0; recurrent < 2; recurrent++) {
        fixture f;
        open_fixture(&f, recurrent, CRIA_F16, 2);
        assert_int_equal(feed(&f, f.sequence, BATCH), CRIA_OK);
        atomic_bool cancel = true;
        const cria_feed more = {.sequence = f.sequence, .tokens = tokens, .count = BATCH};
        const cria_batch batch = {.cancel = &cancel};
        assert_int_equal(cria_cache_run(f.cache, &more, 1, &batch, NULL), CRIA_CANCELLED);
        assert_int_equal(cria_sequence_length(f.sequence), BATCH);
        cancel = false;
        assert_int_equal(cria_cache_run(f.cache, &more, 1, &batch, NULL), CRIA_OK);
        assert_int_equal(cria_sequence_length(f.sequence), 2 * BATCH);
        close_fixture(&f);
    }
}

static void tokens_under_way_count_after_their_wait(void **state)
{
    (void)state;
    fixture f;
    open_fixture(&f, true, CRIA_F16, 8);
    late_wrap(f.backend, 3);
    const cria_feed more = {.sequence = f.sequence, .tokens = tokens, .count = BATCH};
    for (int i = 0; i < 3; i++)
        assert_int_equal(cria_cache_submit(f.cache, &more, 1, &(cria_batch){0}, NULL), CRIA_OK);
    for (int i = 1; i <= 3; i++) {
        assert_int_equal(cria_cache_wait(f.cache, &more, 1, NULL), CRIA_OK);
        assert_int_equal(cria_sequence_length(f.sequence), i * BATCH);
        assert_int_equal(cria_sequence_fed(f.sequence), 3 * BATCH);
        assert_int_equal(cria_sequence_reaches(f.sequence, i * BATCH), i == 3);
    }
    assert_int_equal(pages_used(&f), 1);
    close_fixture(&f);
}

static void a_cancelled_batch_takes_later_ones_with_it(void **state)
{
    (void)state;
    fixture f;
    open_fixture(&f, false, CRIA_F16, 8);
    late_wrap(f.backend, 2);
    assert_int_equal(feed(&f, f.sequence, BATCH), CRIA_OK);
    atomic_bool cancel = false;
    cria_sequence *fork;
    const cria_feed first = {.sequence = f.sequence, .tokens = tokens, .count = BATCH};
    const cria_feed second = {f.sequence, tokens, BATCH, .fork = &fork};
    const cria_batch batch = {.cancel = &cancel};
    assert_int_equal(cria_cache_submit(f.cache, &first, 1, &batch, NULL), CRIA_OK);
    assert_int_equal(cria_cache_submit(f.cache, &second, 1, &(cria_batch){0}, NULL), CRIA_OK);
    cancel = true;
    assert_int_equal(cria_cache_wait(f.cache, &first, 1, NULL), CRIA_CANCELLED);
    assert_int_equal(cria_cache_wait(f.cache, &second, 1, NULL), CRIA_OK);
    assert_null(fork);
    assert_int_equal(cria_sequence_fed(f.sequence), BATCH);
    assert_true(cria_sequence_reaches(f.sequence, BATCH - 1));
    close_fixture(&f);
}

static void expect_refusal(fixture *f, cria_text bytes, const char *reason)
{
    cria_error err;
    cria_sequence *copy;
    assert_int_equal(cria_sequence_import(&copy, f->cache, bytes, (cria_salt){0}, &err),
                     CRIA_BAD_INPUT);
    assert_null(copy);
    assert_non_null(strstr(err.message, reason));
}

static void import_refuses_what_is_not_its_own(void **state)
{
    (void)state;
    fixture f, other;
    cria_buffer bytes = {0};
    open_fixture(&f, true, CRIA_F16, 1);
    open_fixture(&other, true, CRIA_F32, 1);
    assert_int_equal(feed(&f, f.sequence, BATCH), CRIA_OK);
    assert_int_equal(cria_sequence_export(f.sequence, &bytes, NULL), CRIA_OK);
    const cria_text whole = {bytes.data, bytes.size};

    expect_refusal(&other, whole, "cache type");
    for (size_t at = 0; at < bytes.size; at += at < 64 ? 1 : 97) {
        expect_refusal(&f, (cria_text){bytes.data, at}, "saved state");
        bytes.data[at] ^= 1;
        expect_refusal(&f, whole, "saved state");
        bytes.data[at] ^= 1;
    }
    cria_sequence *copy;
    assert_int_equal(cria_sequence_import(&copy, f.cache, whole, (cria_salt){0}, NULL),
                     CRIA_NO_MEMORY);
    cria_sequence_truncate(f.sequence, 0);
    assert_int_equal(cria_sequence_import(&copy, f.cache, whole, (cria_salt){0}, NULL), CRIA_OK);
    assert_int_equal(cria_sequence_length(copy), BATCH);

    cria_sequence_free(copy);
    cria_buffer_free(&bytes);
    close_fixture(&other);
    close_fixture(&f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_window_stops_growing),
        cmocka_unit_test(a_fork_shares_pages_and_pins_them),
        cmocka_unit_test(a_refused_batch_changes_nothing),
        cmocka_unit_test(a_cancelled_batch_changes_nothing),
        cmocka_unit_test(tokens_under_way_count_after_their_wait),
        cmocka_unit_test(a_cancelled_batch_takes_later_ones_with_it),
        cmocka_unit_test(import_refuses_what_is_not_its_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
