/* Filters, tests, methods and global functions: all are rows of tables, and are called one way. */
#pragma once

#include "chat/jinja/value.h"

enum { JINJA_MAX_PARAMETERS = 4 };

typedef struct jinja_arguments {
    jinja_list values;
    jinja_dict named; /* Its keys are strings. */
} jinja_arguments;

typedef struct jinja_call {
    jinja_value self;                           /* What is filtered or tested; a method's owner. */
    jinja_value argument[JINJA_MAX_PARAMETERS]; /* By parameter; JINJA_ABSENT if left out. */
    const jinja_arguments *given;
    int variant;
} jinja_call;

typedef struct jinja_builtin {
    const char *name; /* NULL ends a table. */
    jinja_value (*function)(jinja_run *run, const jinja_call *call);
    /* Names separated by spaces, such as "old new count?". NULL takes anything, as `given`. */
    const char *parameters;
    int variant; /* Tells rows apart that share a function. */
} jinja_builtin;

extern const jinja_builtin cria_jinja_filters[], cria_jinja_sequence_filters[], cria_jinja_tests[],
    cria_jinja_globals[], cria_jinja_string_methods[];

/* All return NULL for an unknown name. */
const jinja_builtin *cria_jinja_find_builtin(const jinja_builtin *table, jinja_text name);
const jinja_builtin *cria_jinja_find_filter_or_test(jinja_text name, bool is_test);
const jinja_builtin *cria_jinja_find_method(jinja_value owner, jinja_text name);
bool cria_jinja_is_among(jinja_text name, const char *words); /* Separated by spaces. */
_Noreturn void cria_jinja_unknown(jinja_run *run, const char *what, jinja_text name);

jinja_value cria_jinja_bind(jinja_run *run, const jinja_builtin *method, jinja_value self);
jinja_value cria_jinja_invoke(jinja_run *run, const jinja_builtin *builtin, jinja_value self,
                              const jinja_arguments *given);

jinja_list cria_jinja_split_lines(jinja_run *run, jinja_text text, bool keep_ends);

static inline int64_t jinja_integer_or(jinja_run *run, jinja_value argument, int64_t fallback)
{
    return jinja_is_given(argument) ? cria_jinja_as_integer(run, argument) : fallback;
}
