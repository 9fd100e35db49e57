/* The library's own threads. */
#pragma once

#include <pthread.h>

/* pthread_create, for a thread that leaves the process's signals to the program's threads. */
int cria_thread_start(pthread_t *thread, void *(*body)(void *), void *argument);
