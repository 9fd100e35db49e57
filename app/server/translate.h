/* From a dialect's body to the library's. */
#pragma once

#include "server/generation.h"

/* ---- conversation.c: building the library's bodies ---- */

/* Appends a shallow copy of the exchange's body, so that sampling fields pass through. */
json_t *add_body(const generation *g, json_t *bodies);

/* Appends a body for a raw prompt, or for each of a list of them. A list with an id is one. */
cria_status add_prompts(const generation *g, json_t *bodies, const char *key, cria_error *err);

/* Fails for a content part that is an image, a sound or a file. */
cria_status refuse_media(const json_t *content_part, cria_error *err);

/* A string, or the text of a list of parts with a line end between them. */
cria_status content_text(json_t **out, const json_t *content, cria_error *err);

/* These append to the string at `key`, after a line end if there is one already. Until
 * join_texts, only the first text is there. */
void append_text(json_t *object, const char *key, cria_text text);
cria_status append_content(json_t *object, const char *key, const json_t *content, cria_error *err);
cria_status join_texts(json_t *messages, cria_error *err);

json_t *add_message(json_t *messages, const char *role);
json_t *current_turn(json_t *messages, const char *role); /* The last message, or a new one. */
json_t *add_result(json_t *messages, json_t *call_id);
void add_call(json_t *message, const json_t *id, const json_t *name, const json_t *arguments);
json_t *function_tool(const json_t *name, const json_t *description, const json_t *parameters);
json_t *named_tool_choice(const json_t *name);

/* Sets `response_format` from a format whose schema lies beside its type. Accepts NULL. */
void set_format(json_t *body, json_t *format);

/* If the conversation ends in the assistant's text, the reply continues it. */
void continue_last_reply(json_t *body);

/* ---- infill.c ---- */

typedef struct infill {
    const json_t *prefix, *line; /* Both precede the gap. */
    const json_t *suffix;
    const json_t *files; /* Other ones, each with a `filename` and a `text`. */
} infill;

cria_status add_infill(const generation *g, json_t *bodies, const infill *texts, cria_error *err);

/* ---- responses_input.c ---- */

cria_status responses_translate(generation *g, json_t *bodies, cria_error *err);
