/* Grammars, read from GBNF into a graph of nodes over bytes. docs/users/grammars.md has the
 * notation. */
#pragma once

#include "sample/grammar/charset.h"
#include "token/tokenizer.h"

typedef enum cria_node_kind {
    CRIA_NODE_EMPTY,
    CRIA_NODE_BYTE,      /* One byte from `least` to `most`; there may be none. */
    CRIA_NODE_TOKEN,     /* The token `least`. */
    CRIA_NODE_NOT_TOKEN, /* Any other token. */
    CRIA_NODE_CUT,       /* No text. The readings that come here put an end to all others. */
    CRIA_NODE_SEQUENCE,  /* `first`, then `second`. */
    CRIA_NODE_CHOICE,    /* `first` or `second`. */
    CRIA_NODE_REPEAT,    /* `first`, from `least` to `most` times. */
    CRIA_NODE_RULE,      /* `first`, by the name at offset `least`, from line `most`. */
    /* A budget passes through choices and rules, and to the `second` of a sequence. */
    CRIA_NODE_GRANT, /* `first`, with a budget of `most`. */
    CRIA_NODE_SPEND, /* `first`, with one less, if the budget is at least `least`. */
} cria_node_kind;

/* Node 0 of every grammar is EMPTY. */
enum { CRIA_NO_NODE = -1, CRIA_UNBOUNDED = INT32_MAX };

typedef struct cria_grammar_node {
    cria_node_kind kind;
    int32_t first, second, least, most;
    bool optional; /* It matches the empty text. */
    bool possible; /* It matches some text. */
} cria_grammar_node;

/* Starts as {0}. A failure to add a node is kept in `status`, for cria_grammar_finish to report. */
typedef struct cria_grammar {
    cria_grammar_node *nodes;
    size_t count, capacity;
    cria_buffer names;
    int32_t root;
    int32_t max_cost; /* The largest budget that a SPEND asks for. */
    cria_status status;
} cria_grammar;

typedef struct cria_grammar_source {
    cria_text text;
    const cria_tokenizer *tokenizer; /* For <token>; may be NULL. */
    bool own;                        /* We wrote it, with ^ for a cut and ~ for any byte. */
} cria_grammar_source;

/* Adds the rules of a source, whose names are its own, and gives the node of its `root`. */
cria_status cria_grammar_parse(cria_grammar *grammar, const cria_grammar_source *source,
                               int32_t *root, cria_error *err);

/* Each returns a node. A SEQUENCE or a CHOICE of something and CRIA_NO_NODE is that thing. */
int32_t cria_grammar_add(cria_grammar *grammar, cria_grammar_node node);
int32_t cria_grammar_join(cria_grammar *grammar, cria_node_kind kind, int32_t first,
                          int32_t second);
/* The UTF-8 of any character in a normalized set. */
int32_t cria_grammar_characters(cria_grammar *grammar, const cria_charset *set);

/* Readies the grammar for matching. Refuses left recursion, and a root that matches nothing. */
cria_status cria_grammar_finish(cria_grammar *grammar, int32_t root, cria_error *err);
void cria_grammar_free(cria_grammar *grammar);

/* accepts.c. Whether GBNF that names no tokens matches the whole of `text`. */
cria_status cria_grammar_accepts(cria_text gbnf, cria_text text, bool *accepted);
