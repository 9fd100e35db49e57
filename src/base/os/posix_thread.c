#include "base/os/thread.h"

#include <assert.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>

static_assert(sizeof(cria_thread) >= sizeof(pthread_t) &&
                  sizeof(cria_mutex) >= sizeof(pthread_mutex_t) &&
                  sizeof(cria_condition) >= sizeof(pthread_cond_t),
              "thread.h leaves too little room");

bool cria_thread_start(cria_thread *thread, void *(*body)(void *), void *argument)
{
    sigset_t blocked, previous;
    sigfillset(&blocked);
    /* A thread's faults are still the program's to handle. With SIGXFSZ blocked, a write beyond
     * `ulimit -f` just fails. */
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    const int failure = pthread_create((pthread_t *)thread, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return failure == 0;
}

void cria_thread_join(cria_thread *thread)
{
    pthread_join(*(pthread_t *)thread, NULL);
}

void cria_thread_yield(void)
{
    sched_yield();
}

void cria_once(_Atomic bool *done, void (*work)(void))
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (*done) return;
    pthread_mutex_lock(&lock);
    if (!*done) work();
    *done = true;
    pthread_mutex_unlock(&lock);
}

void cria_mutex_init(cria_mutex *mutex)
{
    pthread_mutex_init((pthread_mutex_t *)mutex, NULL);
}

void cria_mutex_destroy(cria_mutex *mutex)
{
    pthread_mutex_destroy((pthread_mutex_t *)mutex);
}

void cria_mutex_lock(cria_mutex *mutex)
{
    pthread_mutex_lock((pthread_mutex_t *)mutex);
}

void cria_mutex_unlock(cria_mutex *mutex)
{
    pthread_mutex_unlock((pthread_mutex_t *)mutex);
}

void cria_condition_destroy(cria_condition *condition)
{
    pthread_cond_destroy((pthread_cond_t *)condition);
}

void cria_condition_signal(cria_condition *condition)
{
    pthread_cond_signal((pthread_cond_t *)condition);
}

void cria_condition_broadcast(cria_condition *condition)
{
    pthread_cond_broadcast((pthread_cond_t *)condition);
}

void cria_condition_wait(cria_condition *condition, cria_mutex *mutex)
{
    pthread_cond_wait((pthread_cond_t *)condition, (pthread_mutex_t *)mutex);
}
