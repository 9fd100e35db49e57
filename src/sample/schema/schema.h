/* Turns a JSON schema into GBNF. Whatever the rules match satisfies the schema;
 * docs/users/grammars.md says which valid values they leave out. */
#pragma once

#include "base/limits.h"
#include "sample/grammar/rules.h"

enum {
    CRIA_TYPE_STRING = 1,
    CRIA_TYPE_INTEGER = 2,
    CRIA_TYPE_NUMBER = 4,
    CRIA_TYPE_BOOLEAN = 8,
    CRIA_TYPE_NULL = 16,
    CRIA_TYPE_ARRAY = 32,
    CRIA_TYPE_OBJECT = 64,
    CRIA_ALL_TYPES = 127,
};

/* Each is 0 for NULL, and the first also for what names no type. */
unsigned cria_schema_named_type(const json_t *name);
unsigned cria_schema_type_of(const json_t *value);

/* Follows a schema's `$ref`, such as "#/$defs/Point". NULL if there is none to follow. */
const json_t *cria_schema_target(const json_t *root, const json_t *schema);
const json_t *cria_schema_declared(const json_t *schema, cria_text property); /* Or NULL. */
bool cria_schema_equal(const json_t *a, const json_t *b);                     /* 1 equals 1.0. */

/* Schemas that a value has to satisfy at once. */
typedef struct cria_terms {
    uint64_t chosen; /* Two bits for each term: its `anyOf` and its `oneOf` have been split. */
    unsigned types;  /* What all the terms allow. NUMBER is for the numbers that are not whole. */
    int count;
    const json_t *schemas[CRIA_MAX_SCHEMA_TERMS];
} cria_terms;

/* Marks as split, and returns, a list of branches that was not; or NULL. */
const json_t *cria_terms_split(cria_terms *terms, bool *exclusive);

/* A notation whose strings have no escapes, whose keys are bare, and that has no optional space.
 * A string is `open`, its text and `close`; `framing` comes before `close` and is not text. One
 * cria_rules can hold one such notation. */
typedef struct cria_quoting {
    const char *open, *framing, *close;
} cria_quoting;

typedef struct cria_schema {
    const json_t *schema, *root; /* References start from the root. */
    unsigned types;              /* Only these are written. */
    const cria_quoting *quoting; /* NULL for JSON. */
    /* With a tool's name, a keyword that cannot be enforced is no failure, but leaves a comment:
     * a line that begins with CRIA_SCHEMA_NOTICE. */
    const char *tool;
    const char *property; /* That the schema describes, for messages; or NULL. */
} cria_schema;

#define CRIA_SCHEMA_NOTICE "\n# "

/* Appends a whole grammar for JSON. A NULL `schema` asks for any object. */
cria_status cria_schema_grammar(cria_buffer *out, const json_t *schema, cria_error *err);

/* Appends one value to the rule that was begun last. */
void cria_schema_add(cria_rules *rules, const cria_schema *schema);

/* For an object whose properties the caller writes itself. Reports its other keywords, and returns
 * a new object from each name, declared or required, to whether it is required. */
json_t *cria_schema_names(cria_rules *rules, const cria_schema *schema);
