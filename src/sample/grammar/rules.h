/* Writes GBNF. */
#pragma once

#include "base/json.h"
#include "token/tokenizer.h"

enum { CRIA_RULES_NESTING = 12, CRIA_NAMED_RULES = 12 };

#define CRIA_NOTHING "[]"   /* No text matches an empty class. */
#define CRIA_RULE "rule-%d" /* The name of a numbered rule, for a format. */

/* A rule may be begun while another is being written. Starts as {out, err}. The first
 * failure is kept, and nothing is written after it. */
typedef struct cria_rules {
    cria_buffer *out; /* Finished rules go here. */
    cria_error *err;
    const cria_tokenizer *tokenizer; /* For the markers in literals; may be NULL. */
    cria_status status;
    int64_t steps;
    cria_buffer open[CRIA_RULES_NESTING];
    const char *named[CRIA_NAMED_RULES];
    int depth, n_named, n_numbered;
    json_t *memo; /* Rules that others may use again, until the outermost ends. May be NULL. */
} cria_rules;

/* Each returns whether all is still well. The first counts work against CRIA_MAX_SCHEMA_STEPS. */
bool cria_rules_spend(cria_rules *rules, size_t steps);
bool cria_rules_check_memory(cria_rules *rules, bool allocated);

/* Starts a rule, unless one of that name was begun before. `name` must outlive `rules`. */
bool cria_rules_begin(cria_rules *rules, const char *name);
/* Numbers, which are never 0, stand for made-up names. A rule may be used before it is begun. */
int cria_rules_number(cria_rules *rules);
int cria_rules_begin_numbered(cria_rules *rules, int number);
int cria_rules_begin_fresh(cria_rules *rules);
void cria_rules_end(cria_rules *rules);

/* Items in a fixed order, of which some may be left out. Starts as {separator}, which is GBNF. */
typedef struct cria_row {
    const char *separator;
    int rule; /* For at least one item; 0 if there are none. */
    bool required;
} cria_row;

void cria_rules_extend(cria_rules *rules, cria_row *row, int item, bool required);
/* Returns a rule for one item or more, within those bounds. */
int cria_rules_separated(cria_rules *rules, int item, const char *separator, double least,
                         double most);

/* The rest append to the rule that was begun last. */

void cria_rules_add(cria_rules *rules, const char *gbnf);
void cria_rules_printf(cria_rules *rules, const char *format, ...) CRIA_PRINTF(2);
void cria_rules_use(cria_rules *rules, int number);
/* Bounds for the last item. `most` may be infinite. */
void cria_rules_repeat(cria_rules *rules, double least, double most);

void cria_rules_text(cria_rules *rules, cria_text text);
/* Unlike text, it holds tokens where it names markers. Such a token is then nothing else. */
void cria_rules_literal(cria_rules *rules, const char *format, ...) CRIA_PRINTF(2);
void cria_rules_json_literal(cria_rules *rules, const json_t *value);

/* Any text, up to and with the first `closer`, a literal whose first character may not recur. */
void cria_rules_until(cria_rules *rules, const char *closer);
