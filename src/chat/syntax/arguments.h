/* Writes the GBNF for the arguments of a forced call. */
#pragma once

#include "sample/schema/schema.h"

/* Fails `rules` unless the name of a tool or parameter would be read back as it is, by a reader
 * that stops at any of `ends`. That may be NULL. */
void cria_rules_check_name(cria_rules *rules, const char *name, const char *ends);

/* All of them as one object: JSON, if `quoting` is NULL. */
void cria_rules_arguments(cria_rules *rules, const json_t *function, const cria_quoting *quoting);

/* For syntaxes that list the arguments one by one. One that may be a string or something else is
 * written twice, as alternatives. */
typedef struct cria_parameter {
    const char *name;
    bool is_text;
    cria_schema value;
} cria_parameter;

typedef void cria_parameter_writer(cria_rules *rules, const cria_parameter *parameter);

/* The required parameters and any of the others, in the schema's order, for any one case. No
 * name may hold one of `key_ends`. */
void cria_rules_parameters(cria_rules *rules, const json_t *function, const char *key_ends,
                           cria_parameter_writer *write);

/* Unquoted text or else JSON, then `framing` and `closer`. */
void cria_rules_tagged_value(cria_rules *rules, const cria_parameter *parameter,
                             const char *framing, const char *closer);
