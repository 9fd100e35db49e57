/* Splits a reply into reasoning, content and tool calls while it is being generated. No output of a
 * model is an error, and the events, once neighbours of one kind are joined, do not depend on where
 * the input was split. */
#pragma once

#include "chat/syntax/syntax.h"
#include "chat/template/prompt.h"

typedef struct cria_reply cria_reply; /* One reply; one thread at a time. */

/* A call is withheld until it is whole. It has a `tool`, and its text is a JSON object. Both are
 * valid UTF-8 (bad bytes become U+FFFD), and are borrowed until the sink returns. */
typedef void cria_reply_sink(void *context, cria_reply_part part, cria_text text, const char *tool);

typedef struct cria_reply_options {
    const cria_template *chat; /* Decides the syntax. NULL makes everything content. */
    cria_text prompt;          /* Shows whether the reply starts inside its reasoning. */
    const json_t *tools; /* The request's array; NULL, as for tool_choice none, finds no calls. */
    cria_reply_sink *sink;
    void *context;
    const cria_tokenizer *tokenizer; /* Says which markers have tokens. May be NULL. */
    size_t begun; /* Bytes at the prompt's end that are a reply's text, which this one continues. */
} cria_reply_options;

/* Only `context` and `tokenizer` have to outlive the call. Fails only for lack of memory. */
cria_status cria_reply_open(cria_reply **out, const cria_reply_options *options, cria_error *err);
/* Another like one that is at most resumed. They share the tools, but may go to different threads.
 */
cria_status cria_reply_copy(cria_reply **out, const cria_reply *unfed, void *context,
                            cria_error *err);
void cria_reply_close(cria_reply *reply); /* Accepts NULL. */

/* Takes the bytes of generated tokens, but not of the one that ends the reply. `is_marker` says
 * that they are the name of one marker's token. Fails only for lack of memory. */
cria_status cria_reply_feed(cria_reply *reply, cria_text bytes, bool is_marker, cria_error *err);

/* Reads the text that the reply continues, from the same `prompt`, with no events for it.
 * *constrained is what the reply's grammar has to follow first; it is valid until the next feed. */
cria_status cria_reply_resume(cria_reply *reply, cria_text prompt, cria_text *constrained,
                              cria_error *err);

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

/* grammar.c. All of this comes before resuming and feeding. The GBNF is our own kind, and
 * names the tokenizer's tokens. */

/* Leaves only the tools in a list of names. Gives CRIA_BAD_INPUT if one is not declared. */
cria_status cria_reply_restrict(cria_reply *reply, const json_t *names, cria_error *err);

/* Whether calls need a grammar even if none is forced: tools are strict, or were restricted. */
bool cria_reply_needs_call_grammar(const cria_reply *reply);

/* What a grammar holds the reply to. */
typedef enum cria_reply_constraint {
    CRIA_CONSTRAIN_NONE,
    CRIA_CONSTRAIN_CALLS, /* Any calls that it makes. Text is free. */
    CRIA_CONSTRAIN_ALL,   /* All but its reasoning. Content is then passed on as it is. */
} cria_reply_constraint;

void cria_reply_constrain(cria_reply *reply, cria_reply_constraint constraint);

/* Whether the grammar applies to the next token. One for calls skips reasoning, quotations and the
 * arguments that it need not constrain, and starts anew after each. */
bool cria_reply_is_constrained(const cria_reply *reply);

/* Appends the grammar for a constrained reply: free text with any calls, or else reasoning and then
 * a call; with `parallel`, one or more. Gives CRIA_BAD_INPUT if there are no tools, or the template
 * has no syntax for calls that we know. */
cria_status cria_reply_call_grammar(const cria_reply *reply, bool parallel, cria_buffer *out,
                                    cria_error *err);

/* Appends a grammar for what comes before the content: reasoning, if the reply may have any, and
 * headers. */
cria_status cria_reply_preamble_grammar(const cria_reply *reply, cria_buffer *out, cria_error *err);
