/* Runs a launch in the least helpful order that a GPU may: a lane runs alone until it must wait for
 * its warp, and a warp until it must wait for its group. The order of lanes, warps and groups
 * varies, but is the same in every run of a program. */
#include <fenv.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "fibers/fibers.h"

enum {
    STACK = (24 << 10) + 5 * 64, /* Odd, so that the lanes' frames fall in different cache sets. */
    SHARED_ROOM = 256 << 10,     /* It ends where as much again is out of bounds. */
};

fiber *running;
fiber_group *running_group;
static uint64_t far_stores, far_bits = UINT64_MAX; /* The bits of one that arrive. */

/* A group keeps its seat while it is early, or waits for another device. */
static struct seat {
    fiber_group group; /* It has no launch while the seat is free. */
    uint64_t number;
    struct seat *next;
    _Alignas(64) char stacks[MOST_THREADS][STACK];
    struct fiber_copy copies[MOST_THREADS][FIBER_COPIES];
} * seats;

static fiber_context scheduler;
static _Thread_local bool in_kernel;

static uint32_t random_below(uint64_t limit)
{
    static uint64_t state;
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)((state >> 32) * limit >> 32);
}

void fiber_fault(const char *what)
{
    const uint32_t *place = running_group->place;
    fprintf(stderr, "stand-in: kernel %s, group (%u, %u, %u), thread %u: %s\n",
            running_group->launch->kernel->name, place[0], place[1], place[2], running->thread,
            what);
    abort();
}

static struct sigaction previous[NSIG];

static void explain(int number, siginfo_t *info, void *context)
{
    (void)context;
    sigaction(number, &previous[number], NULL); /* The instruction is tried again. */
    if (!in_kernel) return;
    char what[100];
    const size_t past = (uintptr_t)info->si_addr - (uintptr_t)running_group->shared_end;
    if (number != SIGSEGV) fiber_fault("a misaligned access, a bad index or too wide a shift");
    if (past < SHARED_ROOM) fiber_fault("an access past the end of shared memory");
    snprintf(what, sizeof what, "an access to %p, which is not this device's", info->si_addr);
    fiber_fault(what);
}

static void *map(size_t size)
{
    void *p = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE,
                   -1, 0);
    if (p == MAP_FAILED) perror("stand-in: no room for fibers"), abort();
    return p;
}

static struct seat *free_seat(void)
{
    struct seat **seat = &seats;
    while (*seat && (*seat)->group.launch) seat = &(*seat)->next;
    if (*seat) return *seat;
    const bool busy = !seats || !seats->next;
    *seat = map(sizeof **seat);
    if (busy) madvise(*seat, offsetof(struct seat, copies), MADV_HUGEPAGE);
    (*seat)->group.shared_end = (char *)map(2 * SHARED_ROOM) + SHARED_ROOM;
    mprotect((*seat)->group.shared_end, SHARED_ROOM, PROT_NONE);
    return *seat;
}

__attribute__((constructor)) static void set_up(void)
{
    const struct sigaction action = {.sa_sigaction = explain, .sa_flags = SA_SIGINFO};
    const int traps[] = {SIGSEGV, SIGILL, SIGTRAP};
    for (int i = 0; i < 3; i++) sigaction(traps[i], &action, &previous[traps[i]]);
    const char *mail = getenv("CRIA_STAND_IN_MAIL");
    if (mail) far_bits = strcmp(mail, "torn") == 0 ? UINT64_MAX << 32 : 0;
}

/* Passes to another lane of the warp, or to the scheduler if none is ready. */
static inline void yield(fiber *me, fiber_warp *warp)
{
    if (!warp->ready) {
        fiber_switch(&me->context, &scheduler);
        return;
    }
    running = warp->fibers + __builtin_ctz(warp->ready);
    warp->ready &= warp->ready - 1;
    fiber_switch(&me->context, &running->context);
}

void fiber_execute(fiber_instruction *instruction)
{
    fiber *me = running;
    fiber_warp *warp = me->warp;
    if (warp->at_instruction && warp->instruction != instruction)
        fiber_fault("the lanes of a warp are at different warp instructions");
    warp->instruction = instruction;
    warp->at_instruction |= me->bit;
    if (warp->at_instruction == ~0u) {
        instruction(&warp->registers);
        warp->at_instruction = 0;
        warp->ready = ~0u;
    }
    yield(me, warp);
}

void fiber_barrier(void)
{
    running->warp->at_barrier |= running->bit;
    yield(running, running->warp);
}

void fiber_doze(void)
{
    running->warp->at_inputs |= running->bit;
    yield(running, running->warp);
}

