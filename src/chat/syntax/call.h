/* A tool call that is being read, and the typing of its arguments by the tool's schema. */
#pragma once

#include "chat/syntax/loose_json.h"
#include "chat/syntax/tool.h"

typedef struct cria_call {
    const struct cria_call_syntax *syntax;
    const json_t *tools;
    bool all_constrained; /* A grammar constrains every call, and not only those of strict tools. */
    bool bare;            /* It has no wrapper, and may be mere text. */
    const json_t *function; /* The declaration of the tool that was named; or NULL. */
    cria_buffer name;
    cria_buffer arguments; /* JSON. */
    cria_buffer listed;    /* Arguments that have yet to be typed. */
} cria_call;

void cria_call_free(cria_call *call);         /* Only its buffers. */
bool cria_call_failed(const cria_call *call); /* Whether memory ran out. */

/* Whether a grammar constrains it, so that it is not damaged, whatever its values hold. */
static inline bool cria_call_is_constrained(const cria_call *call)
{
    return call->all_constrained || cria_tool_is_strict(call->function);
}

/* Empties the call, and names it. Fails if `name` could not be a tool's. */
bool cria_call_begin(cria_call *call, cria_text name);
bool cria_call_take_name(cria_call *call, cria_cursor *in); /* Up to the syntax's `name_ends`. */

typedef enum cria_spelling {
    CRIA_SPELT_BARE, /* Nothing but the schema tells a string from other values. */
    CRIA_SPELT_STRING,
    CRIA_SPELT_JSON,
} cria_spelling;

typedef struct cria_argument {
    cria_text key, value;
    cria_spelling spelling;
} cria_argument;

/* For syntaxes that list the arguments one by one. cria_call_end returns true. */
void cria_call_add(cria_call *call, const cria_argument *argument);
bool cria_call_end(cria_call *call);

/* Whether the tool declares an argument that has not been added. */
bool cria_call_lacks(const cria_call *call, cria_text key);

/* Whether the tool is declared and has all of its required arguments. */
bool cria_call_is_complete(cria_call *call);

/* Whether its arguments are among those that a grammar would allow, if need be once sorted. */
bool cria_call_conforms(cria_call *call);
