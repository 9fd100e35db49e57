/* cria: an exact and fast inference engine for GGUF language models.
 *
 * Open a model, open an engine on it, then send the engine requests and read their events. Options
 * and requests are JSON text, whose fields docs/users/library.md lists. Strings are UTF-8. Only
 * `err` and what a comment names may be NULL. docs/users/library.md also says what later releases
 * may add. */
#ifndef CRIA_H
#define CRIA_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define CRIA_API __attribute__((visibility("default")))

typedef enum cria_status {
    CRIA_OK,
    CRIA_IO,        /* A file or the network failed. */
    CRIA_BAD_MODEL, /* The model is damaged, or of a kind that cria does not run. */
    CRIA_BAD_INPUT, /* An argument, option, request or template is wrong. */
    CRIA_NO_MEMORY,
    CRIA_CONTEXT_FULL,
    CRIA_CANCELLED,
} cria_status;

/* Written only on failure: what went wrong, and what to try, for people to read. */
typedef struct cria_error {
    char message[512];
} cria_error;

CRIA_API const char *cria_version(void);

/* Releases what a function below says that the caller frees. Accepts NULL. */
CRIA_API void cria_free(void *pointer);

/* ---- Models ---- */

typedef struct cria_model cria_model; /* Immutable; threads may share it. */

/* Opens a GGUF file, or any part of a split one. Every failed open leaves *out NULL. */
CRIA_API cria_status cria_model_open(cria_model **out, const char *path, cria_error *err);

/* Close whatever runs the model first. Accepts NULL. */
CRIA_API void cria_model_close(cria_model *model);

enum {
    CRIA_ADD_SPECIAL = 1,   /* Add BOS and EOS where the model asks for them. */
    CRIA_PARSE_SPECIAL = 2, /* Turn the names of control tokens into those tokens. */
};

/* `text` may be any bytes. An unknown flag is an error. The caller frees *ids. */
CRIA_API cria_status cria_tokenize(const cria_model *model, const char *text, size_t size,
                                   unsigned flags, int32_t **ids, size_t *count, cria_error *err);

/* The tokens' text, with U+FFFD for bytes that are not UTF-8, and a NUL that *size does not count.
 * The caller frees *text. */
CRIA_API cria_status cria_detokenize(const cria_model *model, const int32_t *ids, size_t count,
                                     char **text, size_t *size, cria_error *err);

/* One token's raw bytes, which the model owns and no NUL need follow. NULL for an unknown id. */
CRIA_API const char *cria_token_bytes(const cria_model *model, int32_t id, size_t *size);

/* ---- Engines ---- */

/* Runs one model on a thread of its own, for any number of requests. Threads may share it.
 *
 * An engine and its requests belong to the process that opened them. In a forked child every call
 * on them returns at once: with CRIA_BAD_INPUT, with a DONE event of that status, or with no
 * statistics; closing them does nothing. The child may open an engine of its own, on any model. */
typedef struct cria_engine cria_engine;

typedef enum cria_log_level { CRIA_LOG_INFO, CRIA_LOG_WARNING } cria_log_level;

/* Gets one line, without a line end, from any thread. It must not call the library. */
typedef void cria_logger(void *context, cria_log_level level, const char *line);

/* `options` is a JSON object; an unknown key is an error. It and `log` may be NULL. */
CRIA_API cria_status cria_engine_open(cria_engine **out, const cria_model *model,
                                      const char *options, cria_logger *log, void *log_context,
                                      cria_error *err);

/* Close the engine's requests first. Waits until a disk cache is written. Accepts NULL. */
CRIA_API void cria_engine_close(cria_engine *engine);

/* A JSON object that never changes: the model, its template and special tokens, the context, the
 * memory budget and the sampling defaults. It lives as long as the engine. */
CRIA_API const char *cria_engine_properties(const cria_engine *engine);

/* A JSON object of counters and unfinished requests, had without waiting for any computation. The
 * caller frees it. NULL if memory ran out. */
CRIA_API char *cria_engine_statistics(cria_engine *engine);

/* ---- Requests ---- */

/* One reply or embedding. One thread at a time may use it, but any may cancel it. */
typedef struct cria_request cria_request;

/* Checks a JSON body, and renders and tokenizes its prompt; nothing is computed yet. The body has
 * `messages`, as for chat completions, or a raw `prompt`. Unknown fields are ignored. */
CRIA_API cria_status cria_request_open(cria_request **out, cria_engine *engine, const char *body,
                                       size_t size, cria_error *err);

