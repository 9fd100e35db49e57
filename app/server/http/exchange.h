/* One HTTP request and its answer. Each connection has a thread, so a handler may block. */
#pragma once

#include <stdatomic.h>
#include <stdio.h>

#include "base/fields.h"
#include "base/meter.h"
#include "server/http/options.h"

struct server {
    server_options options;
    struct MHD_Daemon *daemon;
    char url[320];
    bool loopback;
    atomic_bool ready, stopping, noted_custom_grammar;
    atomic_int exchanges, queued; /* Under way; the latter are those that run the model. */
    _Atomic json_int_t groups;    /* How many were given out. */
    int n_clients;                /* One for each key, or one. */

    /* Set once, before `ready`. */
    const cria_model *model;
    cria_engine *engine;
    json_t *properties, *model_id;
    json_int_t context, started;
};

typedef struct exchange exchange;

typedef struct route {
    const char *method, *path; /* A path that ends in '*' is a prefix. */
    cria_status (*handle)(exchange *x, cria_error *err);
    const struct dialect *dialect;
    json_t *(*error)(const exchange *x, int status, const char *message); /* NULL for OpenAI's. */
    bool is_public;                                                       /* Needs no key. */
} route;

struct exchange {
    server *server;
    const route *route;
    int socket;
    int client;        /* The index of its key, or 0. */
    cria_meter *meter; /* Counts all that a POST allocates, from its body to its answer. */
    cria_buffer upload;
    json_t *body; /* A POST's object. */

    int status; /* 0 until it is decided. */
    const char *type;
    cria_buffer out;
    size_t sent;                   /* How much of `out` a stream has passed on. */
    size_t overflow;               /* The length of a prompt that did not fit, or 0. */
    struct generation *generation; /* Outlives the handler only if it is sent as it runs. */
};

#define JSON_TYPE "application/json; charset=utf-8"

/* ---- exchange.c ---- */

cria_status exchange_parse_body(exchange *x, cria_error *err);

/* These consume `value`. NULL, which is how jansson reports running out of memory, fails `out`. */
void exchange_write(exchange *x, json_t *value);
void exchange_write_members(exchange *x, json_t *value); /* Without the braces. */
cria_status exchange_answer(exchange *x, json_t *value);

/* Adds JSON text to the answer. */
void exchange_splice(exchange *x, cria_text json);

/* ---- refusal.c ---- */

/* An error in the route's dialect: as a value, and as the whole answer. */
json_t *exchange_error(const exchange *x, int status, const char *message);
void exchange_refuse(exchange *x, int status, const char *format, ...) CRIA_PRINTF(3);
int http_status_of(cria_status status);
const char *error_type(int status);

/* If the exchange ran out of memory, gives the status and the reason; otherwise 0. Its thread then
 * stops using the meter, so that the refusal can be written. */
int exchange_memory_status(exchange *x, cria_error *why);

/* One line on stderr, which must hold nothing that a client sent. */
#define server_log(format, ...) fprintf(stderr, "cria: " format "\n", ##__VA_ARGS__)
void log_refusal(const exchange *x, int status);

/* ---- fields.c: all of these accept NULL, and values of the wrong type ---- */

const char *field_text(const json_t *object, const char *key); /* "" if it is not a string. */
bool field_is(const json_t *object, const char *key, const char *text);
bool field_true(const json_t *object, const char *key);
json_int_t field_integer(const json_t *object, const char *key);
cria_text text_of(const json_t *string);

void set_field(json_t *object, const char *key, json_t *value); /* Nothing is set to NULL. */
json_t *set_list(json_t *object, const char *key);              /* Returns the new, empty list. */
json_t *take_string(cria_buffer *text); /* Frees the buffer. NULL if it had failed. */

/* ---- guard.c ---- */

typedef struct credentials {
    const char *host, *origin, *authorization, *api_key; /* Headers, or NULL. */
} credentials;

/* Each refuses the exchange if it returns false. */
bool guard_site(exchange *x, const credentials *given);
bool guard_key(exchange *x, const credentials *given);
bool guard_lists_origin(const server *s, const char *origin);

/* Makes a library body share cached state only with those of the same key and `cache_salt`. */
cria_status guard_salt(const exchange *x, json_t *body, cria_error *err);
/* The library's `group` for an exchange's choices, which also tells whose they are. */
json_int_t guard_new_group(const exchange *x);
bool guard_owns_group(const exchange *x, json_int_t group);

/* ---- listen.c ---- */

/* Binds the options' address, and sets the server's `url` and `loopback`. */
cria_status listen_open(server *s, int *socket_out, cria_error *err);
unsigned listen_connection_limit(void);
