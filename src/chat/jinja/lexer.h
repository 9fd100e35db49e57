/* Cuts a template into tokens, and applies the rules on white space around tags. */
#pragma once

#include "chat/jinja/value.h"

typedef enum jinja_token_kind {
    JINJA_TOKEN_END, /* Of the template. */
    JINJA_TOKEN_DATA,
    JINJA_TOKEN_PRINT,     /* {{ */
    JINJA_TOKEN_STATEMENT, /* {% */
    JINJA_TOKEN_CLOSE,     /* }} or %} */
    JINJA_TOKEN_NAME,
    JINJA_TOKEN_SYMBOL,
    JINJA_TOKEN_CONSTANT, /* A string or a number. */
} jinja_token_kind;

typedef struct jinja_token {
    jinja_token_kind kind;
    int line;
    jinja_text text; /* As written. */
    jinja_value value;
} jinja_token;

/* The array ends in JINJA_TOKEN_END, and does not point into `source`. */
const jinja_token *cria_jinja_lex(jinja_run *run, cria_text source);
