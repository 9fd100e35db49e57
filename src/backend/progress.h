/* How a back end's opening tells of work that the user must wait for, and of what came of it. */
#pragma once

#include <stdbool.h>

typedef struct cria_chore {
    const char *doing; /* "compiling graph 1 of 3 (layers 0 to 9) for OpenVINO.NPU" */
    bool is_slow;      /* Enough for a log to need it. A terminal shows every chore. */
    /* Optional. The chore runs others' code, which may end the process: what to say then. */
    const char *last_words;
    bool is_news; /* Not work, but a line for every user, which stays and is no warning. */
} cria_chore;

/* `show` is optional, and is called by one thread at a time. A chore lasts until the next call, on
 * the same thread, and NULL is no chore. */
typedef struct cria_progress {
    void (*show)(void *user, const cria_chore *chore);
    void *user;
} cria_progress;

static inline void cria_progress_show(cria_progress progress, const cria_chore *chore)
{
    if (progress.show) progress.show(progress.user, chore);
}

static inline void cria_progress_tell(cria_progress progress, const char *news)
{
    cria_progress_show(progress, &(cria_chore){news, .is_slow = true, .is_news = true});
}
