/* What the API dialects share. A dialect translates its body into the library's requests, one for
 * each choice. Their events gather into parts, which it writes as a stream or as one answer. */
#pragma once

#include "server/http/exchange.h"

enum { ID_SIZE = 25 };

/* A run of reasoning, a run of content, or one call. */
typedef struct part {
    struct choice *choice;
    cria_event_kind kind;
    cria_buffer text; /* A call's arguments. */
    json_t *name;     /* A call's tool. */
    char id[ID_SIZE];
} part;

typedef struct choice {
    cria_request *request;
    int index;
    part *parts;
    size_t n_parts, capacity;
    int n_calls;
    json_t *tokens;        /* The dialect's JSON for each generated token that is not yet sent. */
    json_int_t characters; /* In the tokens so far, if the dialect counts them. */
    size_t scanned;        /* Bytes of the text that the dialect need not look at again. */
    cria_buffer embedding; /* Floats. */
    cria_event totals;     /* The latest event; its pointers hold only once it is DONE. */
} choice;

typedef struct generation {
    exchange *x;
    const struct dialect *dialect;
    char id[ID_SIZE];
    json_int_t created;
    choice *choices;
    int n_choices, n_done;
    int per_prompt;            /* Neighbouring choices that share a prompt. */
    json_t *notes;             /* An object for the dialect's own use. */
    bool streams, sends_usage; /* As the client asks. */
    bool queued, finished, failed;
    bool incremental; /* Its status is decided, and its answer is sent as it runs. */
    json_int_t events_sent;
    double last_sent;
} generation;

/* Only `translate` and `answer` are required; a dialect without `delta` cannot stream. */
typedef struct dialect {
    /* Appends the library's body for each prompt. They may differ only in a raw `prompt`. */
    cria_status (*translate)(generation *g, json_t *bodies, cria_error *err);
    bool takes_n;
    json_t *(*token)(generation *g, choice *c, const cria_event *event); /* NULL to skip it. */
    void (*answer)(generation *g);

    /* A stream, in order. The part that they speak of is the choice's last. */
    void (*begin)(generation *g);
    void (*open_part)(generation *g, const part *p);
    void (*delta)(generation *g, const part *p, json_t *text);
    void (*close_part)(generation *g, const part *p);
    void (*end_choice)(generation *g, choice *c);
    void (*end)(generation *g);
    void (*fail)(generation *g, int status, const char *message);
    void (*heartbeat)(generation *g);
    bool streams_overflow; /* Reports it with `fail`, rather than with an HTTP status. */
} dialect;

/* ---- choices.c ---- */

/* Both translate the exchange's body. The first opens one choice, to be looked at; the second
 * starts them all. */
cria_status generation_open(exchange *x, cria_error *err);
cria_status generation_start(exchange *x, cria_error *err);

/* Cancels what still runs. */
void generation_close(exchange *x);

/* ---- generation.c ---- */

cria_status handle_generation(exchange *x, cria_error *err);

/* Waits a moment for events, and writes what they add to the answer, which must be empty. */
void generation_advance(generation *g);

/* ---- output.c: pieces that several dialects use ---- */

/* Sends a server-sent event, and consumes `data`. A named one is named by its `type`. */
void send_data(generation *g, json_t *data);
void send_named(generation *g, json_t *data);

json_t *part_text(const part *p);
json_t *joined_text(const choice *c, cria_event_kind kind);
void make_id(char id[ID_SIZE]);

/* A text's ids, as a list that the caller releases. */
cria_status tokenize(json_t **out, const server *s, cria_text text, unsigned flags,
                     cria_error *err);

/* Hands over the tokens that are not yet sent. */
json_t *take_tokens(choice *c);
json_t *token_text(const generation *g, int32_t id);
json_t *token_bytes(const server *s, int32_t id);

/* A token with its text, bytes, logprob and alternatives. */
json_t *token_logprobs(const generation *g, const cria_event *event);

/* The choices' counts together; a prompt that several share counts once. */
cria_event generation_totals(const generation *g);
json_t *timings_of(const cria_event *totals);
