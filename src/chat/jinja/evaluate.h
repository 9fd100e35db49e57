/* The tree-walking interpreter: evaluate.c for expressions, execute.c for statements, loop.c. */
#pragma once

#include "chat/jinja/builtin.h"
#include "chat/jinja/node.h"

typedef struct jinja_scope {
    struct jinja_scope *parent;
    jinja_dict variables;
    jinja_entry room[4]; /* For the first few. */
    bool was_read;
} jinja_scope;

typedef enum jinja_flow { JINJA_FLOW_NEXT, JINJA_FLOW_BREAK, JINJA_FLOW_CONTINUE } jinja_flow;

/* For a scope on the stack. */
static inline jinja_scope *jinja_open_scope(jinja_scope *scope, jinja_scope *parent)
{
    scope->parent = parent;
    scope->variables = (jinja_dict){.entries = scope->room, .capacity = CRIA_COUNT(scope->room)};
    return scope;
}

jinja_scope *cria_jinja_scope(jinja_run *run, jinja_scope *parent);

jinja_value cria_jinja_evaluate(jinja_run *run, jinja_scope *scope, const jinja_node *node);
/* Evaluates a CALL. A `caller` that is not absent becomes a keyword argument. */
jinja_value cria_jinja_evaluate_call(jinja_run *run, jinja_scope *scope, const jinja_node *node,
                                     jinja_value caller);
/* Applies a block's chain of filters, which may be NULL, to its text. */
jinja_value cria_jinja_filter_block(jinja_run *run, jinja_scope *scope, const jinja_node *node,
                                    jinja_value text);

jinja_flow cria_jinja_execute(jinja_run *run, jinja_scope *scope, const jinja_node *statements,
                              jinja_builder *out);
void cria_jinja_assign(jinja_run *run, jinja_scope *scope, const jinja_node *target,
                       jinja_value value);
jinja_value cria_jinja_call_macro(jinja_run *run, jinja_value macro, const jinja_arguments *given);

jinja_flow cria_jinja_execute_loop(jinja_run *run, jinja_scope *scope, const jinja_node *node,
                                   jinja_builder *out);
jinja_value cria_jinja_call_loop(jinja_run *run, jinja_value loop, const jinja_arguments *given);
jinja_value cria_jinja_loop_property(jinja_run *run, jinja_value loop, jinja_text name);
