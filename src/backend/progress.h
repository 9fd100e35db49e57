/* How a back end's opening tells of work that the user must wait for. */
#pragma once

#include <stdbool.h>

typedef struct cria_chore {
    const char *doing; /* "compiling graph 1 of 3 (layers 0 to 9) for OpenVINO.NPU" */
    bool is_slow;      /* Enough for a log to need it. A terminal shows every chore. */
    /* Optional. The chore runs others' code, which may end the process: what to say then. */
    const char *last_words;
} cria_chore;

/* `show` is optional. A chore lasts until the next call, and NULL is no chore. */
typedef struct cria_progress {
    void (*show)(void *user, const cria_chore *chore);
    void *user;
} cria_progress;

static inline void cria_progress_show(cria_progress progress, const cria_chore *chore)
{
    if (progress.show) progress.show(progress.user, chore);
}
