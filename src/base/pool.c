#include "base/pool.h"

#include <stdatomic.h>

#include "base/cpu.h"
#include "base/memory.h"
#include "base/os/thread.h"

/* A waiting thread spins for some microseconds, yields for about a millisecond, then sleeps. */
enum { SPINS = 400, YIELDS = 2000, TWO_CACHE_LINES = 128 };

typedef struct worker {
    _Atomic uint64_t share; /* The next task in the low half, and the share's end in the high. */
    cria_pool *pool;
    cria_thread thread;
    char padding[TWO_CACHE_LINES];
} worker;

struct cria_pool {
    worker *workers;
    int threads, started;
    cria_mutex turn; /* Held through a run. Those who wait for it sleep, and take no core. */
    cria_mutex lock;
    cria_condition wake;
    cria_task *task; /* Stable for whoever holds a task, since the run cannot end before it does. */
    void *context;
    _Atomic uint64_t round, rest_after;
    atomic_int sleepers;
    atomic_bool closing;
    char padding[TWO_CACHE_LINES];
    atomic_int unfinished;
};

static void relax(int attempt)
{
    if (attempt >= SPINS) cria_thread_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void work(cria_pool *pool, int self)
{
    int done = 0;
    for (int i = 0; i < pool->threads; i++) {
        _Atomic uint64_t *share = &pool->workers[(self + i) % pool->threads].share;
        uint64_t seen = atomic_load(share);
        while ((uint32_t)seen < seen >> 32) {
            if (!atomic_compare_exchange_weak(share, &seen, seen + 1)) continue;
            pool->task(pool->context, (int)(uint32_t)seen, self);
            done++;
            seen = atomic_load(share);
        }
    }
    if (done) atomic_fetch_sub(&pool->unfinished, done);
}

static uint64_t await_round(cria_pool *pool, uint64_t last)
{
    for (int attempt = 0; attempt < SPINS + YIELDS; attempt++) {
        const uint64_t round = atomic_load(&pool->round);
        if (round != last) return round;
        if (round == atomic_load(&pool->rest_after)) break;
        relax(attempt);
    }
    cria_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    while (atomic_load(&pool->round) == last) cria_condition_wait(&pool->wake, &pool->lock);
    atomic_fetch_sub(&pool->sleepers, 1);
    cria_mutex_unlock(&pool->lock);
    return atomic_load(&pool->round);
}

static void start_round(cria_pool *pool)
{
    atomic_fetch_add(&pool->round, 1);
    if (atomic_load(&pool->sleepers) == 0) return;
    cria_mutex_lock(&pool->lock);
    cria_condition_broadcast(&pool->wake);
    cria_mutex_unlock(&pool->lock);
}

static void *worker_main(void *argument)
{
    cria_pool *pool = ((worker *)argument)->pool;
    const int self = (int)((worker *)argument - pool->workers);
    cria_cpu_pin_thread(self, pool->threads);
    for (uint64_t round = 0;;) {
        round = await_round(pool, round);
        if (atomic_load(&pool->closing)) return NULL;
        work(pool, self);
    }
}

static bool start_workers(cria_pool *pool)
{
    for (; pool->started + 1 < pool->threads; pool->started++) {
        worker *next = &pool->workers[pool->started + 1];
        next->pool = pool;
        if (!cria_thread_start(&next->thread, worker_main, next)) return false;
    }
    return true;
}

cria_status cria_pool_open(cria_pool **out, int threads, cria_error *err)
{
    *out = NULL;
    cria_pool *pool = cria_alloc(1, sizeof *pool);
    if (!pool) return cria_fail_memory(err);
    cria_mutex_init(&pool->turn);
    cria_mutex_init(&pool->lock);
    cria_condition_init(&pool->wake);
    pool->threads = threads;
    pool->workers = cria_alloc((size_t)threads, sizeof *pool->workers);
    if (!pool->workers || !start_workers(pool)) {
        cria_pool_close(pool);
        return cria_fail(err, CRIA_NO_MEMORY, "cannot start %d threads; ask for fewer with -t",
                         threads);
    }
    *out = pool;
    return CRIA_OK;
}

void cria_pool_close(cria_pool *pool)
{
    if (!pool) return;
    atomic_store(&pool->closing, true);
    start_round(pool);
    for (int i = 1; i <= pool->started; i++) cria_thread_join(&pool->workers[i].thread);
    cria_condition_destroy(&pool->wake);
    cria_mutex_destroy(&pool->lock);
    cria_mutex_destroy(&pool->turn);
    cria_free(pool->workers);
    cria_free(pool);
}

void cria_pool_run(cria_pool *pool, int count, cria_task *task, void *context)
{
    if (count < 2 || pool->threads < 2) {
        for (int i = 0; i < count; i++) task(context, i, 0);
        return;
    }
    cria_mutex_lock(&pool->turn);
    pool->task = task;
    pool->context = context;
    atomic_store(&pool->unfinished, count);
    const uint64_t threads = (uint64_t)pool->threads;
    for (uint64_t i = 0; i < threads; i++) {
        const uint64_t begin = (uint64_t)count * i / threads,
                       end = (uint64_t)count * (i + 1) / threads;
        atomic_store_explicit(&pool->workers[i].share, end << 32 | begin, memory_order_release);
    }
    start_round(pool);
    work(pool, 0);
    for (int attempt = 0; atomic_load(&pool->unfinished) > 0; attempt += attempt < SPINS)
        relax(attempt);
    cria_mutex_unlock(&pool->turn);
}

void cria_pool_rest(cria_pool *pool)
{
    atomic_store(&pool->rest_after, atomic_load(&pool->round));
}

int cria_pool_threads(const cria_pool *pool)
{
    return pool->threads;
}

bool cria_pool_is_busy(const cria_pool *pool)
{
    return atomic_load_explicit(&pool->unfinished, memory_order_relaxed) > 0;
}

uint64_t cria_pool_barriers(const cria_pool *pool)
{
    return atomic_load(&pool->round);
}
