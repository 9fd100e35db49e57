/* When commands run. A late stream runs nothing until something waits for it, and then only that
 * far, which shows a missing wait for an input. An eager one runs all that it can at once. A mix of
 * the two shows a buffer that is overwritten before a slower stream has read it. */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "driver/driver.h"

stream *streams;

void append(queue *q, const command *c)
{
    const bool has_arguments = c->kind == LAUNCH || c->kind == MEETING;
    const size_t size = offsetof(command, arguments) + (has_arguments ? c->size : 0);
    command *copy = memcpy(allocate_zeroed(size), c, size);
    copy->next = NULL;
    copy->launch.arguments = copy->arguments;
    if (c->moment) c->moment->holders++;
    *(q->first ? &q->last->next : &q->first) = copy;
    q->last = copy;
}

void let_go(moment *m)
{
    if (m && --m->holders == 0) free(m);
}

static void drop_first(queue *q)
{
    command *c = q->first;
    q->first = c->next;
    if (c->kind == LAUNCH) settings.run(NULL, &c->launch);
    let_go(c->moment);
    free(c);
}

void empty(queue *q)
{
    while (q->first) drop_first(q);
}

void trace_command(const command *c, const char *launch)
{
    const uint32_t *grid = c->launch.grid;
    if (c->kind == COPY) trace(current, "copy %s %zu", c->name, c->size);
    else if (c->kind == FILL) trace(current, "fill %zu", c->size);
    else if (c->kind == MEETING) trace(current, "meet %s", c->name);
    else if (c->kind == MARK || c->kind == FOLLOW)
        trace(current, c->kind == MARK ? "mark" : "follow");
    else
        trace(current, "%s %s %u %u %u", launch, c->launch.kernel->name, grid[0], grid[1], grid[2]);
}

static void allow_devices(unsigned mask)
{
    for (int i = 0; i < settings.n_devices; i++) allow(&devices[i], mask >> i & 1);
}

bool run(device *d, command *c)
{
    static uint64_t launches;
    stand_in_outcome outcome = ENDED;
    allow_devices(c->kind == LAUNCH ? d->peers | 1u << d->number : ~0u);
    if (c->kind == COPY) memcpy((void *)c->to, (const void *)c->from, c->size);
    else if (c->kind == FILL) memset((void *)c->to, (int)c->from, c->size);
    else if (!c->begun && ++launches == settings.lose_at) d->error = LAUNCH_FAILED;
    else outcome = settings.run(&c->launch, c->next && c->next->overlaps ? &c->next->launch : NULL);
    allow_devices(0);
    c->begun = true;
    if (outcome == WROTE) announce();
    return outcome == ENDED;
}

static void reach(moment *m)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    m->seconds = (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
    m->stream = NULL;
}

/* Does the next command, unless it must wait. A lost device skips its work but reaches its marks,
 * so whatever follows one gets garbage, and no error. */
static bool attempt(stream *s)
{
    device *d = s->waiting.owner;
    command *c = s->waiting.first;
    bool done = true;
    if (c->kind == MARK) reach(c->moment);
    else if (d->error) done = true;
    else if (c->kind == FOLLOW) done = !c->moment->stream;
    else if (c->kind != MEETING) done = run(d, c);
    else allow_devices(~0u), done = c->attend(s, c), allow_devices(0);
    if (!done) return false;

    drop_first(&s->waiting);
    announce();
    return true;
}

/* Any kernel may write what another device's is waiting for. */
static bool may_meet(const stream *s)
{
    const command *c = s->waiting.first;
    while (c && c->kind != MEETING && c->kind != LAUNCH) c = c->next;
    return c != NULL;
}

/* Runs the next command of `s`, or of the stream that it follows. False if it waits to meet others.
 */
static bool advance(stream *s)
{
    while (!attempt(s)) {
        if (s->waiting.first->kind != FOLLOW) return false;
        s = s->waiting.first->moment->stream;
    }
    return true;
}

void nudge(stream *s)
{
    if (advance(s)) return;
    for (stream *other = streams; other; other = other->next)
        if (may_meet(other)) advance(other);
}

static bool gets_further(stream *s)
{
    const uint64_t before = announcements;
    nudge(s);
    return announcements != before;
}

static unsigned random_below(unsigned limit)
{
    settings.seed = settings.seed * 6364136223846793005u + 1442695040888963407u;
    return (unsigned)(settings.seed >> 33) % limit;
}

int choose_haste(void)
{
    static const int mixed[] = {0, 0, 1, 4, 4};
    return settings.order == MIXED ? mixed[random_below(5)] : settings.order == EAGER ? 4 : 0;
}

void start(stream *s, const command *first)
{
    for (const command *c = first; c; c = c->next) append(&s->waiting, c);
    announce();
    for (s = streams; s; s = s->next)
        if (s->haste > (int)random_below(4))
            while (s->waiting.first && gets_further(s)) {
            }
}

void await(moment *m)
{
    m->holders++;
    while (m->stream)
        if (!gets_further(m->stream)) sleep_until_news();
    let_go(m);
}

int finish(stream *s)
{
    while (s->waiting.first)
        if (!gets_further(s)) sleep_until_news();
    return s->waiting.owner->error;
}

void finish_streams(const device *d)
{
    for (stream *s = streams; s; s = s->next)
        if (s->waiting.owner == d) finish(s);
}
