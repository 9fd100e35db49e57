/* Finds two threads of a dispatch that use the same byte, one of them writing, with nothing to
 * order them; and any use of shared memory that is out of its variable's bounds. */
#include "shim.h"

enum { SHARED_VARIABLES = 128 };

/* Places in the log count from 1 here, so that 0 is none. */
typedef struct history {
    uint32_t write, first_read, last_read; /* The reads are those since the write. */
} history;

typedef struct walk {
    const char *name;
    const event *log;
    const ranges *written;
    history **buffers, *shared[SHARED_VARIABLES]; /* Of each byte, by range and by variable. */
    uint32_t *atomics;                            /* Each group's latest. */
    uint32_t start, barrier, memory_barrier;      /* Of the group that is running. */
    uint32_t lanes, subgroup_barriers[MOST_THREADS];
} walk;

/* Groups are ordered only by atomics, as when the last to count itself in does what is left. */
static bool races(const walk *w, uint32_t place, const event *later)
{
    if (!place) return false;
    const event *earlier = &w->log[place - 1];
    if (earlier->what.kind == ATOMIC && later->what.kind == ATOMIC) return false;
    if (earlier->group != later->group)
        return w->atomics[later->group] < place || w->atomics[earlier->group] < place;
    if (earlier->thread == later->thread) return false;
    if (earlier->what.kind != READ && !earlier->what.is_shared) return w->memory_barrier < place;
    return w->barrier < place && (w->subgroup_barriers[later->thread] < place ||
                                  earlier->thread / w->lanes != later->thread / w->lanes);
}

static bool use(const walk *w, history *h, uint32_t place)
{
    const event *e = &w->log[place - 1];
    const bool reads = e->what.kind == READ;
    const uint32_t earlier[] = {h->write, h->first_read, h->last_read};
    for (int i = 0; i < (reads ? 1 : 3); i++)
        if (races(w, earlier[i], e))
            return object(w->name, &w->log[earlier[i] - 1], "and with nothing between,") ||
                   object(w->name, e, "which is a race");
    if (reads) *h = (history){h->write, h->first_read ? h->first_read : place, place};
    else *h = (history){place};
    return true;
}

static bool use_shared(walk *w, uint32_t place)
{
    const event *e = &w->log[place - 1];
    const note a = e->what;
    history **bytes = &w->shared[a.variable];
    if (a.offset + a.size > a.room) return object(w->name, e, "past its end");
    if (!*bytes) *bytes = zeros(a.room, sizeof **bytes);
    for (history *h = *bytes + a.offset, *end = h + a.size; h < end; h++) {
        if (h->write < w->start && h->last_read < w->start) *h = (history){0};
        if (!use(w, h, place)) return false;
    }
    return true;
}

static bool use_buffer(const walk *w, uint32_t place)
{
    const uint64_t start = w->log[place - 1].what.address,
                   end = start + w->log[place - 1].what.size;
    const range *list = w->written->at;
    size_t i = 0;
    for (size_t high = w->written->count; i < high;) {
        const size_t middle = (i + high) / 2;
        if (list[middle].end > start) high = middle;
        else i = middle + 1;
    }
    for (; i < w->written->count && list[i].start < end; i++)
        for (uint64_t at = start; at < end; at++)
            if (at >= list[i].start && at < list[i].end &&
                !use(w, &w->buffers[i][at - list[i].start], place))
                return false;
    return true;
}

static bool step(walk *w, uint32_t place)
{
    const event *e = &w->log[place - 1];
    const note a = e->what;
    if (place == 1 || e->group != e[-1].group) w->start = place;
    if (a.kind == ATOMIC && !a.is_shared) w->atomics[e->group] = place;
    if (a.kind <= ATOMIC) return a.is_shared ? use_shared(w, place) : use_buffer(w, place);
    if (a.kind == SUBGROUP_BARRIER) w->lanes = a.size, w->subgroup_barriers[e->thread] = place;
    else w->barrier = place;
    if (a.kind == MEMORY_BARRIER) w->memory_barrier = place;
    return true;
}

void find_races(const launch *l, const events *log, const ranges *written)
{
    walk w = {l->pipeline->name, log->at, written, .lanes = 1};
    w.buffers = zeros(written->count + 1, sizeof *w.buffers);
    w.atomics = zeros((size_t)l->grid[0] * l->grid[1] * l->grid[2] + 1, sizeof *w.atomics);
    for (size_t i = 0; i < written->count; i++)
        w.buffers[i] = zeros(written->at[i].end - written->at[i].start, sizeof(history));
    for (uint32_t place = 1; place <= log->count && step(&w, place);) place++;
    for (size_t i = 0; i < written->count; i++) free(w.buffers[i]);
    for (int i = 0; i < SHARED_VARIABLES; i++) free(w.shared[i]);
    free(w.buffers);
    free(w.atomics);
}
