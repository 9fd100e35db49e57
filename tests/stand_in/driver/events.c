/* Events. Whatever waits for one takes the moment that it was last set to. None may be used in a
 * capture, where it would mean something else. */
#include <stdlib.h>

#include "driver/driver.h"

enum { BLOCKING = 1, UNTIMED = 2 };

typedef struct event {
    struct event *next;
    device *owner;
    bool timed;
    moment *moment; /* These two are NULL until it is recorded. */
    const stream *stream;
} event;

static event *events;

static event **find(const event *e)
{
    event **link = &events;
    while (*link && *link != e) link = &(*link)->next;
    return link;
}

/* HIP refuses an event while its stream is capturing, though it was recorded before. */
static int check_event(const event *e, const char *call)
{
    if (!*find(e)) return refuse(INVALID_HANDLE, call, "there is no such event");
    for (const stream *s = streams; s; s = s->next)
        if (HIP && s == e->stream && s->captured)
            return refuse(CAPTURE_ISOLATION, call, "the event's stream is capturing");
    return SUCCESS;
}

static bool is_pending(const event *e)
{
    return e->moment && e->moment->stream;
}

CALL(cuEventCreate, hipEventCreateWithFlags)(event **out, unsigned flags)
{
    ENTER;
    REQUIRE(flags <= (BLOCKING | UNTIMED), INVALID_VALUE, "unknown flags");
    *out = allocate_zeroed(sizeof **out);
    **out = (event){events, current, !(flags & UNTIMED)};
    events = *out;
    return SUCCESS;
}

CALL(cuEventDestroy_v2, hipEventDestroy)(event *e)
{
    ENTER_EVEN_IF_LOST;
    event **link = find(e);
    REQUIRE(*link, INVALID_HANDLE, "there is no such event");
    *link = e->next;
    let_go(e->moment);
    free(e);
    return current->error;
}

CALL(cuEventRecord, hipEventRecord)(event *e, stream *s)
{
    ENTER;
    TRY(check_plain_stream(s, __func__));
    REQUIRE(*find(e) && e->owner == current, INVALID_HANDLE,
            "the event is not the stream's device's");
    let_go(e->moment);
    e->moment = allocate_zeroed(sizeof *e->moment);
    *e->moment = (moment){1, s};
    e->stream = s;
    return enqueue(s, &(command){.kind = MARK, .moment = e->moment}, __func__);
}

CALL(cuStreamWaitEvent, hipStreamWaitEvent)(stream *s, const event *e, unsigned flags)
{
    ENTER;
    TRY(check_plain_stream(s, __func__));
    TRY(check_event(e, __func__));
    REQUIRE(flags == 0, INVALID_VALUE, "the flags must be 0");
    if (!e->moment) return SUCCESS;
    return enqueue(s, &(command){.kind = FOLLOW, .moment = e->moment}, __func__);
}

/* Each question brings the answer one command nearer, so that polling ends. */
CALL(cuEventQuery, hipEventQuery)(const event *e)
{
    ENTER;
    TRY(check_no_capture(__func__));
    TRY(check_event(e, __func__));
    if (!is_pending(e)) return e->owner->error;
    nudge(e->moment->stream);
    return NOT_READY;
}

CALL(cuEventSynchronize, hipEventSynchronize)(const event *e)
{
    ENTER;
    TRY(check_no_capture(__func__));
    TRY(check_event(e, __func__));
    const device *owner = e->owner;
    trace(owner, "wait");
    if (e->moment) await(e->moment);
    return owner->error;
}

CALL(cuEventElapsedTime, hipEventElapsedTime)(float *out, const event *from, const event *to)
{
    ENTER;
    TRY(check_event(from, __func__));
    TRY(check_event(to, __func__));
    REQUIRE(from->timed && to->timed && from->moment && to->moment && from->owner == to->owner,
            INVALID_HANDLE, "these are not timed, recorded events of one device");
    REQUIRE(!is_pending(from) && !is_pending(to), NOT_READY, "an event has not been reached");
    *out = (float)(1e3 * (to->moment->seconds - from->moment->seconds));
    return SUCCESS;
}
