/* What the parsers of expressions and of statements share. */
#pragma once

#include "chat/jinja/lexer.h"
#include "chat/jinja/node.h"

typedef struct jinja_parser {
    jinja_run *run;
    const jinja_token *token; /* The next one. */
    int depth;
    bool in_loop;
    unsigned uses;
    unsigned captures; /* Counts what may make a value of a scope, or of a `loop`. */
    /* The first unknown filter or test. As in Jinja, one under a condition fails only if reached.
     */
    const jinja_node *unknown;
} jinja_parser;

jinja_node *cria_jinja_node(jinja_parser *in, jinja_node_kind kind, jinja_node *first);
void cria_jinja_descend(jinja_parser *in); /* Undo it with in->depth--. */

/* `word` is a name or a symbol. */
bool cria_jinja_sees(const jinja_parser *in, const char *word);
bool cria_jinja_accept(jinja_parser *in, const char *word);
void cria_jinja_expect(jinja_parser *in, const char *word);
_Noreturn void cria_jinja_unexpected(jinja_parser *in, const char *wanted);

/* Takes a name, and makes a node that has it. */
jinja_node *cria_jinja_parse_named(jinja_parser *in, jinja_node_kind kind, jinja_node *first);
jinja_node *cria_jinja_parse_expression(jinja_parser *in);
/* Also takes `a, b` as a tuple. Without `choices` it stops at an `if`. */
jinja_node *cria_jinja_parse_tuple(jinja_parser *in, bool choices);
jinja_node *cria_jinja_parse_filter(jinja_parser *in, jinja_node *input); /* After the bar. */

/* Starts each scope by making undefined what it hides from the request. */
void cria_jinja_shadow(jinja_run *run, jinja_node **statements);
