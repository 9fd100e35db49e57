/* Sets of strings, as regular expressions that can also intersect, negate and look ahead.
 *
 * Equal expressions are stored once, so a number identifies each. The derivative of a language by a
 * character is what may follow that character; derivatives are the states of its automaton. */
#pragma once

#include "sample/grammar/grammar.h"
#include "sample/grammar/rules.h"
#include "sample/grammar/runs.h"

typedef struct cria_bounds {
    double least, most;
} cria_bounds;

/* Numbers that every table gives. Once `rules` has failed, each result is CRIA_NO_STRING. */
typedef int32_t cria_language;
enum { CRIA_NO_STRING, CRIA_EMPTY_STRING, CRIA_ANY_CHARACTER, CRIA_ANY_STRING };

/* AHEAD, BOTH and NOT speak of all the rest of a string, so the last two are never in a sequence or
 * a repetition. Three or more members make a chain through `second`. */
typedef enum cria_language_kind {
    CRIA_LANGUAGE_NONE,
    CRIA_LANGUAGE_EMPTY,
    CRIA_LANGUAGE_RANGE, /* A character from `least` to `most`, or in the later range `second`. */
    CRIA_LANGUAGE_SEQUENCE, /* `first`, then `second`. */
    CRIA_LANGUAGE_EITHER,
    CRIA_LANGUAGE_REPEAT, /* `first`, from `least` to `most` times. */
    CRIA_LANGUAGE_AHEAD,  /* No character, where the rest is in `first`. */
    CRIA_LANGUAGE_BOTH,
    CRIA_LANGUAGE_NOT,
} cria_language_kind;

/* The rules that were written for a language, or 0; and the length of its shortest string. */
typedef struct cria_written {
    int expression, automaton, shortest;
} cria_written;

typedef struct cria_expression {
    cria_language_kind kind;
    cria_language first, second;
    int32_t least, most;
    cria_bounds length; /* No string is outside these. */
    bool ends;          /* It matches at the end of a string. */
    bool extended;      /* It has parts that GBNF lacks. */
    bool has_watched;   /* It mentions the table's `watched`. */
    cria_written written;
} cria_expression;

/* Starts as {rules, watched}. Work and failures are counted in `rules`. */
typedef struct cria_languages {
    cria_rules *rules;
    int32_t watched; /* A character to watch for; or -1. */
    cria_run_table numbers;
    cria_expression *expressions;
    cria_language *members; /* A stack. */
    size_t capacity, n_members, members_capacity;
} cria_languages;

cria_expression cria_language_at(cria_languages *l, cria_language language);
void cria_languages_free(cria_languages *l);

cria_language cria_language_characters(cria_languages *l, const cria_charset *normalized);
cria_language cria_language_repeat(cria_languages *l, cria_language unit, cria_bounds count);
/* AHEAD or NOT. */
cria_language cria_language_wrap(cria_languages *l, cria_language_kind kind, cria_language inner);

/* A SEQUENCE, EITHER or BOTH: of two, or of the members pushed since `n_members` was `base`. */
cria_language cria_language_pair(cria_languages *l, cria_language_kind kind, cria_language first,
                                 cria_language second);
void cria_language_push(cria_languages *l, cria_language member);
cria_language cria_language_join(cria_languages *l, cria_language_kind kind, size_t base);

/* Lowers *last until all characters from `point` to it have this same derivative. */
cria_language cria_language_derive(cria_languages *l, cria_language language, int32_t point,
                                   int32_t *last);
bool cria_language_holds(cria_languages *l, cria_language language, cria_text string);
