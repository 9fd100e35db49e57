/* What the files of the engine share.
 *
 * A caller's thread builds a request (request.c, input.c) and queues it. From then until DONE, the
 * engine's thread owns it: it admits it (turns.c, resume.c), feeds it in batches (step.c) and turns
 * logits into events (output.c). The two meet only under `lock`, which is never held while
 * computing.
 *
 * A request is always just a list of tokens and a sequence that holds some of them. Reading a
 * prompt, generating, and resuming after a preemption all mean feeding the rest. */
#pragma once

#include "base/meter.h"
#include "base/os/thread.h"
#include "chat/reply/reply.h"
#include "engine/draft/draft.h"
#include "engine/request/settings.h"
#include "engine/schedule/schedule.h"
#include "sample/grammar/matcher.h"

enum { CRIA_MAX_RUNNING = 64 }; /* Requests that hold a sequence at one time. */

typedef struct cria_counters {
    int64_t requests, preemptions;
    int64_t cached_tokens, computed_tokens, generated_tokens;
    int64_t drafted_tokens, accepted_tokens;
    double prompt_seconds, generation_seconds;
    int64_t steps, state_bytes, cache_entries;
    bool failing; /* The last batch could not read its weights, or lost its device. */
} cria_counters;

typedef struct cria_cache_job cria_cache_job;

struct cria_engine {
    /* Constant once open. */
    const cria_model *model;
    cria_template *chat;
    cria_error chat_error; /* Why `chat` is NULL. */
    json_t *defaults;
    char *properties;
    cria_key identity; /* Of the state that this engine computes. */
    uint64_t memory;
    uint64_t cache_goal;     /* Beyond this much state, old entries go before memory runs short. */
    uint64_t requests_share; /* What the cache leaves for the text and events of requests. */
    int max_context, max_running;
    cria_logger *log;
    void *log_context;
    cria_thread thread;
    bool has_thread;
    int process; /* The one that has the thread. */

    _Atomic(cria_lexicon *) lexicon; /* NULL until a request has a constraint. */

    /* The engine thread's own. */
    cria_context context;
    cria_prefixes *prefixes;
    cria_disk_cache *disk; /* NULL without a disk cache. */
    cria_sampler *sampler;
    cria_drafter drafter;
    float *rows; /* A batch's logits, or its hidden values. */
    size_t rows_size;
    float *spare_row; /* As wide as either. */
    cria_logprob *top;
    int slice;             /* Prompt tokens that fit in a step while others generate. */
    int full_speed;        /* The fewest that run as fast as a whole batch. */
    double embedding_lead; /* Seconds that embeddings have had beyond the replies beside them. */

    /* Under `lock`. The engine's thread alone changes `line`, so it may read that without. */
    cria_mutex lock;
    cria_condition wake, cache_job_done;
    cria_cache_job *cache_job;
    bool nudged;                   /* There is a cache job, or the disk is ready for more. */
    cria_request *arrivals, *line; /* Unfinished requests, in their turn. */
    cria_counters counters;
    double step_began; /* 0 while idle. */
    bool closing;
};

/* An event, followed in memory by what it points to. */
typedef struct cria_queued_event {
    cria_event event;
    struct cria_queued_event *next;
} cria_queued_event;

struct cria_request {
    cria_engine *engine;
    cria_buffer text;     /* The prompt. */
    cria_tokens prompt;   /* Constant, unlike `tokens`. */
    atomic_int *sharers;  /* How many requests have these two. */
    size_t useful_tokens; /* For the encoding of the prompt. */
    cria_meter *meter;    /* The opening thread's, or NULL. The request's output counts on it. */
    atomic_bool cancelled;
    bool started;
    cria_queued_event *current; /* The event that the caller holds. */

    /* The engine thread's own, once started. */
    int64_t id;
    int64_t group; /* Requests with the same positive number take one turn between them. */
    cria_settings settings;
    cria_tokens tokens;      /* The prompt, then what was generated. */
    cria_sequence *sequence; /* NULL while the request waits. */
    cria_tokens marks;       /* Lengths at which to keep a snapshot, in any order. */
    cria_draft draft;
    cria_reply *reply;
    cria_matcher *matcher; /* NULL if the reply is free. */
    cria_buffer call_name, call_arguments;
    double *pooled;
    cria_event totals;
    double admitted_at, first_token_at; /* 0 until then. */
    int calls;
    bool is_chat, out_of_memory;
    bool ended; /* `done` is filled in, and the request is about to leave the line. */
    cria_error failure;

    /* Under the engine's lock. */
    cria_request *next;
    cria_condition ready;
    cria_queued_event *first, *last;
    cria_event done, published; /* The latter is a copy of the totals, for statistics. */
    bool running, finished, abandoned;
};

/* engine.c */
void cria_engine_log(const cria_engine *engine, cria_log_level level, const char *format, ...)
    CRIA_PRINTF(3);

/* Fails in a forked child, which has none of the engine's threads, and perhaps its lock held. */
cria_status cria_engine_check(const cria_engine *engine, cria_error *err);

/* report.c. NULL if memory ran out. */
char *cria_engine_describe(const cria_engine *engine);

/* input.c: fills in the request's text, prompt, marks and reply parser. */
cria_status cria_input_read(cria_request *request, const json_t *body, cria_error *err);

/* constraint.c. The first checks the engine's defaults; the second sets the request's matcher. */
cria_status cria_constraint_check(const cria_engine *engine, cria_error *err);
cria_status cria_constraint_read(cria_request *request, const json_t *body, cria_error *err);

/* request.c */
void cria_request_free(cria_request *request);
/* Frees the larger things that a request needs only until it is done. */
void cria_request_shed(cria_request *request);

/* events.c */
/* Queues a copy of an event's own fields, with the totals. A failure sets `out_of_memory`. */
void cria_request_emit(cria_request *request, const cria_event *event);
/* Sets how the request ends, unless it already has. `text` must live as long as the request. */
void cria_request_end(cria_request *request, cria_finish finish, cria_text text);
void cria_request_fail(cria_request *request, cria_status status, const cria_error *err);

/* output.c */
cria_reply_sink cria_output_sink;
void cria_output_logits(cria_request *request, float *logits);
void cria_output_hidden(cria_request *request, const float *rows, int count);
/* Releases held text, and ends the request. */
void cria_output_finish(cria_request *request, cria_finish finish);

static inline int cria_hidden_width(const cria_model *model)
{
    return model->plan.values[model->plan.hidden].width;
}

/* Tokens that a running request has yet to feed. */
static inline int cria_pending(const cria_request *request)
{
    return (int)request->tokens.count - cria_sequence_length(request->sequence);
}

static inline bool cria_is_generating(const cria_request *request)
{
    return request->totals.generated_tokens > 0 && cria_pending(request) == 1;
}

static inline bool cria_tokens_push(cria_tokens *tokens, int32_t id)
{
    if (!cria_grow(&tokens->ids, &tokens->capacity, tokens->count + 1, sizeof id)) return false;
    tokens->ids[tokens->count++] = id;
    return true;
}
