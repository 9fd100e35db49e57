/* Follows the requests behind one exchange, and tells its dialect what happens. */
#include "server/generation/generation.h"

#include <math.h>

#include "base/memory.h"
#include "base/os/clock.h"
#include "base/os/socket.h"

enum {
    WAIT_MS = 25,     /* Between looks at whether the client is still there. */
    MOST_AT_ONCE = 64 /* Events of one choice, before the others and the client get their turn. */
};

/* Between writes to a peer that has stopped sending, which alone show whether it has left. */
static const double PROBE_SECONDS = 0.25;

/* Calls a dialect's hook, if this is a stream and it has one. */
#define CALL_HOOK(hook, g, ...)                                                                    \
    do {                                                                                           \
        if ((g)->streams && (g)->dialect->hook) (g)->dialect->hook(g, ##__VA_ARGS__);              \
    } while (0)

static void fail(generation *g, int status, const char *message)
{
    g->finished = g->failed = true;
    if (!g->streams) {
        exchange_refuse(g->x, status, "%s", message);
        return;
    }
    log_refusal(g->x, status);
    cria_thread_meter = NULL;
    if (g->dialect->fail) g->dialect->fail(g, status, message);
    else send_data(g, exchange_error(g->x, status, message));
}

/* The part that more text may join. A call is whole at once, and so is never open. */
static part *open_part(const choice *c)
{
    part *last = c->n_parts ? &c->parts[c->n_parts - 1] : NULL;
    return last && last->kind != CRIA_EVENT_CALL ? last : NULL;
}

static void add_text(generation *g, choice *c, const cria_event *event)
{
    const bool is_call = event->kind == CRIA_EVENT_CALL;
    part *p = open_part(c);
    if (!p || p->kind != event->kind) {
        if (p) CALL_HOOK(close_part, g, p);
        if (!cria_grow(&c->parts, &c->capacity, c->n_parts + 1, sizeof *c->parts)) {
            g->x->out.failed = true;
            return;
        }
        p = &c->parts[c->n_parts++];
        *p = (part){c, event->kind};
        if (is_call) p->name = cria_json_string(cria_text_of(event->name));
        c->n_calls += is_call;
        make_id(p->id);
        CALL_HOOK(open_part, g, p);
    }
    cria_buffer_add(&p->text, event->text, event->size);
    g->x->out.failed |= p->text.failed;
    json_t *text = g->streams ? json_stringn(event->text, event->size) : NULL;
    CALL_HOOK(delta, g, p, text);
    json_decref(text);
    if (is_call) CALL_HOOK(close_part, g, p);
}

static void log_totals(const generation *g)
{
    const cria_event sum = generation_totals(g);
    server_log("%s: %d prompt tokens, %d from the cache, in %.2f s; %d generated in %.2f s",
               g->x->route->path, sum.prompt_tokens, sum.cached_tokens, sum.prompt_seconds,
               sum.generated_tokens, sum.generation_seconds);
}

static void end_choice(generation *g, choice *c)
{
    if (c->totals.finish == CRIA_FINISH_CANCELLED) {
        /* Only a dialect's own limit cancels and reads on. */
        c->totals.finish = CRIA_FINISH_LENGTH;
    } else if (c->totals.status != CRIA_OK) {
        fail(g, http_status_of(c->totals.status), c->totals.text);
        return;
    }
    if (open_part(c)) CALL_HOOK(close_part, g, open_part(c));
    g->finished = ++g->n_done == g->n_choices;
    CALL_HOOK(end_choice, g, c);
    if (!g->finished) return;
    log_totals(g);
    if (!g->streams) g->dialect->answer(g);
    CALL_HOOK(end, g);
}

/* Returns whether there was an event. */
static bool take_event(generation *g, choice *c, int timeout_ms)
{
    if (g->finished || c->totals.kind == CRIA_EVENT_DONE) return false;
    const cria_event *event = cria_request_next(c->request, timeout_ms);
    if (!event || g->x->meter->refusal) return false;
    c->totals = *event;
    switch (event->kind) {
    case CRIA_EVENT_TOKEN:
        if (g->dialect->token) json_array_append_new(c->tokens, g->dialect->token(g, c, event));
        break;
    case CRIA_EVENT_REASONING:
    case CRIA_EVENT_CONTENT:
    case CRIA_EVENT_CALL: add_text(g, c, event); break;
    case CRIA_EVENT_EMBEDDING:
        cria_buffer_add(&c->embedding, event->embedding, event->count * sizeof(float));
        g->x->out.failed |= c->embedding.failed;
        break;
    case CRIA_EVENT_DONE: end_choice(g, c); break;
    default: break;
    }
    return true;
}

/* An unstreamed answer to a silent peer begins with spaces, which JSON allows. */
static void keep_alive(generation *g, bool probe)
{
    const double now = cria_clock(), heartbeat = g->x->server->options.heartbeat;
    cria_buffer *out = &g->x->out;
    if (!g->streams && !probe) return;
    if (!out->size && now - g->last_sent >= (probe ? fmin(PROBE_SECONDS, heartbeat) : heartbeat)) {
        g->incremental = true;
        if (!g->streams) cria_buffer_add_byte(out, ' ');
        else if (g->dialect->heartbeat) g->dialect->heartbeat(g);
        else cria_buffer_add_string(out, ": keep-alive\n\n");
    }
    if (out->size) g->last_sent = now;
}

static void take_events(generation *g)
{
    bool any = false;
    choice *waiting = NULL;
    for (choice *c = g->choices; c < g->choices + g->n_choices; c++) {
        for (int i = 0; i < MOST_AT_ONCE && take_event(g, c, 0); i++) any = true;
        if (!waiting && c->totals.kind != CRIA_EVENT_DONE) waiting = c;
    }
    if (!any && waiting) take_event(g, waiting, WAIT_MS);
}

void generation_advance(generation *g)
{
    exchange *x = g->x;
    const cria_peer client = cria_socket_peer(x->socket);
    if (client == CRIA_PEER_GONE) {
        server_log("%s: the client closed the connection", x->route->path);
        g->finished = true;
        return;
    }
    if (x->server->stopping) fail(g, 503, "the server is shutting down");
    take_events(g);
    if (!g->finished) keep_alive(g, client == CRIA_PEER_SILENT);

    cria_error why;
    const int memory_status = g->failed ? 0 : exchange_memory_status(x, &why);
    if (!memory_status) return;
    cria_buffer_free(&x->out); /* It may end within an event. */
    fail(g, memory_status, why.message);
}

cria_status handle_generation(exchange *x, cria_error *err)
{
    const cria_status status = generation_start(x, err);
    generation *g = x->generation;
    if (status != CRIA_OK && !(x->overflow && g->streams && g->dialect->streams_overflow))
        return status;

    g->last_sent = cria_clock();
    CALL_HOOK(begin, g);
    if (status != CRIA_OK) fail(g, http_status_of(status), err->message);
    if (x->meter->refusal || x->out.failed) return cria_fail_memory(err);
    x->meter->baseline = x->meter->held;
    g->incremental = g->streams;
    if (g->streams) x->type = "text/event-stream; charset=utf-8";
    while (!g->incremental && !g->finished) generation_advance(g);
    return CRIA_OK;
}
