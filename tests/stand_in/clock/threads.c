/* Fibers in virtual time, and the system's threads and clock made of them. */
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <ucontext.h>

#include "base/meter.h"
#include "base/os/clock.h"
#include "base/os/thread.h"
#include "clock/clock.h"

enum { STACK_SIZE = 2 << 20, LONGEST_RUN = 3600 };

typedef struct fiber {
    struct fiber *next;
    double time;         /* When it goes on. */
    const void *awaited; /* What may wake it before then. */
    double spin_began, spin_paused;
    int card;
    bool ended;
    void *(*body)(void *), *argument;
    ucontext_t context;
} fiber;

static fiber first, *running = &first;
static double present, next_event = INFINITY; /* No other fiber goes on before the second. */

void give_up(const char *format, ...)
{
    va_list list;
    va_start(list, format);
    fprintf(stderr, "clock: at %.6f s: ", present);
    vfprintf(stderr, format, list);
    fputc('\n', stderr);
    va_end(list);
    abort();
}

void *zeroed(size_t size)
{
    void *p = calloc(1, size);
    if (!p) give_up("memory ran out");
    return p;
}

double now(void)
{
    return present;
}

int *current_card(void)
{
    return &running->card;
}

static void run_earliest(void)
{
    fiber *self = running, *earliest = &first;
    next_event = INFINITY;
    for (fiber *f = first.next; f; f = f->next) {
        next_event = fmin(next_event, fmax(f->time, earliest->time));
        if (f->time < earliest->time) earliest = f;
    }
    if (earliest->time > LONGEST_RUN) give_up("the threads and streams all wait for each other");
    present = earliest->time;
    running = earliest;
    cria_meter *meter = cria_thread_meter;
    cria_thread_meter = NULL;
    if (earliest != self) swapcontext(&self->context, &earliest->context);
    cria_thread_meter = meter;
}

bool sleep_on(const void *address, double deadline)
{
    running->awaited = address;
    running->time = fmax(deadline, present);
    if (running->time < fmin(next_event, LONGEST_RUN)) present = running->time;
    else run_earliest();
    const bool woken = !running->awaited;
    running->awaited = NULL;
    return woken;
}

void spend_until(double time)
{
    if (time > present) sleep_on(NULL, time);
}

void spend(double seconds)
{
    spend_until(present + seconds);
}

void wake(const void *address, double delay)
{
    for (fiber *f = &first; f; f = f->next) {
        if (f->awaited != address) continue;
        f->awaited = NULL;
        f->time = fmin(f->time, present + delay);
        next_event = fmin(next_event, f->time);
    }
}

void take_turn(turns *t)
{
    for (const unsigned own = t->asked++; t->served != own;) sleep_on(t, INFINITY);
}

void end_turn(turns *t, double delay)
{
    if (++t->served != t->asked) wake(t, delay);
}

static void enter(void)
{
    running->body(running->argument);
    running->ended = true;
    wake(running, machine.delay.wake);
    fiber *before = &first;
    while (before->next != running) before = before->next;
    before->next = running->next;
    run_earliest();
}

void *start_fiber(void *(*body)(void *), void *argument)
{
    fiber *f = zeroed(sizeof *f);
    *f = (fiber){first.next, present, .body = body, .argument = argument};
    getcontext(&f->context);
    f->context.uc_stack = (stack_t){.ss_sp = zeroed(STACK_SIZE), .ss_size = STACK_SIZE};
    makecontext(&f->context, enter, 0);
    next_event = present;
    return first.next = f;
}

/* So that a loop which only watches the clock still ends. */
REPLACE(double, cria_clock)(void)
{
    spend(25e-9);
    return present;
}

REPLACE(void, cria_sleep)(double seconds)
{
    spend(seconds + machine.delay.wake);
}

REPLACE(bool, cria_thread_start)(cria_thread *thread, void *(*body)(void *), void *argument)
{
    thread->room[0] = (uintptr_t)start_fiber(body, argument);
    return true;
}

REPLACE(void, cria_thread_join)(cria_thread *thread)
{
    fiber *f = (fiber *)thread->room[0];
    while (!f->ended) sleep_on(f, INFINITY);
    free(f->context.uc_stack.ss_sp);
    free(f);
}

/* A long spin takes longer strides, which ends it at most 0.5% late. */
REPLACE(void, cria_thread_yield)(void)
{
    if (present - running->spin_paused > machine.delay.yield) running->spin_began = present;
    spend(fmax(machine.delay.yield, (present - running->spin_began) / 200));
    running->spin_paused = present;
}

REPLACE(void, cria_mutex_init)(cria_mutex *mutex)
{
    *(turns *)mutex = (turns){0};
}

REPLACE(void, cria_mutex_destroy)(cria_mutex *mutex)
{
    (void)mutex;
}

REPLACE(void, cria_mutex_lock)(cria_mutex *mutex)
{
    take_turn((turns *)mutex);
}

REPLACE(void, cria_mutex_unlock)(cria_mutex *mutex)
{
    end_turn((turns *)mutex, machine.delay.wake);
}

REPLACE(void, cria_condition_broadcast)(cria_condition *condition)
{
    wake(condition, machine.delay.wake);
}

REPLACE(void, cria_condition_signal)(cria_condition *condition)
{
    cria_condition_broadcast(condition);
}

REPLACE(bool, cria_condition_wait_until)
(cria_condition *condition, cria_mutex *mutex, double deadline)
{
    cria_mutex_unlock(mutex);
    const bool woken = sleep_on(condition, deadline);
    cria_mutex_lock(mutex);
    return woken;
}

REPLACE(void, cria_condition_wait)(cria_condition *condition, cria_mutex *mutex)
{
    cria_condition_wait_until(condition, mutex, INFINITY);
}
