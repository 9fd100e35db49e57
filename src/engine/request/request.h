/* A request, which its caller's thread builds and the engine's thread then runs. */
#pragma once

#include "base/meter.h"
#include "chat/reply/reply.h"
#include "engine/draft/draft.h"
#include "engine/request/settings.h"
#include "engine/request/shared.h"

/* An event, followed in memory by what it points to. */
typedef struct cria_queued_event {
    cria_event event;
    struct cria_queued_event *next;
} cria_queued_event;

struct cria_request {
    cria_config *config;
    cria_queue *queue;
    cria_buffer text;              /* The prompt. */
    cria_tokens prompt;            /* Constant, unlike `tokens`. */
    atomic_int *prompt_references; /* How many requests have these two. */
    size_t useful_tokens;          /* For the encoding of the prompt. */
    cria_meter *meter; /* The opening thread's, or NULL. The request's output counts on it. */
    atomic_bool cancelled;
    bool started;
    cria_queued_event *current; /* The event that the caller holds. */

    /* The engine thread's own, once started. */
    int64_t id;
    int64_t group; /* Its members take one turn between them. 0 for embeddings that name none. */
    cria_settings settings;
    cria_tokens tokens;      /* The prompt, then what was generated. */
    cria_sequence *sequence; /* NULL while the request waits. */
    int steps;               /* How many of those under way it has a part in. */
    cria_tokens marks;       /* Lengths at which to keep a snapshot, in any order. */
    cria_draft draft;
    cria_reply *reply;
    cria_matcher *matcher; /* NULL if the reply is free. */
    double *pooled;
    cria_event totals;
    double admitted_at, first_token_at; /* 0 until then. */
    int calls;
    bool is_chat, out_of_memory;
    bool ended; /* `done` is filled in, and the request is about to leave the queue. */
    cria_error failure;

    /* Under the queue's lock. */
    cria_request *next;
    cria_condition ready;
    cria_queued_event *first, *last;
    cria_event done, published; /* The latter is a copy of the totals, for statistics. */
    bool running, finished, abandoned;
};

/* input.c: fills in the request's text, prompt, marks and reply parser. */
cria_status cria_input_read(cria_request *request, const json_t *body, cria_error *err);

/* constraint.c. The first checks the engine's defaults; the second sets the request's matcher. */
cria_status cria_constraint_check(const cria_config *config, cria_error *err);
cria_status cria_constraint_read(cria_request *request, const json_t *body, cria_error *err);

/* request.c. The first is cria_request_open, for the engine that has these two. */
cria_status cria_request_read(cria_request **out, cria_config *config, cria_queue *queue,
                              cria_text body, cria_error *err);
void cria_request_free(cria_request *request);
/* Frees the larger things that a request needs only until it is done. */
void cria_request_free_buffers(cria_request *request);

/* events.c */
/* Queues a copy of an event's own fields, with the totals. A failure sets `out_of_memory`. */
void cria_request_emit(cria_request *request, const cria_event *event);
void cria_request_emit_text(cria_request *request, cria_event_kind kind, cria_text text);
cria_reply_sink cria_request_emit_part;
/* Sets how the request ends, unless it already has. `text` must live as long as the request. */
void cria_request_end(cria_request *request, cria_finish finish, cria_text text);
void cria_request_fail(cria_request *request, cria_status status, const cria_error *err);
