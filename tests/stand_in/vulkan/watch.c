/* Judges the log of one dispatch. It objects to an access outside every buffer, to one that is
 * less aligned than the shader promised, and to two threads that use the same byte, one of them
 * writing, with nothing to order them. The ranges that were read and written go to the trace, where
 * tests/e2e/commands.py judges the barriers between commands. */
#include <sys/mman.h>

#include "shim.h"

/* Places in the log count from 1 here, so that 0 is none. */
typedef struct history {
    uint32_t write, first_read, last_read; /* The reads are those since the write. */
} history;

typedef struct range {
    uint64_t address, size;
    history *bytes;
} range;

typedef struct group {
    uint32_t barrier, memory_barrier, atomic; /* The latest of each. */
} group;

typedef LIST(range) ranges;
typedef LIST(buffer *) buffers;

static const char *const verbs[] = {"reads", "writes", "updates"};

void start_watching(void)
{
    static bool mapped;
    if (!mapped && mmap(LOG, sizeof *LOG, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0) != LOG)
        abort();
    mapped = true;
    LOG->count = 0;
}

static void mark(buffer *b, const access_entry *a, buffers *touched)
{
    const uint64_t first = a->address - b->address, end = first + a->size;
    if (!b->end) APPEND(*touched, b)->first = first;
    b->first = first < b->first ? first : b->first;
    b->end = end > b->end ? end : b->end;
    uint64_t **bits = &b->bits[a->kind != READ];
    if (!*bits && !(*bits = calloc(b->size / 64 + 1, sizeof **bits))) abort();
    for (uint64_t at = first; at < end; at = (at | 63) + 1)
        (*bits)[at / 64] |= (end - at < 64 ? (1ull << (end - at)) - 1 : ~0ull) << at % 64;
}

static void mark_all(const queue *q, const char *name, buffers *touched)
{
    buffer *b = NULL;
    bool strayed = false, misaligned = false;
    for (const access_entry *a = LOG->at; a < LOG->at + LOG->count; a++) {
        if (a->kind > ATOMIC) continue;
        if (!b || a->address < b->address || a->address + a->size > b->address + b->size)
            b = buffer_at(q->device, a->address, a->size);
        if (b) mark(b, a, touched);
        else if (!strayed)
            complain("%s %s %u bytes at %#lx, outside every buffer (group %u, thread %u)", name,
                     verbs[a->kind], a->size, a->address, a->group, a->thread);
        strayed |= !b;
        if (misaligned || !a->alignment || !(a->address & (a->alignment - 1))) continue;
        complain("%s %s %u bytes at %#lx, which is not a multiple of %u (group %u, thread %u)",
                 name, verbs[a->kind], a->size, a->address, a->alignment, a->group, a->thread);
        misaligned = true;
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
            if (last && last->address + last->size == address)
                last->size += __builtin_popcountll(run);
            else APPEND(*out, (range){address, __builtin_popcountll(run)});
            bits[i] ^= run;
        }
}

static int by_address(const void *a, const void *b)
{
    const uint64_t x = (*(buffer *const *)a)->address, y = (*(buffer *const *)b)->address;
    return (x > y) - (x < y);
}

/* The first range that ends after the address. */
static const range *first_after(const ranges *list, uint64_t address)
{
    size_t low = 0, high = list->count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (list->at[middle].address + list->at[middle].size > address) high = middle;
        else low = middle + 1;
    }
    return list->at + low;
}

/* Groups are ordered only by atomics, as when the last to count itself in does what is left. */
static bool races(uint32_t place, const access_entry *later, const group *groups)
{
    if (!place) return false;
    const access_entry *earlier = &LOG->at[place - 1];
    const group *g = &groups[later->group];
    if (earlier->kind == ATOMIC && later->kind == ATOMIC) return false;
    if (earlier->group != later->group)
        return g->atomic < place || groups[earlier->group].atomic < place;
    return earlier->thread != later->thread &&
           (earlier->kind == READ ? g->barrier : g->memory_barrier) < place;
}

/* Returns the place of an earlier access with which this one races at that byte, or 0. */
static uint32_t use(history *h, uint32_t place, const group *groups)
{
    const access_entry *a = &LOG->at[place - 1];
    if (races(h->write, a, groups)) return h->write;
    if (a->kind == READ) {
        *h = (history){h->write, h->first_read ? h->first_read : place, place};
        return 0;
    }
    if (races(h->first_read, a, groups)) return h->first_read;
    if (races(h->last_read, a, groups)) return h->last_read;
    *h = (history){place};
    return 0;
}

/* After a barrier, lavapipe goes on with the group's first thread. */
static void find_race(const char *name, const ranges *written, group *groups)
{
    for (uint32_t place = 1; place <= LOG->count; place++) {
        const access_entry *a = &LOG->at[place - 1];
        if (a->kind >= BARRIER && !a->thread) groups[a->group].barrier = place;
        if (a->kind == MEMORY_BARRIER && !a->thread) groups[a->group].memory_barrier = place;
        if (a->kind == ATOMIC) groups[a->group].atomic = place;
        const range *r = first_after(written, a->address);
        for (uint64_t at = a->address; at < a->address + a->size; at++) {
            if (r != written->at + written->count && at == r->address + r->size) r++;
            if (r == written->at + written->count || a->address + a->size <= r->address) break;
            const uint32_t other =
                at < r->address ? 0 : use(&r->bytes[at - r->address], place, groups);
            if (!other) continue;
            const access_entry *b = &LOG->at[other - 1];
            complain("%s has a race at %#lx: thread %u of group %u %s it (%u bytes), and thread %u "
                     "of group %u %s it (%u bytes)",
                     name, at, b->thread, b->group, verbs[b->kind], b->size, a->thread, a->group,
                     verbs[a->kind], a->size);
            return;
        }
    }
}

void judge_log(const queue *q, const launch *l)
{
    const char *name = l->pipeline->name;
    if (LOG->count > LOG_ENTRIES) {
        complain("%s does too much to be watched", name);
        return;
    }
    buffers touched = {0};
    ranges used[2] = {0};
    mark_all(q, name, &touched);
    if (touched.count) qsort(touched.at, touched.count, sizeof *touched.at, by_address);
    EACH (b, touched) {
        for (int kind = READ; kind <= WRITE; kind++) collect(*b, (*b)->bits[kind], &used[kind]);
        note_use(*b, q);
        (*b)->end = 0;
    }
    uint32_t last = 0;
    for (uint32_t i = 0; i < LOG->count; i++)
        last = LOG->at[i].group > last ? LOG->at[i].group : last;
    group *groups = calloc((size_t)last + 1, sizeof *groups);
    EACH (r, used[WRITE])
        if (!(r->bytes = calloc(r->size, sizeof *r->bytes))) abort();
    if (!groups) abort();
    find_race(name, &used[WRITE], groups);
    for (int kind = READ; kind <= WRITE; kind++) {
        EACH (r, used[kind]) {
            trace(q->device, "%s %lu %lu", kind == READ ? "read" : "write", r->address, r->size);
            free(r->bytes);
        }
        free(used[kind].at);
    }
    free(groups);
    free(touched.at);
}
