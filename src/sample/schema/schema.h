/* Turns a JSON schema into GBNF. Whatever the rules match satisfies the schema;
 * docs/users/grammars.md says which valid values they leave out. */
#pragma once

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

/* Follows a reference such as "#/$defs/Point". NULL if it leads nowhere. */
const json_t *cria_schema_resolve(const json_t *root, const char *reference);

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
