/* Holds the clock to times worked out by hand, on a machine with round rates. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>

#include "backend/gpu/records/product.h"
#include "base/os/clock.h"
#include "base/os/thread.h"
#include "base/pool.h"
#include "clock/streams.h"

enum { GB = 1000000000 };

static stream *work[2], *uploads;
static double began;
static char host[1 << 20];

#define assert_took(seconds, within) assert_true(fabs(now() - began - (seconds)) <= (within))

static int restart(void **state)
{
    (void)state;
    machine = (machine_rates){"round", 2, .host = {4, .bandwidth = 10e9}};
    machine.card = (card_rates){.multiprocessors = 10,
                                .memory = 10e9,
                                .bandwidth = 100e9,
                                .integers = 1e12,
                                .link = 2e9,
                                .collective = 0.25,
                                .collective_rate = 1e9};
    for (int card = 0; card < 2; card++) work[card] = open_stream(card);
    uploads = open_stream(0);
    began = now();
    return 0;
}

/* A fill of 100 GB, which takes a second. */
static void work_a_second(stream *s)
{
    enqueue(s, &(command){.kind = FILL, .size = 100ull * GB}, NULL);
}

/* Of 2 GB. They are zeros, of which only the first are read. */
static void upload_a_second(stream *s)
{
    static uint64_t to;
    if (!to) to = allocate_on(0, sizeof host);
    enqueue(s, &(command){.kind = COPY, .to = to, .from = (uintptr_t)host, .size = 2ull * GB},
            NULL);
}

static void follow(stream *later, stream *earlier)
{
    point *p = zeroed(sizeof *p);
    enqueue(earlier, &(command){.kind = MARK, .point = p}, NULL);
    enqueue(later, &(command){.kind = FOLLOW, .point = p}, NULL);
}

static void uploads_overlap_work_only_on_a_stream_of_their_own(void **state)
{
    (void)state;
    for (int layer = 0; layer < 3; layer++) {
        upload_a_second(uploads);
        follow(work[0], uploads);
        work_a_second(work[0]);
    }
    assert_took(0, 0);
    finish_stream(work[0]);
    assert_took(4, 1e-6);
    for (int layer = 0; layer < 3; layer++) {
        upload_a_second(work[0]);
        work_a_second(work[0]);
    }
    finish_stream(work[0]);
    assert_took(4 + 6, 1e-6);
}

static void a_pipeline_beats_taking_turns(void **state)
{
    (void)state;
    for (int waits = 0; waits < 2; waits++) {
        began = now();
        for (int batch = 0; batch < 4; batch++) {
            work_a_second(work[0]);
            follow(work[1], work[0]);
            work_a_second(work[1]);
            if (waits) finish_stream(work[1]);
        }
        finish_stream(work[1]);
        assert_took(waits ? 8 : 5, 1e-6);
    }
}

/* Together they read 12 GB, at 10 a second. */
static void uploads_and_cores_share_ram(void **state)
{
    (void)state;
    upload_a_second(uploads);
    carry(10e9, 0, NULL);
    assert_took(1.2, 1e-3);
}

static void a_collective_waits_for_the_last(void **state)
{
    (void)state;
    work_a_second(work[1]);
    for (int card = 0; card < 2; card++)
        enqueue(work[card], &(command){.kind = ALL_GATHER, .size = GB / 2, .ranks = 2}, NULL);
    finish_stream(work[0]);
    assert_took(1 + 0.25 + 0.5, 1e-6);
}

/* A matrix of a million weights in 500 kB, for 128 tokens or for one. */
static double time_product(u32 tokens, unsigned groups)
{
    const gpu_product p = {{{.rows = 1000, .tile_size = 8000, .count = 1}},
                           .inputs.columns = 1000,
                           .tokens = tokens,
                           .per_token = 1,
                           .n_row_groups = 1,
                           .width = 128};
    began = now();
    enqueue(work[0],
            &(command){.kind = LAUNCH, .kernel = find_kernel("tiles"), .grid = {groups, 1, 1}}, &p);
    finish_stream(work[0]);
    return now() - began;
}

static void a_product_pays_for_padding_and_idle_multiprocessors(void **state)
{
    (void)state;
    assert_true(fabs(time_product(128, 10) - 128e-6) < 1e-9);
    assert_true(fabs(time_product(128, 5) - 256e-6) < 1e-9);
    assert_true(fabs(time_product(1, 10) - 128e-6 * (16 + 32) / (128 + 32)) < 1e-9);
    machine.card.integers = 1e15; /* Now its bytes count, with those of the results. */
    assert_true(fabs(time_product(1, 10) - 504e3 / 100e9) < 1e-9);
}

static void compute_a_second(void *context, int task, int thread)
{
    (void)context, (void)task, (void)thread;
    compute(1);
}

static void *run_five_tasks(void *pool)
{
    cria_pool_run(pool, 5, compute_a_second, NULL);
    return NULL;
}

/* Five tasks take four cores two rounds. */
static void threads_take_turns_at_the_pool(void **state)
{
    cria_pool *pool;
    cria_thread other;
    (void)state;
    machine.delay.wake = 0.125;
    assert_int_equal(cria_pool_open(&pool, 4, NULL), CRIA_OK);
    machine.delay.doze = INFINITY;
    cria_thread_start(&other, run_five_tasks, pool);
    run_five_tasks(pool);
    assert_took(2, 1e-6);
    cria_thread_join(&other);
    assert_took(4 + 0.125, 1e-6);
    cria_pool_close(pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(uploads_overlap_work_only_on_a_stream_of_their_own, restart),
        cmocka_unit_test_setup(a_pipeline_beats_taking_turns, restart),
        cmocka_unit_test_setup(uploads_and_cores_share_ram, restart),
        cmocka_unit_test_setup(a_collective_waits_for_the_last, restart),
        cmocka_unit_test_setup(a_product_pays_for_padding_and_idle_multiprocessors, restart),
        cmocka_unit_test_setup(threads_take_turns_at_the_pool, restart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
