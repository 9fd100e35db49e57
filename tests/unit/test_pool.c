#include <stdatomic.h>

#include "base/os/clock.h"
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

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_task_runs_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
