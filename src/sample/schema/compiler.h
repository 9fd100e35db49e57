/* What the files of the schema compiler share.
 *
 * A value has to satisfy a few schemas at once, its terms: `$ref` and `allOf` add terms, and
 * `anyOf` and `oneOf` split into one case for each branch, with that branch added. Each different
 * list of terms becomes one rule, so recursive schemas give recursive rules. */
#pragma once

#include "base/memory.h"
#include "sample/schema/language.h"
#include "sample/schema/schema.h"

#define HEX "[0-9a-fA-F]" /* In GBNF and in a pattern. */

enum { CRIA_SHOWN_NAME = 72 }; /* Bytes of a name in a message. */

typedef struct cria_compiler {
    cria_rules *rules;
    const cria_schema *task;
    const char *property; /* The innermost one around what is being written; or NULL. */
    cria_arena names;     /* Of properties. */
    json_t *seen;         /* Lists of terms, to their rules' numbers; and notices. */
    json_t *patterns;     /* To their languages. */
    cria_languages languages;
    struct cria_waiting_rule *waiting;
    size_t n_waiting, capacity;
} cria_compiler;

/* terms.c */

#define CRIA_NO_TERMS ((cria_terms){.types = CRIA_ALL_TYPES})

/* Adds a schema, unless it is NULL, and all that it includes. */
void cria_terms_add(cria_compiler *c, cria_terms *terms, const json_t *schema);
/* NULL if it is absent or null, as some programs write what is unset. */
const json_t *cria_schema_keyword(const json_t *schema, const char *name);
/* The first term's that has it. */
const json_t *cria_terms_keyword(const cria_terms *terms, const char *keyword);
/* The tightest of a pair such as minLength and maxLength. */
cria_bounds cria_terms_counts(const cria_terms *terms, const char *least, const char *most);
/* Without a `type`, the types that the keywords speak of. */
unsigned cria_terms_written_types(const cria_terms *terms);
/* Reports the keywords that concern `types`; with `never_enforced`, only those that we lack. */
void cria_terms_report(cria_compiler *c, const cria_terms *terms, unsigned types,
                       bool never_enforced);
/* Reports the keywords of an object that a mere list of its properties does not enforce. */
void cria_schema_report_unlisted(cria_compiler *c, const json_t *schema);
/* Fails, or for a tool leaves a notice. `why` may be NULL. */
void cria_schema_report(cria_compiler *c, const char *keyword, const char *why);

/* schema.c */

/* The number of the rule for some terms, which is written later. */
int cria_schema_rule(cria_compiler *c, const cria_terms *terms);
/* GBNF for the notation's optional space, and for a comma and that. */
const char *cria_schema_space(cria_compiler *c);
const char *cria_schema_comma(cria_compiler *c);

/* values.c */

bool cria_schema_lists_values(const cria_terms *terms);
void cria_schema_write_values(cria_compiler *c, const cria_terms *terms);
/* Those of the first list, and then NULL. */
const json_t *cria_schema_listed_value(const cria_terms *terms, size_t index);
/* Looks at neither patterns nor the insides of arrays and objects. `source` is a list that the
 * value is known to be in, or NULL. */
bool cria_schema_may_fit(cria_compiler *c, const cria_terms *terms, const json_t *value,
                         const json_t *source);

/* exclusion.c. Whether it is certain that no value written satisfies two of the branches. */
bool cria_schema_branches_differ(cria_compiler *c, const cria_terms *terms, const json_t *branches);

/* object.c */

void cria_schema_write_object(cria_compiler *c, const cria_terms *terms);
void cria_schema_write_key(cria_compiler *c, cria_text name); /* And its colon. */
/* What a property's value has to satisfy. A NULL `name` is any that is not declared. */
cria_terms cria_schema_property(cria_compiler *c, const cria_terms *terms, cria_text name);
bool cria_schema_may_write(const cria_terms *terms, cria_text name);
bool cria_schema_requires(cria_compiler *c, const cria_terms *terms, const json_t *name);

/* number.c */

void cria_schema_write_number(cria_compiler *c, const cria_terms *terms, bool whole);
bool cria_schema_number_fits(const cria_terms *terms, double value);

/* string.c */

void cria_schema_write_string(cria_compiler *c, const cria_terms *terms);
void cria_schema_write_text(cria_compiler *c, cria_text text); /* That one string. */
void cria_schema_write_quote(cria_compiler *c, bool closing);
/* One character of a normalized set, as it is spelt inside a string. */
void cria_schema_write_characters(cria_compiler *c, const cria_charset *set);
/* Whether a value satisfies `pattern` and `format`. */
bool cria_schema_string_fits(cria_compiler *c, const cria_terms *terms, const json_t *value);

/* formats.c. The pattern for a format, or no text if it is unknown. A `loose` time needs neither
 * seconds nor a zone. */
cria_text cria_schema_format(const json_t *name, bool loose);

/* pattern.c. Gives the strings in which a pattern is found. Returns NULL, or else the problem. */
const char *cria_schema_read_pattern(cria_languages *l, cria_text pattern, cria_language *out);

/* automaton.c. Returns the rule for a language's strings of at most `most` characters, without
 * their quotes; or one of these. */
enum { CRIA_UNSATISFIABLE = -1, CRIA_TOO_MANY_STATES = -2 };
int cria_schema_language_rule(cria_compiler *c, cria_language language, double most);
