/* Runs the requests behind one exchange, and tells its dialect what happens. */
#include "server/generation.h"

#include <openssl/rand.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/limits.h"
#include "base/macros.h"
#include "base/memory.h"

enum {
    WAIT_MS = 25,     /* Between looks at whether the client is still there. */
    MOST_AT_ONCE = 64 /* Events of one choice, before the others and the client get their turn. */
};

/* Calls a dialect's hook, if this is a stream and it has one. */
#define TELL(hook, g, ...)                                                                         \
    do {                                                                                           \
        if ((g)->streams && (g)->dialect->hook) (g)->dialect->hook(g, ##__VA_ARGS__);              \
    } while (0)

static void make_id(char id[ID_SIZE])
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz234567";
    unsigned char random[ID_SIZE] = {0};
    RAND_bytes(random, sizeof random);
    for (int i = 0; i < ID_SIZE - 1; i++) id[i] = letters[random[i] % 32];
    id[ID_SIZE - 1] = '\0';
}

/* Choices of one prompt take consecutive seeds, or they would all be the same. */
static cria_status open_choice(generation *g, json_t *body, cria_error *err)
{
    const server *s = g->x->server;
    choice *c = &g->choices[g->n_choices];
    c->index = g->n_choices++;
    const json_t *seed = field(body, "seed");
    if (!seed) seed = field(field(s->properties, "defaults"), "seed");
    const json_int_t last = json_integer_value(seed);
    if (c->index % g->per_prompt && json_is_integer(seed) && last != -1)
        json_object_set_new(body, "seed", json_integer((json_int_t)((uint64_t)last + 1)));

    char *text = json_dumps(body, JSON_COMPACT);
    c->tokens = json_array();
    const cria_status status =
        text && c->tokens ? cria_request_open(&c->request, s->engine, text, strlen(text), err)
                          : cria_fail_memory(err);
    free(text);
    size_t count = 0;
    if (status == CRIA_OK) cria_request_tokens(c->request, &count);
    c->totals.prompt_tokens = (int)count;
    return status;
}

static cria_status open_choices(generation *g, const json_t *bodies, cria_error *err)
{
    const json_t *n = g->dialect->takes_n ? field(g->x->body, "n") : NULL;
    const json_int_t each = n ? json_integer_value(n) : 1;
    if (each < 1 || each > CRIA_MAX_CHOICES_EACH)
        return cria_fail(err, CRIA_BAD_INPUT, "`n` must be a whole number from 1 to %d",
                         CRIA_MAX_CHOICES_EACH);
    const size_t count = json_array_size(bodies) * (size_t)each;
    if (count > CRIA_MAX_CHOICES)
        return cria_fail(err, CRIA_BAD_INPUT, "the request asks for %zu results; the limit is %d",
                         count, CRIA_MAX_CHOICES);
    g->per_prompt = (int)each;
    if (!count || !(g->choices = calloc(count, sizeof *g->choices))) return cria_fail_memory(err);
    /* A prompt that overflows is refused, so there is no call to make it again. */
    for (size_t i = 0; i < count; i++) {
        CRIA_TRY(open_choice(g, json_array_get(bodies, i / (size_t)each), err));
        if (g->choices[i].totals.prompt_tokens > g->x->server->context) break;
    }
    return CRIA_OK;
}

cria_status generation_open(exchange *x, cria_error *err)
{
    generation *g = x->generation = calloc(1, sizeof *g);
    if (!g) return cria_fail_memory(err);
    *g = (generation){
        .x = x, .dialect = x->route->dialect, .created = time(NULL), .notes = json_object()};
    make_id(g->id);
    json_t *bodies = json_array();
    cria_status status = g->dialect->translate(g, bodies, err);
    if (status == CRIA_OK) status = open_choices(g, bodies, err);
    json_decref(bodies);
    return status;
}

void generation_close(exchange *x)
{
    generation *g = x->generation;
    if (!g) return;
    if (g->queued) x->server->queued -= g->n_choices;
    for (int i = 0; i < g->n_choices; i++) {
        choice *c = &g->choices[i];
        cria_request_close(c->request);
        for (size_t p = 0; p < c->n_parts; p++) {
            cria_buffer_free(&c->parts[p].text);
            json_decref(c->parts[p].name);
        }
        cria_free(c->parts);
        json_decref(c->tokens);
        cria_buffer_free(&c->embedding);
    }
    json_decref(g->notes);
    free(g->choices);
    free(g);
    x->generation = NULL;
}

