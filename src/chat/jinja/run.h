/* One compilation or rendering. All of its memory comes from one arena, so an error, which is an
 * exception in Jinja's own terms, unwinds with longjmp and leaks nothing. */
#pragma once

#include <setjmp.h>

#include "base/buffer.h"
#include "base/memory.h"

typedef struct jinja_run {
    cria_arena *arena;
    cria_error *err;
    cria_status status;
    jmp_buf unwind;
    int line;  /* Of the construct at work. */
    int depth; /* Of our own recursion. */
    int calls; /* Macros in progress. */
    uint64_t steps;
    bool is_dry_run;    /* See skip.h. */
    bool changed_input; /* By append or pop. */
    /* Counts what may have changed a value in place: assignments to attributes, calls of functions
     * and methods, and readings of generators. */
    uint64_t changes;
    struct jinja_list *integers[2]; /* Upward and downward; ranges share them. */
    struct jinja_pass_table *pass_tables;
} jinja_run;

/* Calls `work` in the C locale, and catches what it raises. */
cria_status cria_jinja_protect(jinja_run *run, void (*work)(jinja_run *, void *), void *context);
_Noreturn void cria_jinja_raise(jinja_run *run, const char *format, ...) CRIA_PRINTF(2);
/* For what Jinja would do, and we do not. */
_Noreturn void cria_jinja_unsupported(jinja_run *run, const char *what);
_Noreturn void cria_jinja_out_of_memory(jinja_run *run); /* The machine has no more memory. */

/* These raise at their limits. */
void *cria_jinja_alloc(jinja_run *run, size_t count, size_t size);
void cria_jinja_spend(jinja_run *run, size_t steps);
void cria_jinja_enter(jinja_run *run); /* Costs a step. */

static inline void jinja_leave(jinja_run *run)
{
    run->depth--;
}

/* Returns `items`, or a roomier copy if they could not take one more. */
void *cria_jinja_grow(jinja_run *run, void *items, size_t count, size_t *capacity, size_t size);
