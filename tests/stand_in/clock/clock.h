/* The stand-in's clock. A program that is linked with this folder runs the library's own code on a
 * made-up machine, in virtual time. Its threads and the cards' streams are fibers, of which the one
 * with the earliest time runs, so every run is the same. Arithmetic is skipped, and paid for. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/macros.h"

/* Heads a function that takes the place of the library's. CMakeLists.txt looks for this word. */
#define REPLACE(result, name)                                                                      \
    extern __typeof__(name) __real_##name, __wrap_##name;                                          \
    result __wrap_##name

/* ---- machines.c. Rates are per second, in bytes or multiply-adds, and times are seconds. ---- */

enum { MOST_CARDS = 8 };
#define GIB 0x1p30

typedef struct card_rates {
    const char *name;
    int architecture, multiprocessors; /* 89 for sm_89, or 1100 for gfx1100. */
    double memory, bandwidth;
    double integers, halves, floats; /* Quantized products, attention, and f32 products. */
    double gap, ramp; /* Between two kernels, and for one to fill and drain the card. */
    double link;      /* To the host, each way. */
    double peer;      /* To another card; 0 if that goes through the host. */
    double signal;    /* For a kernel's store to be seen by a kernel on another card. */
    double collective, collective_step, collective_rate; /* A step is for each further card. */
    double launch, graph_node; /* The host's time for a kernel, alone and in a graph. */
} card_rates;

typedef struct host_rates {
    int cores;
    double memory, bandwidth;
    double integers, floats, values, copies; /* Of one core. Values are those of vector ops. */
} host_rates;

typedef struct delays {
    double call, dispatch, capture, deal;         /* The host's. */
    double start, copy, staged_copy, follow, job; /* A card's. */
    double notice, wake, yield, barrier, doze;    /* The threads'. */
} delays;

typedef struct machine_rates {
    const char *name;
    int cards;
    card_rates card;
    host_rates host;
    delays delay;
    const char *without; /* Optional: "pinning", "collectives" or "sharing" of experts. */
} machine_rates;

extern machine_rates machine; /* The program sets this before all else. */

bool choose_machine(const char *name);

/* ---- threads.c ---- */

double now(void);
void spend(double seconds);
void spend_until(double time);

/* Sleeps until another fiber wakes that address, or until the deadline, which gives false. */
bool sleep_on(const void *address, double deadline);
void wake(const void *address, double delay);

/* A lock that is had in the order of asking. Starts as zeros. */
typedef struct turns {
    unsigned asked, served;
} turns;

void take_turn(turns *t);
void end_turn(turns *t, double delay);

void *start_fiber(void *(*body)(void *), void *argument);
int *current_card(void); /* Each fiber has its own. */

void *zeroed(size_t size); /* Or aborts. */
__attribute__((noreturn, format(printf, 1, 2))) void give_up(const char *format, ...);

/* ---- memory.c ---- */

/* Something that carries bytes, one slice at a time. */
typedef struct channel {
    double rate, free_at;
} channel;

extern bool loading; /* Weights are being loaded, of which next to nothing is really done. */

/* Takes at least `seconds`, and longer if RAM or the link, which may be NULL, cannot keep up. */
void carry(double bytes, double seconds, channel *link);

enum { ON_HOST = -1 };

uint64_t allocate_on(int card, size_t size); /* 0 if it is full. */
void release_on_card(uint64_t address);
double used_on(int card);
int card_of(uint64_t address);
void pin_range(const void *data, size_t size);
bool is_pageable(uint64_t address);
void move_bytes(void *to, const void *from, size_t size); /* Unless they are many, and zeros. */

/* ---- routing.c ---- */

extern bool skewed_routing;

double popularity(int rank, int experts); /* An expert's share of all choices; 0 is the busiest. */
/* `key` tells a card's routers apart. A batch's rows must come in order. */
void choose_experts(int card, uint64_t key, int experts, int row, int rows, int32_t *ids,
                    int count);

/* ---- cpu.c ---- */

void compute(double seconds); /* On one core: the caller's, or within a task, one of the pool's. */

/* ---- timeline.c ---- */

/* `what` has kept a lane busy from `start` until now. Both strings must last. */
void note(int card, const char *lane, const char *what, double start);
void begin_timeline(FILE *trace); /* Forgets all so far. The file, if any, gets every event. */
void end_timeline(FILE *summary); /* Prints each lane's busy share, and what took it. */
