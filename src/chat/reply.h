/* Splits a reply into reasoning, content and tool calls while it is being generated. No output of a
 * model is an error, and the events, once neighbours of one kind are joined, do not depend on where
 * the input was split. */
#pragma once

#include "chat/prompt.h"

typedef struct cria_reply cria_reply; /* One reply; one thread at a time. */

typedef enum cria_reply_part {
    CRIA_REPLY_REASONING,
    CRIA_REPLY_CONTENT,
    /* A call is withheld until it is known to be whole; then these three come in a row. */
    CRIA_REPLY_CALL,      /* The text is the tool's name. */
    CRIA_REPLY_ARGUMENTS, /* The text is a JSON object. */
    CRIA_REPLY_CALL_END,  /* No text. */
} cria_reply_part;

/* `text` is valid UTF-8 (bad bytes become U+FFFD), and is borrowed for the length of the call. */
typedef void cria_reply_sink(void *context, cria_reply_part part, cria_text text);

typedef struct cria_reply_options {
    const cria_template *chat; /* Decides the syntax. NULL makes everything content. */
    cria_text prompt;          /* Shows whether the reply starts inside its reasoning. */
    const json_t *tools; /* The request's array; NULL, as for tool_choice none, finds no calls. */
    cria_reply_sink *sink;
    void *context;
    const cria_tokenizer *tokenizer; /* Says which markers have tokens. May be NULL. */
    size_t begun; /* Bytes at the prompt's end that are a reply's text, which this one continues. */
} cria_reply_options;

/* Only `context` has to outlive the call. Fails only for lack of memory. */
cria_status cria_reply_open(cria_reply **out, const cria_reply_options *options, cria_error *err);
/* Another like one that has not been fed. They share the tools, but may go to different threads. */
cria_status cria_reply_copy(cria_reply **out, const cria_reply *unfed, void *context,
                            cria_error *err);
void cria_reply_close(cria_reply *reply); /* Accepts NULL. */

/* Takes the bytes of generated tokens: the names of control tokens too, but not the token that ends
 * the reply. Fails only for lack of memory. */
cria_status cria_reply_feed(cria_reply *reply, cria_text bytes, cria_error *err);

/* Releases what was held back. `complete` says that the model ended the reply itself; otherwise it
 * was cut short, and an unfinished call or marker is dropped. */
cria_status cria_reply_finish(cria_reply *reply, bool complete, cria_error *err);

/* Whether there are tools, and a syntax for calling them that we know. */
bool cria_reply_finds_calls(const cria_reply *reply);

/* Whether the next byte would be reasoning. */
bool cria_reply_is_reasoning(const cria_reply *reply);

/* The text which, generated now, would end the reasoning and start the answer; for a thinking
 * budget. Tokenize it with parse_special, and feed it like any output. It is a constant. */
const char *cria_reply_reasoning_end(const cria_reply *reply);

/* Appends a GBNF grammar for a whole reply, from its first byte, that may reason and must then call
 * the tool `name`, or any of the tools if that is NULL; with `parallel`, one or more times. The
 * grammar spells markers out, so control tokens have to match it by their names. Gives
 * CRIA_BAD_INPUT if there is no such tool, or the template has no syntax for calls that we know. */
cria_status cria_reply_call_grammar(const cria_reply *reply, const char *name, bool parallel,
                                    cria_buffer *out, cria_error *err);

/* Appends a GBNF grammar for what comes before the content: reasoning, if the reply may have any,
 * and headers. */
cria_status cria_reply_preamble_grammar(const cria_reply *reply, cria_buffer *out, cria_error *err);
