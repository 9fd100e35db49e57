#include "base/os/signals.h"

#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

static atomic_int noted, allowed = INT_MAX;

void cria_survive_size_limit(void)
{
    signal(SIGXFSZ, SIG_IGN);
}

static void on_signal(int number)
{
    if (allowed-- <= 0) _exit(128 + number);
    noted = number;
}

void cria_stop_catch(cria_stop_kind kind)
{
    static const struct {
        int flags, numbers[4];
    } kinds[] = {
        [CRIA_STOP_CHAT] = {0, {SIGINT}},
        [CRIA_STOP_SERVER] = {SA_RESTART, {SIGINT, SIGTERM}},
        [CRIA_STOP_JOB] = {SA_RESTART | SA_RESETHAND, {SIGINT, SIGTERM, SIGHUP}},
    };
    const struct sigaction action = {.sa_handler = on_signal, .sa_flags = kinds[kind].flags};
    for (const int *number = kinds[kind].numbers; *number; number++) {
        struct sigaction before;
        sigaction(*number, NULL, &before);
        if (kind != CRIA_STOP_JOB || before.sa_handler != SIG_IGN)
            sigaction(*number, &action, NULL);
    }
    if (kind == CRIA_STOP_SERVER) signal(SIGPIPE, SIG_IGN);
}

void cria_stop_allow(int count)
{
    noted = 0;
    allowed = count;
}

bool cria_stop_asked(void)
{
    return noted;
}

/* A signal cuts the sleep short, unless another thread took it or it came just before. */
void cria_stop_wait(void)
{
    while (!noted) sleep(1);
}

void cria_stop_pass_on(void)
{
    if (noted) raise(noted);
}