void fiber_store_far(uint64_t *to, uint64_t x)
{
    __atomic_store_n(to, (x & far_bits) | (*to & ~far_bits), __ATOMIC_RELAXED);
    far_stores++;
}

uint32_t fiber_milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint32_t)(now.tv_sec * 1000 + now.tv_nsec / 1000000);
}

void fiber_await_inputs(void)
{
    running->awaited = true;
    if (running_group->early) fiber_doze();
}

static void enter(void)
{
    const stand_in_launch *launch = running_group->launch;
    launch->kernel->body(launch->arguments, running_group->shared);
    if (!running->awaited) fiber_fault("it never called await_inputs");
    yield(running, running->warp);
}

static fiber_group *begin_group(const stand_in_launch *launch, uint64_t number)
{
    struct seat *seat = free_seat();
    seat->number = number;
    fiber_group *g = &seat->group;
    g->launch = launch;
    for (int i = 0; i < 3; number /= launch->grid[i++]) g->place[i] = number % launch->grid[i];
    g->shared = g->shared_end - (launch->shared + 15) / 16 * 16;
    memset(g->shared, 0xff, g->shared_end - g->shared);

    const uint32_t flip = random_below(32);
    for (uint32_t t = 0; t < launch->threads; t++) {
        fiber_warp *warp = &g->warps[t / 32];
        if (t % 32 == 0) {
            warp->ready = warp->at_instruction = warp->at_barrier = warp->at_inputs = 0;
            warp->fibers = g->fibers + t;
        }
        fiber *f = &g->fibers[t ^ flip];
        *f = (fiber){.warp = warp, .thread = t, .bit = 1u << (t ^ flip) % 32};
        f->copies = seat->copies[t];
        fiber_prepare(&f->context, seat->stacks[t], STACK, enter);
        warp->ready |= f->bit;
    }
    return g;
}

/* To its end, which frees its seat, or until it can do no more without its inputs. */
static void run_group(fiber_group *g, bool early)
{
    const uint32_t warps = (g->launch->threads + 31) / 32;
    running_group = g;
    g->early = early;
    for (uint32_t at_barrier = 1; at_barrier;) {
        const uint32_t first = random_below(warps), step = random_below(2) ? 1 : warps - 1;
        uint32_t at_inputs = at_barrier = 0;
        for (uint32_t i = 0; i < warps; i++) {
            fiber_warp *warp = &g->warps[(first + i * step) % warps];
            warp->ready |= warp->at_inputs;
            warp->at_inputs = 0;
            if (warp->ready) {
                running = warp->fibers + __builtin_ctz(warp->ready);
                warp->ready &= warp->ready - 1;
                fiber_switch(&scheduler, &running->context);
            }
            if (warp->at_instruction && !warp->at_inputs)
                fiber_fault("only part of its warp reached a warp instruction");
            at_inputs |= warp->at_inputs;
            at_barrier |= warp->at_barrier;
        }
        if (at_inputs) return;
        for (fiber_warp *warp = g->warps; warp < g->warps + warps; warp++) {
            warp->ready = warp->at_barrier;
            warp->at_barrier = 0;
        }
    }
    g->launch = NULL;
}

static uint64_t count_groups(const stand_in_launch *launch)
{
    return (uint64_t)launch->grid[0] * launch->grid[1] * launch->grid[2];
}

static struct seat *seat_of(const stand_in_launch *launch, struct seat *from)
{
    while (from && from->group.launch != launch) from = from->next;
    return from;
}

/* All the groups, of which one may have begun early. */
static void run_afresh(const stand_in_launch *launch, struct seat *early)
{
    const uint64_t groups = count_groups(launch), step = random_below(2) ? 1 : groups - 1;
    uint64_t number = early ? early->number : random_below(groups);
    for (uint64_t i = 0; i < groups; i++, number = (number + step) % groups)
        run_group(i == 0 && early ? &early->group : begin_group(launch, number), false);
}

stand_in_outcome stand_in_run(const stand_in_launch *launch, const stand_in_launch *next)
{
    struct seat *seat = seat_of(launch ? launch : next, seats);
    for (; !launch && seat; seat = seat_of(next, seat)) seat->group.launch = NULL;
    if (!launch) return ENDED;

    const uint64_t stores = far_stores;
    const bool fresh = !seat || seat->group.early;
    in_kernel = true;
    if (fresh && next) run_group(begin_group(next, random_below(count_groups(next))), true);
    if (launch->spoiled) fesetround(FE_UPWARD);
    if (fresh) run_afresh(launch, seat);
    else
        for (; seat; seat = seat_of(launch, seat->next)) run_group(&seat->group, false);
    fesetround(FE_TONEAREST);
    in_kernel = false;
    return !seat_of(launch, seats) ? ENDED : far_stores != stores ? WROTE : WAITS;
}
