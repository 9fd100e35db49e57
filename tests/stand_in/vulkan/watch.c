/* Runs a dispatch a group at a time, and judges its notes. It objects to an access outside every
 * buffer, and to one that is less aligned than the shader promised. The ranges that were read and
 * written go to the trace, where tests/e2e/commands.py judges the barriers between commands. */
#include <sys/mman.h>

#include "shim.h"

typedef LIST(buffer *) buffers;

bool object(const char *kernel, const event *e, const char *why)
{
    static const char *const verbs[] = {"reads", "writes", "updates"};
    const note a = e->what;
    char where[96];
    if (a.is_shared)
        (void)snprintf(where, sizeof where, "%u of shared variable %u, which has %u",
                       (unsigned)a.offset, (unsigned)a.variable, (unsigned)a.room);
    else (void)snprintf(where, sizeof where, "%#lx", (unsigned long)a.address);
    complain("in %s, thread %u of group %u %s %u bytes at %s, %s", kernel, e->thread, e->group,
             verbs[a.kind], (unsigned)a.size, where, why);
    return false;
}

/* Takes a thread's notes up to its next barrier. Returns that, or NULL at their end. */
static note *take_accesses(events *log, uint32_t group, uint32_t thread, note **next)
{
    for (; (*next)->bits && (*next)->kind <= ATOMIC; (*next)++->bits = 0)
        APPEND(*log, (event){**next, group, thread});
    if (*next >= NOTES[thread + 1]) complain("a thread does too much to be watched");
    return (*next)->bits ? *next : NULL;
}

/* Puts the notes of a group's threads in an order in which they could have happened. */
static void take_notes(events *log, uint32_t group)
{
    note *next[MOST_THREADS], *barrier;
    uint32_t threads = 0;
    for (; threads < MOST_THREADS && NOTES[threads]->bits; threads++)
        next[threads] = NOTES[threads];
    do {
        barrier = NULL;
        for (uint32_t t = 0; t < threads; t++) {
            note *stop = take_accesses(log, group, t, &next[t]);
            if (stop && (!barrier || stop->kind == SUBGROUP_BARRIER)) barrier = stop;
        }
        const uint32_t kind = barrier ? barrier->kind : READ;
        for (uint32_t t = 0; barrier && t < threads; t++) {
            if (!next[t]->bits || next[t]->kind != kind) continue;
            APPEND(*log, (event){*next[t], group, t});
            next[t]++->bits = 0;
        }
    } while (barrier);
}

static void run_groups(const device *d, launch one, events *log)
{
    static bool mapped;
    if (!mapped && mmap(NOTES, MOST_THREADS * sizeof *NOTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != NOTES)
        abort();
    mapped = true;
    const uint32_t x = one.grid[0], y = one.grid[1], z = one.grid[2];
    for (uint32_t group = 0; group < x * y * z; group++) {
        memcpy(one.base, (uint32_t[]){group % x, group / x % y, group / x / y}, sizeof one.base);
        one.grid[0] = one.grid[1] = one.grid[2] = 1;
        run_alone(d, &one);
        take_notes(log, group);
    }
}

static void mark(buffer *b, const note *a, buffers *touched)
{
    const uint64_t first = a->address - b->address, end = first + a->size;
    if (!b->end) APPEND(*touched, b)->first = first;
    b->first = first < b->first ? first : b->first;
    b->end = end > b->end ? end : b->end;
    uint64_t **bits = &b->bits[a->kind != READ];
    if (!*bits) *bits = zeros(b->size / 64 + 1, sizeof **bits);
    for (uint64_t at = first; at < end; at = (at | 63) + 1)
        (*bits)[at / 64] |= (end - at < 64 ? (1ull << (end - at)) - 1 : ~0ull) << at % 64;
}

static void mark_all(const queue *q, const char *name, const events *log, buffers *touched)
{
    buffer *b = NULL;
    bool sound = true;
    EACH (e, *log) {
        const note a = e->what;
        if (a.kind > ATOMIC || a.is_shared) continue;
        if (!b || a.address < b->address || a.address + a.size > b->address + b->size)
            b = buffer_at(q->device, a.address, a.size);
        if (b) mark(b, &a, touched);
        else if (sound) sound = object(name, e, "outside every buffer");
        if (sound && a.address % (1u << a.alignment))
            sound = object(name, e, "which is misaligned");
    }
}

/* Appends the ranges whose bits are set, and clears those. */
static void collect(const buffer *b, uint64_t *bits, ranges *out)
{
    for (uint64_t i = b->first / 64; bits && i <= b->end / 64; i++)
        while (bits[i]) {
            const uint64_t run = bits[i] & ~(bits[i] + (bits[i] & -bits[i])),
                           address = b->address + 64 * i + __builtin_ctzll(run);
            range *last = out->count ? &out->at[out->count - 1] : NULL;
            if (last && last->end == address) last->end += __builtin_popcountll(run);
            else APPEND(*out, (range){address, address + __builtin_popcountll(run)});
            bits[i] ^= run;
        }
}

static int by_address(const void *a, const void *b)
{
    const uint64_t x = (*(buffer *const *)a)->address, y = (*(buffer *const *)b)->address;
    return (x > y) - (x < y);
}

void watch_launch(const queue *q, const launch *l)
{
    events log = {0};
    buffers touched = {0};
    ranges used[2] = {0};
    run_groups(q->device, *l, &log);
    mark_all(q, l->pipeline->name, &log, &touched);
    if (touched.count) qsort(touched.at, touched.count, sizeof *touched.at, by_address);
    EACH (b, touched) {
        for (int kind = READ; kind <= WRITE; kind++) collect(*b, (*b)->bits[kind], &used[kind]);
        note_use(*b, q);
        (*b)->end = 0;
    }
    find_races(l, &log, &used[WRITE]);
    for (int kind = READ; kind <= WRITE; kind++) {
        EACH (r, used[kind])
            trace(q->device, "%s %lu %lu", kind ? "write" : "read", r->start, r->end - r->start);
        free(used[kind].at);
    }
    free(touched.at);
    free(log.at);
}
