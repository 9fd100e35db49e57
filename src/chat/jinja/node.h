/* The syntax tree. The comments show which fields each kind of node uses. */
#pragma once

#include "chat/jinja/value.h"

typedef enum jinja_node_kind {
    JINJA_NODE_CONSTANT,  /* value */
    JINJA_NODE_NAME,      /* name */
    JINJA_NODE_LIST,      /* [items] */
    JINJA_NODE_TUPLE,     /* (items) */
    JINJA_NODE_DICT,      /* {items}, keys and values in turn */
    JINJA_NODE_ATTRIBUTE, /* first.name */
    JINJA_NODE_ITEM,      /* first[second] */
    JINJA_NODE_SLICE,     /* first[items], always three */
    JINJA_NODE_CALL,      /* first(items) */
    JINJA_NODE_FILTER,    /* first | name(items); in a block, the innermost has no `first` */
    JINJA_NODE_TEST,      /* first is name(items) */
    JINJA_NODE_NOT,       /* not first */
    JINJA_NODE_NEGATE,    /* -first */
    JINJA_NODE_BINARY,    /* first op second */
    JINJA_NODE_COMPARE,   /* first items, each of which is a BINARY without a `first` */
    JINJA_NODE_AND,       /* first and second */
    JINJA_NODE_OR,        /* first or second */
    JINJA_NODE_CHOICE,    /* first if condition else otherwise */

    /* Only among `items`. */
    JINJA_NODE_KEYWORD,     /* name=first; a parameter without a default has no `first` */
    JINJA_NODE_SPREAD,      /* *first */
    JINJA_NODE_SPREAD_DICT, /* **first */

    JINJA_NODE_PRINT,      /* {{ first }}, or text */
    JINJA_NODE_IF,         /* if condition: body, else otherwise */
    JINJA_NODE_FOR,        /* for first in second if condition: body, else otherwise */
    JINJA_NODE_SET,        /* set first = second */
    JINJA_NODE_CAPTURE,    /* body | second, which is assigned to first or else printed */
    JINJA_NODE_WITH,       /* with items, each a SET: body */
    JINJA_NODE_MACRO,      /* macro name(items): body */
    JINJA_NODE_CALL_BLOCK, /* call(items) first: body */
    JINJA_NODE_BREAK,
    JINJA_NODE_CONTINUE,
} jinja_node_kind;

/* The special variables that a macro's body mentions, which decides what calls it accepts. */
enum { JINJA_USES_VARARGS = 1, JINJA_USES_KWARGS = 2, JINJA_USES_CALLER = 4 };

typedef struct jinja_node {
    jinja_node_kind kind;
    int line;
    jinja_operator op;
    unsigned uses;
    /* Of a loop. */
    bool recursive;
    bool is_captured;                /* Its scope or its `loop` may be kept in a value. */
    const struct jinja_node *search; /* See skip.h; NULL for most. */

    jinja_text name;
    jinja_value value;
    const struct jinja_builtin *builtin; /* The filter or test; NULL if there is none such. */
    struct jinja_node *first, *second, *condition, *otherwise;
    struct jinja_node *items, *body; /* Lists, as is a statement's `otherwise`. */
    struct jinja_node *next;
} jinja_node;

static inline bool jinja_is_name(const jinja_node *node, jinja_text name)
{
    return node->kind == JINJA_NODE_NAME && jinja_text_equal(node->name, name);
}

static inline bool jinja_is_attribute(const jinja_node *node, const char *name)
{
    return node->kind == JINJA_NODE_ATTRIBUTE && jinja_text_is(node->name, name);
}

/* With one variable, and neither `if` nor `else`. */
static inline bool jinja_is_plain_loop(const jinja_node *loop)
{
    return loop->first->kind == JINJA_NODE_NAME && !loop->condition && !loop->otherwise;
}

const jinja_node *cria_jinja_parse(jinja_run *run, cria_text source);