/* A further choice of a request that has not started: the same, but with a seed that is `step`
 * later. Nothing is parsed, rendered or compiled again, and either may be closed first. `prompt` is
 * NULL, or the JSON text of a raw prompt that takes the place of the request's raw one.
 * Copies share their constraint, so one that proves too ambiguous to follow fails them all. */
CRIA_API cria_status cria_request_copy(cria_request **out, const cria_request *request,
                                       uint64_t step, const char *prompt, cria_error *err);

/* The prompt's text and its ids. Both live as long as the request. */
CRIA_API const char *cria_request_prompt(const cria_request *request, size_t *size);
CRIA_API const int32_t *cria_request_tokens(const cria_request *request, size_t *count);

/* Queues the request, once. CRIA_CONTEXT_FULL means that the prompt leaves no room for a reply:
 * the two counts are cria_request_tokens' and the engine's `context` property. */
CRIA_API cria_status cria_request_start(cria_request *request, cria_error *err);

/* Ends the request within one step; what it computed stays cached. Safe in a signal handler. */
CRIA_API void cria_request_cancel(cria_request *request);

/* Cancels the request if it still runs, without waiting. Accepts NULL. */
CRIA_API void cria_request_close(cria_request *request);

typedef enum cria_event_kind {
    CRIA_EVENT_PROGRESS,  /* The request left the queue, or more of its prompt was read. */
    CRIA_EVENT_TOKEN,     /* A token was generated. Any text that it completes follows. */
    CRIA_EVENT_REASONING, /* More reasoning, in `text`. */
    CRIA_EVENT_CONTENT,   /* More of the answer, in `text`. */
    CRIA_EVENT_CALL,      /* A whole call of the tool `name`; `text` is a JSON object. */
    CRIA_EVENT_EMBEDDING,
    CRIA_EVENT_DONE, /* Always comes, and comes last. */
} cria_event_kind;

typedef enum cria_finish {
    CRIA_FINISH_END,    /* The model ended its reply, or the embedding is done. */
    CRIA_FINISH_CALLS,  /* The model ended its reply, having called tools. */
    CRIA_FINISH_STOP,   /* A stop string came; `text` is that string. */
    CRIA_FINISH_LENGTH, /* max_tokens or the end of the context was reached. */
    CRIA_FINISH_CANCELLED,
    CRIA_FINISH_ERROR, /* `status` is the kind of failure, and `text` its message. */
} cria_finish;

typedef struct cria_logprob {
    int32_t token;
    float logprob; /* From the model's own logits, before any sampling setting. */
} cria_logprob;

typedef struct cria_event { /* May gain fields at its end. */
    cria_event_kind kind;
    const char *text; /* Valid UTF-8 of `size` bytes, then a NUL. Never NULL. */
    size_t size;
    const char *name; /* CALL; otherwise empty. */

    cria_logprob chosen;     /* TOKEN. The logprob is 0 unless the request asked for logprobs. */
    const cria_logprob *top; /* TOKEN: the `count` likeliest tokens, best first. */
    const float *embedding;  /* EMBEDDING: `count` values. */
    size_t count;

    cria_finish finish; /* DONE */
    cria_status status; /* DONE */

    /* Every event has the totals so far. */
    int prompt_tokens;    /* The whole prompt, */
    int cached_tokens;    /* the part of it that came from the cache, */
    int computed_tokens;  /* and the part that was computed. */
    int generated_tokens; /* Reasoning and the token that ended the reply included. */
    int reasoning_tokens;
    double prompt_seconds;     /* From leaving the queue to the first token, */
    double generation_seconds; /* and since then. */
    int drafted_tokens;        /* Guesses that were checked, */
    int accepted_tokens;       /* and those that saved a step. */
} cria_event;

/* The next event of a started request, valid until the next call or the request's closing. Gives
 * NULL if none came within `timeout_ms`; a negative one waits for ever. DONE repeats. */
CRIA_API const cria_event *cria_request_next(cria_request *request, int timeout_ms);

/* ---- Saved prompts ---- */

/* Writes what the cache holds of a request's prompt, usually once that request is done. It replaces
 * an earlier saved prompt, but no other kind of file. */
CRIA_API cria_status cria_request_save(const cria_request *request, const char *path,
                                       cria_error *err);

/* Puts a saved prompt in the cache, for requests that begin the same way. A file that is damaged,
 * or was made with another model, gives CRIA_BAD_INPUT. */
CRIA_API cria_status cria_engine_restore(cria_engine *engine, const char *path, cria_error *err);

#ifdef __cplusplus
}
#endif
#endif
