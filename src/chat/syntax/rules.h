/* Writes the GBNF rules that force a call. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

enum { CRIA_RULES_NESTING = 8 };

/* A rule may be begun while another is being written. Starts as {out, prefix}. */
typedef struct cria_rules {
    cria_buffer *out;   /* Finished rules go here, and so does a lack of memory. */
    const char *prefix; /* Of the names that we make up. */
    cria_buffer open[CRIA_RULES_NESTING];
    int depth, count;
} cria_rules;

typedef struct cria_parameter {
    const char *name;
    const json_t *schema, *root;
    unsigned types; /* As cria_tool_types gives them. */
    bool is_text;   /* It may be a string, which tagged syntaxes write without quotes. */
} cria_parameter;

/* Starts a rule, unless one of that name is finished. */
bool cria_rules_begin(cria_rules *rules, const char *name);
void cria_rules_end(cria_rules *rules);

/* The rest append to the rule that was begun last. */

void cria_rules_add(cria_rules *rules, const char *gbnf);
void cria_rules_literal(cria_rules *rules, const char *format, ...) CRIA_PRINTF(2);
void cria_rules_json_literal(cria_rules *rules, const json_t *value);

/* Any text, up to and with the first `closer`, whose first character may not recur in it. */
void cria_rules_until(cria_rules *rules, const char *closer);

void cria_rules_json_value(cria_rules *rules, const cria_parameter *parameter);
void cria_rules_json_arguments(cria_rules *rules, const json_t *function);

/* Unquoted text or else JSON, then `framing` and `closer`. */
void cria_rules_tagged_value(cria_rules *rules, const cria_parameter *parameter,
                             const char *framing, const char *closer);

/* The required parameters, then any of the others, each once and in the schema's order.
 * `separator` is GBNF. */
typedef void cria_parameter_writer(cria_rules *rules, const cria_parameter *parameter);
void cria_rules_parameters(cria_rules *rules, const json_t *function, cria_parameter_writer *write,
                           const char *separator);
