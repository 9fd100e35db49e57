#include <stdatomic.h>

#include "base/macros.h"
#include "base/os/clock.h"
#include "base/os/thread.h"
#include "base/pool.h"
#include "support/check.h"

enum { TASKS = 100, THREADS = 7 };

typedef struct tally {
    int runs[TASKS];
    atomic_int busy[THREADS], clashes;
} tally;

static void count_task(void *context, int task, int thread)
{
    tally *t = context;
    t->clashes += atomic_fetch_add(&t->busy[thread], 1);
    t->runs[task]++;
    t->busy[thread]--;
}

static void every_task_runs_once(void **state)
{
    cria_pool *pool;
    (void)state;
    assert_int_equal(cria_pool_open(&pool, THREADS, NULL), CRIA_OK);
    for (int round = 0; round < 20000; round++) {
        tally t = {0};
        if (round % 5000 == 0) cria_sleep(0.03); /* Long enough for the workers to sleep. */
        cria_pool_run(pool, round % TASKS, count_task, &t);
        for (int i = 0; i < TASKS; i++) assert_int_equal(t.runs[i], i < round % TASKS);
        assert_int_equal(t.clashes, 0);
    }
    cria_pool_close(pool);
}

/* Ends only once every thread has a task. */
static void meet(void *context, int task, int thread)
{
    atomic_int *arrived = context;
    (void)task, (void)thread;
    ++*arrived;
    while (*arrived < THREADS) cria_thread_yield();
}

static void every_thread_comes_back_from_a_rest(void **state)
{
    cria_pool *pool;
    (void)state;
    assert_int_equal(cria_pool_open(&pool, THREADS, NULL), CRIA_OK);
    for (int round = 0; round < 50; round++) {
        atomic_int arrived = 0;
        cria_pool_run(pool, THREADS, meet, &arrived);
        assert_int_equal(arrived, THREADS);
        cria_pool_rest(pool);
        if (round % 2) cria_sleep(1e-4);
    }
    cria_pool_close(pool);
}

typedef struct caller {
    cria_thread thread;
    cria_pool *pool;
    bool failed;
} caller;

static void *call(void *argument)
{
    caller *c = argument;
    for (int round = 0; round < 500; round++) {
        tally t = {0};
        cria_pool_run(c->pool, TASKS, count_task, &t);
        for (int i = 0; i < TASKS; i++) c->failed |= t.runs[i] != 1 || t.clashes;
    }
    return NULL;
}

static void runs_from_several_threads_take_turns(void **state)
{
    cria_pool *pool;
    caller callers[3];
    (void)state;
    assert_int_equal(cria_pool_open(&pool, 2, NULL), CRIA_OK);
    for (caller *c = callers; c < callers + CRIA_COUNT(callers); c++) {
        *c = (caller){.pool = pool};
        assert_true(cria_thread_start(&c->thread, call, c));
    }
    for (caller *c = callers; c < callers + CRIA_COUNT(callers); c++) {
        cria_thread_join(&c->thread);
        assert_false(c->failed);
    }
    assert_false(cria_pool_is_busy(pool));
    cria_pool_close(pool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_task_runs_once),
                                       cmocka_unit_test(every_thread_comes_back_from_a_rest),
                                       cmocka_unit_test(runs_from_several_threads_take_turns)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
