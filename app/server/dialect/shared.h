/* What the dialects share. */
#pragma once

#include "server/dialect/dialects.h"

/* ---- conversation.c: building the library's bodies ---- */

/* Appends a shallow copy of the exchange's body, so that sampling fields pass through. */
json_t *add_body(const generation *g, json_t *bodies);

/* Appends a body for a raw prompt, or for each of a list of them. A list with an id is one. */
cria_status add_prompts(const generation *g, json_t *bodies, const char *key, cria_error *err);

/* Fails, and names the type of a part, block or item that has no translation. */
cria_status refuse_type(const json_t *thing, const char *noun, cria_error *err);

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

/* Sets `response_format` from a format whose schema lies beside its type. Accepts NULL. */
void set_format(json_t *body, json_t *format);

/* If the last message is the assistant's, and makes no call, the reply continues it. */
void continue_last_reply(json_t *body);

/* Whether a reply was cut because the context is full. */
bool fills_context(const generation *g, const choice *c);

/* ---- tools.c: each that gives JSON gives a new reference ---- */

/* Appends tools of the messages or the responses API to `tools`. */
cria_status add_tools(generation *g, json_t *tools, const json_t *given, cria_error *err);
json_t *chat_tool(generation *g, json_t *tool); /* Only a custom one changes. */
json_t *shown_name(const json_t *space, const json_t *name);
json_t *named_tool_choice(const json_t *tool);
void translate_tool_choice(json_t *body); /* Of either of OpenAI's APIs. */

bool is_custom(const generation *g, const part *p);
/* A part's text so far. A custom tool gets its one argument, whatever the model called it. */
json_t *call_text(const generation *g, const part *p);

/* ---- openai.c: each consumes its JSON ---- */

const char *openai_finish(const choice *c);
void openai_answer(generation *g, json_t *choices);
void openai_send(generation *g, json_t *one_choice);
void openai_end(generation *g);

/* ---- infill.c ---- */

typedef struct infill {
    const json_t *prefix, *line; /* Both precede the gap. */
    const json_t *suffix;
    const json_t *files; /* Other ones, each with a `filename` and a `text`. */
} infill;

cria_status add_infill(const generation *g, json_t *bodies, const infill *texts, cria_error *err);

/* ---- messages_input.c and responses_input.c ---- */

cria_status messages_translate(generation *g, json_t *bodies, cria_error *err);
cria_status responses_translate(generation *g, json_t *bodies, cria_error *err);
