#include "base/thread.h"

#include <signal.h>

int cria_thread_start(pthread_t *thread, void *(*body)(void *), void *argument)
{
    sigset_t blocked, previous;
    sigfillset(&blocked);
    /* A thread's faults are still the program's to handle. With SIGXFSZ blocked, a write beyond
     * `ulimit -f` just fails. */
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    const int failure = pthread_create(thread, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return failure;
}
