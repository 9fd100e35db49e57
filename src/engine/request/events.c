/* The queue of events between the engine's thread and a request's caller. */
#include "engine/request/request.h"

#include <string.h>

#include "base/os/clock.h"

static void set_failure(cria_request *request, cria_status status)
{
    request->ended = false; /* A failure outranks an ordinary end. */
    cria_request_end(request, CRIA_FINISH_ERROR, cria_text_of(request->failure.message));
    request->done.status = status;
}

const cria_event *cria_request_next(cria_request *request, int timeout_ms)
{
    if (cria_check_process(request->config, &request->failure) != CRIA_OK) {
        set_failure(request, CRIA_BAD_INPUT);
        return &request->done;
    }
    if (!request->started) return NULL;
    cria_free(request->current);
    cria_mutex *lock = &request->queue->lock;
    const double deadline = cria_clock() + timeout_ms / 1000.0;
    cria_mutex_lock(lock);
    while (timeout_ms != 0 && !request->first && !request->finished) {
        if (timeout_ms < 0) cria_condition_wait(&request->ready, lock);
        else if (!cria_condition_wait_until(&request->ready, lock, deadline)) break;
    }
    const cria_event *event = request->finished ? &request->done : NULL;
    request->current = request->first;
    if (request->current) {
        request->first = request->current->next;
        event = &request->current->event;
    }
    cria_mutex_unlock(lock);
    if (event == &request->done) cria_request_free_buffers(request);
    return event;
}

/* An event that has nothing but its kind and the totals so far. */
static cria_event new_event(const cria_request *request, cria_event_kind kind)
{
    cria_event event = request->totals;
    const double now = cria_clock(), first = request->first_token_at;
    event.kind = kind;
    if (request->admitted_at > 0)
        event.prompt_seconds = (first > 0 ? first : now) - request->admitted_at;
    if (first > 0) event.generation_seconds = now - first;
    return event;
}

/* Copies bytes to *cursor, and moves it past them and `padding` bytes, which are already zero. */
static const void *append(char **cursor, const void *bytes, size_t size, size_t padding)
{
    const char *start = *cursor;
    if (size) memcpy(*cursor, bytes, size);
    *cursor += size + padding;
    return start;
}

void cria_request_emit(cria_request *request, const cria_event *event)
{
    const size_t top_size = event->top ? event->count * sizeof *event->top : 0;
    const size_t embedding_size = event->embedding ? event->count * sizeof(float) : 0;
    const size_t name_size = event->name ? strlen(event->name) : 0;
    cria_queued_event *queued =
        cria_alloc(1, sizeof *queued + top_size + embedding_size + event->size + name_size + 2);
    if (!queued) {
        request->out_of_memory = true;
        return;
    }
    cria_event *copy = &queued->event;
    char *cursor = (char *)(queued + 1);
    *copy = new_event(request, event->kind);
    copy->chosen = event->chosen;
    copy->count = event->count;
    copy->size = event->size;
    if (event->top) copy->top = append(&cursor, event->top, top_size, 0);
    if (event->embedding) copy->embedding = append(&cursor, event->embedding, embedding_size, 0);
    copy->text = append(&cursor, event->text, event->size, 1);
    copy->name = append(&cursor, event->name, name_size, 1);

    cria_mutex_lock(&request->queue->lock);
    if (request->first) request->last->next = queued;
    else request->first = queued;
    request->last = queued;
    request->published = request->totals;
    cria_condition_signal(&request->ready);
    cria_mutex_unlock(&request->queue->lock);
}

void cria_request_end(cria_request *request, cria_finish finish, cria_text text)
{
    if (request->ended) return;
    request->ended = true;
    cria_event *done = &request->done;
    *done = new_event(request, CRIA_EVENT_DONE);
    done->text = text.data;
    done->size = text.size;
    done->name = "";
    done->finish = finish;
    done->status = finish == CRIA_FINISH_CANCELLED ? CRIA_CANCELLED : CRIA_OK;
}

/* A request's own faults may quote it, so only its caller is told what they are. */
void cria_request_fail(cria_request *request, cria_status status, const cria_error *err)
{
    request->failure = *err;
    set_failure(request, status);
    cria_engine_log(request->config, CRIA_LOG_INFO, "request %lld failed: %s",
                    (long long)request->id,
                    status == CRIA_BAD_INPUT ? "it asks what cannot be done" : err->message);
}

void cria_request_emit_text(cria_request *request, cria_event_kind kind, cria_text text)
{
    if (text.size) cria_request_emit(request, &(cria_event){kind, text.data, text.size});
}

/* Stop strings apply to the content alone. */
void cria_request_emit_part(void *context, cria_reply_part part, cria_text text, const char *tool)
{
    cria_request *request = context;
    cria_stops *stops = &request->settings.stops;
    if (request->ended) return;
    cria_request_emit_text(request, CRIA_EVENT_CONTENT,
                           part == CRIA_REPLY_CONTENT ? cria_stops_feed(stops, text)
                                                      : cria_stops_flush(stops));
    if (stops->held.failed) request->out_of_memory = true;
    if (stops->found.data) cria_request_end(request, CRIA_FINISH_STOP, stops->found);
    if (part == CRIA_REPLY_REASONING) cria_request_emit_text(request, CRIA_EVENT_REASONING, text);
    if (part != CRIA_REPLY_CALL) return;
    cria_request_emit(request, &(cria_event){CRIA_EVENT_CALL, text.data, text.size, tool});
    request->calls++;
    if (!request->settings.parallel_calls)
        cria_request_end(request, CRIA_FINISH_CALLS, cria_text_of(""));
}
