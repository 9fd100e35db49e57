/* A pool of threads that share out numbered tasks. */
#pragma once

#include "base/error.h"

typedef struct cria_pool cria_pool;

/* `thread` is below the pool's size, and no two running tasks of one run have the same one. */
typedef void cria_task(void *context, int task, int thread);

/* `threads` includes the caller, who works too. */
cria_status cria_pool_open(cria_pool **out, int threads, cria_error *err);
void cria_pool_close(cria_pool *pool); /* Accepts NULL. */

/* Runs tasks 0 to count - 1, and returns when all are done. Each thread works through a contiguous
 * share, so that it reads memory in one stream, and then helps with the others' shares. Nobody
 * waits for a thread that holds no task: slow cores and too many threads cost little.
 *
 * Any thread may call it, though not from a task. Runs that need the pool's threads take turns. */
void cria_pool_run(cria_pool *pool, int count, cria_task *task, void *context);

/* Has the threads sleep until the next run, and not spin first, since others need their cores. */
void cria_pool_rest(cria_pool *pool);

int cria_pool_threads(const cria_pool *pool);
bool cria_pool_is_busy(const cria_pool *pool); /* Whether its threads have tasks just now. */

/* How many runs so far involved more than one thread. */
uint64_t cria_pool_barriers(const cria_pool *pool);