static void fail(generation *g, int status, const char *message)
{
    g->finished = true;
    if (!g->streams) {
        exchange_refuse(g->x, status, "%s", message);
        return;
    }
    server_log("%s: %s", g->x->route->path, message);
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
        if (p) TELL(close_part, g, c, p);
        if (!cria_grow(&c->parts, &c->capacity, c->n_parts + 1, sizeof *c->parts)) {
            g->x->out.failed = true;
            return;
        }
        p = &c->parts[c->n_parts++];
        *p = (part){.kind = event->kind};
        if (is_call) p->name = string_from(event->name, strlen(event->name));
        c->n_calls += is_call;
        make_id(p->id);
        TELL(open_part, g, c, p);
    }
    cria_buffer_add(&p->text, event->text, event->size);
    g->x->out.failed |= p->text.failed;
    json_t *text = g->streams ? json_stringn(event->text, event->size) : NULL;
    TELL(delta, g, c, p, text);
    json_decref(text);
    if (is_call) TELL(close_part, g, c, p);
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
        c->totals.finish =
            CRIA_FINISH_LENGTH; /* Only a dialect's own limit cancels and reads on. */
    } else if (c->totals.status != CRIA_OK) {
        fail(g, http_status_of(c->totals.status), c->totals.text);
        return;
    }
    if (open_part(c)) TELL(close_part, g, c, open_part(c));
    g->finished = ++g->n_done == g->n_choices;
    TELL(end_choice, g, c);
    if (!g->finished) return;
    log_totals(g);
    if (!g->streams) g->dialect->answer(g);
    TELL(end, g);
}

/* Returns whether there was an event. */
static bool take_event(generation *g, choice *c, int timeout_ms)
{
    if (g->finished || c->totals.kind == CRIA_EVENT_DONE) return false;
    const cria_event *event = cria_request_next(c->request, timeout_ms);
    if (!event) return false;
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

static void keep_alive(generation *g)
{
    const double now = cria_clock();
    if (!g->x->out.size && now - g->last_sent >= g->x->server->options.heartbeat) {
        if (g->dialect->heartbeat) g->dialect->heartbeat(g);
        else cria_buffer_add_string(&g->x->out, ": keep-alive\n\n");
    }
    if (g->x->out.size) g->last_sent = now;
}

void generation_advance(generation *g)
{
    if (g->x->server->stopping) fail(g, 503, "the server is shutting down");
    else if (listen_peer_left(g->x->socket)) fail(g, 400, "the client closed the connection");
    bool any = false;
    choice *waiting = NULL;
    for (choice *c = g->choices; c < g->choices + g->n_choices; c++) {
        for (int i = 0; i < MOST_AT_ONCE && take_event(g, c, 0); i++) any = true;
        if (!waiting && c->totals.kind != CRIA_EVENT_DONE) waiting = c;
    }
    if (!any && waiting) take_event(g, waiting, WAIT_MS);
    if (g->streams && !g->finished) keep_alive(g);
}

static cria_status start_choices(generation *g, cria_error *err)
{
    g->queued = true;
    if (atomic_fetch_add(&g->x->server->queued, g->n_choices) >= CRIA_MAX_QUEUE)
        return cria_fail(err, CRIA_NO_MEMORY, "%d requests are under way; try again shortly",
                         CRIA_MAX_QUEUE);
    for (choice *c = g->choices; c < g->choices + g->n_choices; c++) {
        const cria_status status = cria_request_start(c->request, err);
        if (status == CRIA_CONTEXT_FULL) g->x->overflow = (size_t)c->totals.prompt_tokens;
        if (status != CRIA_OK) return status;
    }
    return CRIA_OK;
}

cria_status handle_generation(exchange *x, cria_error *err)
{
    CRIA_TRY(generation_open(x, err));
    generation *g = x->generation;
    g->streams = g->dialect->delta && field_true(x->body, "stream");
    const cria_status status = start_choices(g, err);
    if (status != CRIA_OK && !(x->overflow && g->streams && g->dialect->streams_overflow))
        return status;

    if (g->streams) x->type = "text/event-stream";
    g->last_sent = cria_clock();
    TELL(begin, g);
    if (status != CRIA_OK) fail(g, http_status_of(status), err->message);
    while (!g->streams && !g->finished) generation_advance(g);
    return CRIA_OK;
}
