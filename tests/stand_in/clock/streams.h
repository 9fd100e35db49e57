/* The cards' streams, each a fiber that does its commands in turn. */
#pragma once

#include "clock/clock.h"

typedef struct stream stream;
typedef struct command command;

/* Does what the host could notice of a launch, and spends its time but for the gap and the ramp. */
typedef void kernel_timer(int card, const command *launch);

typedef struct kernel {
    char name[64];
    size_t argument_size;
    kernel_timer *run;
} kernel;

/* One setting of a mark. */
typedef struct point {
    bool reached;
    double time;
} point;

struct command {
    command *next;
    enum { LAUNCH, COPY, FILL, MARK, FOLLOW, ALL_GATHER } kind;
    double ready; /* It starts no sooner. */
    uint64_t to, from, size;
    point *point;
    int ranks;
    const kernel *kernel;
    unsigned grid[3];
    bool overlaps; /* The launch begins while the one before it ends. */
    _Alignas(16) char arguments[];
};

typedef struct graph {
    command *first, *last;
    int count;
} graph;

/* ---- streams.c. The host pays for these calls, and may block in them. ---- */

stream *open_stream(int card);
void enqueue(stream *s, const command *c, const void *arguments);
void finish_stream(stream *s);
void await_point(point *p);

void begin_graph(stream *s);
graph *end_graph(stream *s);
void launch_graph(stream *s, const graph *g);

/* For a card's fiber: moves bytes over its link to the host. */
void cross_link(int card, bool up, double bytes);
/* Returns once cards 0 to ranks - 1 have all come here as often as this one. */
void meet(int card, int ranks);

/* ---- kernels.c ---- */

const kernel *find_kernel(const char *name);
