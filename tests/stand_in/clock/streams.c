/* A card has one engine for copies in each direction, which does them whole and in the order of
 * their coming. Kernels that read or write the host's memory share the link with those. */
#include "clock/streams.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DEEPEST_QUEUE = 1024 }; /* Calls. A driver makes the host wait beyond about so many. */
enum { DOWN, UP };

struct stream {
    int card;
    graph waiting, *captured;
    long queued, done; /* Commands. */
};

static struct {
    turns engines[2], multiprocessors;
    channel links[2];
    long meetings;
    uint64_t piece; /* Of its latest collective. */
} cards[MOST_CARDS];

void cross_link(int card, bool up, double bytes)
{
    cards[card].links[up].rate = machine.card.link;
    carry(bytes, 0, &cards[card].links[up]);
}

void meet(int card, int ranks)
{
    const long own = ++cards[card].meetings;
    wake(&cards->meetings, 0);
    for (int other = 0; other < ranks; other++)
        while (cards[other].meetings < own) sleep_on(&cards->meetings, INFINITY);
}

static void copy_with_host(int card, bool up, double bytes)
{
    take_turn(&cards[card].engines[up]);
    const double start = now();
    spend(machine.delay.copy);
    cross_link(card, up, bytes);
    note(card, up ? "uploads" : "downloads", "copy", start);
    end_turn(&cards[card].engines[up], 0);
}

/* Through the host it goes in pieces, so that the two links work at once. */
static void copy_between(int to, int from, double bytes)
{
    const card_rates *card = &machine.card;
    take_turn(&cards[to].engines[UP]);
    const double start = now();
    if (card->peer) {
        spend(machine.delay.copy + bytes / card->peer);
    } else {
        spend(machine.delay.staged_copy);
        cross_link(from, DOWN, fmin(bytes, 1 << 20));
        cross_link(to, UP, bytes);
    }
    note(to, "uploads", "copy from a card", start);
    end_turn(&cards[to].engines[UP], 0);
}

static void copy(const command *c)
{
    const int to = card_of(c->to), from = card_of(c->from);
    const double bytes = (double)c->size;
    if (to == from) spend(machine.delay.copy + 2 * bytes / machine.card.bandwidth);
    else if (to == ON_HOST) copy_with_host(from, DOWN, bytes);
    else if (from == ON_HOST) copy_with_host(to, UP, bytes);
    else copy_between(to, from, bytes);
    move_bytes((void *)c->to, (const void *)c->from, c->size);
}

static void fill(int card, const command *c)
{
    const double start = now();
    spend(machine.card.gap + (double)c->size / machine.card.bandwidth);
    if (c->size <= 64 << 10) memset((void *)c->to, (int)c->from, c->size);
    note(card, "kernels", "fill", start);
}

/* Kernels of two streams take turns. */
static void launch(int card, const command *c)
{
    take_turn(&cards[card].multiprocessors);
    const double start = now();
    spend((c->overlaps ? 0 : machine.card.gap) + machine.card.ramp);
    c->kernel->run(card, c);
    note(card, "kernels", c->kernel->name, start);
    end_turn(&cards[card].multiprocessors, 0);
}

static void all_gather(int card, const command *c)
{
    const card_rates *rates = &machine.card;
    cards[card].piece = c->from;
    meet(card, c->ranks);
    for (int r = 0; r < c->ranks && loading; r++) /* The library is tried on real numbers. */
        move_bytes((void *)(c->to + r * c->size), (const void *)cards[r].piece, c->size);
    const double start = now();
    spend(rates->collective +
          (c->ranks - 1) * (rates->collective_step + (double)c->size / rates->collective_rate));
    note(card, "kernels", "all-gather", start);
}

static void wait_for(point *p, double delay)
{
    while (!p->reached) sleep_on(p, INFINITY);
    spend_until(p->time + delay);
}

static void perform(int card, const command *c)
{
    switch (c->kind) {
    case LAUNCH: launch(card, c); break;
    case COPY: copy(c); break;
    case FILL: fill(card, c); break;
    case FOLLOW: wait_for(c->point, machine.delay.follow); break;
    case ALL_GATHER: all_gather(card, c); break;
    case MARK:
        *c->point = (point){true, now()};
        wake(c->point, 0);
        break;
    }
}

static void *run_stream(void *argument)
{
    for (stream *s = argument;;) {
        while (!s->waiting.first) sleep_on(&s->waiting, INFINITY);
        command *c = s->waiting.first;
        spend_until(c->ready);
        perform(s->card, c);
        s->waiting.first = c->next;
        s->waiting.count -= c->ready > 0;
        free(c);
        s->done++;
        wake(s, 0);
    }
    return NULL;
}

stream *open_stream(int card)
{
    stream *s = zeroed(sizeof *s);
    s->card = card;
    start_fiber(run_stream, s);
    return s;
}

static command *append(graph *g, const command *c, const void *arguments)
{
    const size_t size = c->kernel ? c->kernel->argument_size : 0;
    command *own = zeroed(sizeof *c + size);
    *own = *c;
    own->next = NULL;
    if (size) memmove(own->arguments, arguments, size);
    *(g->first ? &g->last->next : &g->first) = own;
    return g->last = own;
}

/* Queues a list of commands as one call, of which the first is `ready` and counts. */
static void queue_call(stream *s, const command *c, const void *arguments, double seconds)
{
    while (s->waiting.count == DEEPEST_QUEUE) sleep_on(s, INFINITY);
    const double start = now();
    spend(seconds);
    note(s->card, "its host", "calls", start);
    append(&s->waiting, c, arguments)->ready = now() + machine.delay.start;
    s->waiting.count++;
    for (s->queued++; (c = c->next); s->queued++) append(&s->waiting, c, c->arguments);
    wake(&s->waiting, 0);
}

void enqueue(stream *s, const command *c, const void *arguments)
{
    const bool launches = c->kind == LAUNCH || c->kind == ALL_GATHER;
    if (!s->captured) {
        queue_call(s, c, arguments, launches ? machine.card.launch : machine.delay.call);
        return;
    }
    append(s->captured, c, arguments);
    s->captured->count++;
    spend(machine.delay.capture);
}

void finish_stream(stream *s)
{
    const long end = s->queued;
    if (s->done >= end) return;
    while (s->done < end) sleep_on(s, INFINITY);
    spend(machine.delay.notice);
}

void await_point(point *p)
{
    wait_for(p, machine.delay.notice);
}

void begin_graph(stream *s)
{
    s->captured = zeroed(sizeof *s->captured);
}

graph *end_graph(stream *s)
{
    graph *g = s->captured;
    s->captured = NULL;
    return g;
}

/* The card starts on the first kernel while the host goes through the others. */
void launch_graph(stream *s, const graph *g)
{
    queue_call(s, g->first, g->first->arguments, machine.card.launch);
    spend(g->count * machine.card.graph_node);
}
