/* What a request's body requires of the reply's form. */
#pragma once

#include "base/json.h"

typedef struct cria_format {
    const char *field; /* NULL if nothing is required. */
    enum { CRIA_FORMAT_SCHEMA, CRIA_FORMAT_GRAMMAR, CRIA_FORMAT_CHOICES } kind;
    /* A schema, or its text, or NULL for any object; GBNF; a list of strings. */
    const json_t *value;
} cria_format;

/* A request's own format replaces the one in `defaults`, whichever fields the two use. */
cria_status cria_format_read(cria_format *out, const json_t *body, const json_t *defaults,
                             cria_error *err);

typedef struct cria_tool_choice {
    bool forced, named;
    json_t *names; /* Of the only tools that may be called; or NULL. */
} cria_tool_choice;

/* Release `names` even after a failure. */
cria_status cria_tool_choice_read(cria_tool_choice *out, const json_t *body, cria_error *err);
