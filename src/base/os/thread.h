/* Threads, and what they wait with. The types are room for the system's own, and may not move. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct cria_thread {
    uint64_t room[1];
} cria_thread;

typedef struct cria_mutex {
    uint64_t room[8];
} cria_mutex;

typedef struct cria_condition {
    uint64_t room[6];
} cria_condition;

/* The new thread leaves the process's signals to the program's threads. */
bool cria_thread_start(cria_thread *thread, void *(*body)(void *), void *argument);
void cria_thread_join(cria_thread *thread);
void cria_thread_yield(void);

/* Returns once `work` has run, on one thread only. `done` starts as false. Calls may not nest. */
void cria_once(_Atomic bool *done, void (*work)(void));

void cria_mutex_init(cria_mutex *mutex);
void cria_mutex_destroy(cria_mutex *mutex);
void cria_mutex_lock(cria_mutex *mutex);
void cria_mutex_unlock(cria_mutex *mutex);

void cria_condition_init(cria_condition *condition);
void cria_condition_destroy(cria_condition *condition);
void cria_condition_signal(cria_condition *condition);
void cria_condition_broadcast(cria_condition *condition);
void cria_condition_wait(cria_condition *condition, cria_mutex *mutex);
/* Returns false once cria_clock has reached `deadline`. */
bool cria_condition_wait_until(cria_condition *condition, cria_mutex *mutex, double deadline);
