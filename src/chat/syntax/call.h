/* A tool call that is being read, and the typing of its arguments by the tool's schema. */
#pragma once

#include "chat/syntax/loose_json.h"
#include "sample/schema/schema.h"

typedef struct cria_call {
    const json_t *tools;
    const json_t *function; /* The declaration of the tool that was named; or NULL. */
    cria_buffer name;
    cria_buffer arguments; /* JSON. */
} cria_call;

/* The object with a tool's name and parameters. */
const json_t *cria_tool_function(const json_t *tool);
const char *cria_tool_name(const json_t *function); /* NULL if it has none. */
const json_t *cria_tool_find(const json_t *tools, cria_text name);

/* The types that `schema`, a part of the tool's `parameters`, allows; 0 if it does not say. */
unsigned cria_tool_types(const json_t *parameters, const json_t *schema);

/* Empties the call, and names it. Fails if `name` could not be a tool's. */
bool cria_call_begin(cria_call *call, cria_text name);

typedef enum cria_spelling {
    CRIA_SPELT_BARE, /* Nothing but the schema tells a string from other values. */
    CRIA_SPELT_STRING,
    CRIA_SPELT_JSON,
} cria_spelling;

/* For syntaxes that list the arguments one by one. cria_call_end returns true. */
void cria_call_add(cria_call *call, cria_text key, cria_text value, cria_spelling spelling);
bool cria_call_end(cria_call *call);

/* Whether the tool is declared and has all of its required arguments. */
bool cria_call_is_sound(cria_call *call);
