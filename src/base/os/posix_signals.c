#include "base/os/signals.h"

#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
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

static const char *_Atomic last_words;

static void on_crash(int number)
{
    (void)number;
    (void)!write(STDERR_FILENO, last_words, strlen(last_words));
    _exit(1);
}

/* The handler has a stack of its own, since a compiler may die of filling the thread's. */
void cria_last_words(const char *text)
{
    enum { COUNT = 5 };
    static const int numbers[COUNT] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};
    static struct sigaction before[COUNT];
    static stack_t stack_before;
    static char stack[64 << 10];
    if (last_words) {
        for (int i = 0; i < COUNT; i++) sigaction(numbers[i], &before[i], NULL);
        sigaltstack(&stack_before, NULL);
    }
    last_words = text;
    if (!text) return;
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, &stack_before);
    const struct sigaction action = {.sa_handler = on_crash, .sa_flags = SA_ONSTACK};
    for (int i = 0; i < COUNT; i++) sigaction(numbers[i], &action, &before[i]);
}
