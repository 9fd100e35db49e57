#include "base/thread.h"

#include <signal.h>

int cria_thread_start(pthread_t *thread, void *(*body)(void *), void *argument)
{
    sigset_t blocked, previous;
    sigfillset(&blocked);
    /* What a thread brings on itself is still the program's to handle. */
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGXFSZ);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    const int failure = pthread_create(thread, NULL, body, argument);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    return failure;
}
