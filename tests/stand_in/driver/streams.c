/* Streams, and what is legal while one is capturing. */
#include <stdlib.h>

#include "driver/driver.h"

enum { GLOBAL, THREAD_LOCAL, RELAXED };

int check_stream(const stream *s, const char *call)
{
    for (const stream *known = streams; known; known = known->next)
        if (known == s && s->waiting.owner == current) return SUCCESS;
    return refuse(INVALID_HANDLE, call, "the stream is not one of the current device's");
}

static int invalidate(stream *s, const char *call)
{
    s->invalidated = true;
    return refuse(CAPTURE_UNSUPPORTED, call, "this is illegal while a stream is capturing");
}

int check_plain_stream(stream *s, const char *call)
{
    TRY(check_stream(s, call));
    return s->captured ? invalidate(s, call) : SUCCESS;
}

int check_no_capture(const char *call)
{
    for (stream *s = streams; s; s = s->next)
        if (s->captured && s->mode != RELAXED &&
            (s->mode == GLOBAL || pthread_equal(s->capturer, pthread_self())))
            return invalidate(s, call);
    return SUCCESS;
}

int enqueue(stream *s, const command *c, const char *call)
{
    TRY(check_stream(s, call));
    if (s->invalidated) return CAPTURE_INVALIDATED;
    if (s->captured) {
        append(s->captured, c);
    } else {
        trace_command(c, "launch");
        start(s, c);
    }
    return SUCCESS;
}

int run_now(stream *s, command *c, const char *call)
{
    TRY(check_plain_stream(s, call));
    trace(current, "wait");
    TRY(finish(s));
    trace_command(c, NULL);
    run(current, c);
    return SUCCESS;
}

CALL(cuStreamCreate, hipStreamCreateWithFlags)(stream **out, unsigned flags)
{
    ENTER;
    REQUIRE(flags == 1, INVALID_VALUE, "the stand-in has only non-blocking streams");
    *out = allocate_zeroed(sizeof **out);
    **out = (stream){.next = streams, .waiting.owner = current, .haste = choose_haste()};
    streams = *out;
    return SUCCESS;
}

CALL(cuStreamDestroy_v2, hipStreamDestroy)(stream *s)
{
    ENTER_EVEN_IF_LOST;
    TRY(check_plain_stream(s, __func__));
    finish(s);
    stream **link = &streams;
    while (*link != s) link = &(*link)->next;
    *link = s->next;
    free(s);
    return current->error;
}

CALL(cuStreamSynchronize, hipStreamSynchronize)(stream *s)
{
    ENTER;
    TRY(check_plain_stream(s, __func__));
    trace(current, "wait");
    if (settings.one_queue) finish_streams(s->waiting.owner);
    return finish(s);
}

CALL(cuStreamBeginCapture_v2, hipStreamBeginCapture)(stream *s, int mode)
{
    ENTER;
    TRY(check_stream(s, __func__));
    REQUIRE(mode >= GLOBAL && mode <= RELAXED, INVALID_VALUE, "there is no such mode");
    REQUIRE(!s->captured, ILLEGAL_STATE, "the stream is already capturing");
    s->captured = allocate_zeroed(sizeof *s->captured);
    s->captured->owner = current;
    s->mode = mode;
    s->capturer = pthread_self();
    trace(current, "capture");
    return SUCCESS;
}

CALL(cuStreamEndCapture, hipStreamEndCapture)(stream *s, queue **out)
{
    ENTER_EVEN_IF_LOST;
    TRY(check_stream(s, __func__));
    REQUIRE(s->captured, ILLEGAL_STATE, "the stream is not capturing");
    REQUIRE(s->mode == RELAXED || pthread_equal(s->capturer, pthread_self()), CAPTURE_WRONG_THREAD,
            "another thread began the capture");
    const int result = s->invalidated ? CAPTURE_INVALIDATED : current->error;
    *out = result ? NULL : s->captured;
    if (result) empty(s->captured), free(s->captured);
    s->captured = NULL;
    s->invalidated = false;
    return result;
}
