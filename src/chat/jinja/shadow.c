/* Jinja binds names as it compiles. A name that a scope sets, before it reads it and outside any
 * `if`, belongs to that scope from the start, unless an outer scope mentions it. Until it is set,
 * inner loops and macros find it undefined, even if the request has a variable of that name. */
#include "chat/jinja/parser.h"

typedef struct frame {
    const struct frame *outer;
    jinja_dict names;   /* Those that it mentions, outside the scopes within it. */
    jinja_node **start; /* Of its statements. */
    bool has_inner;     /* A scope within it has been passed. */
} frame;

/* Returns whether the name is new, to the outer scopes too. */
static bool mention(jinja_run *run, frame *scope, jinja_text name)
{
    for (const frame *at = scope; at; at = at->outer)
        if (cria_jinja_lookup(run, &at->names, jinja_string(name))) return false;
    cria_jinja_insert(run, &scope->names, jinja_string(name), jinja_none());
    return true;
}

static void mention_all(jinja_run *run, frame *scope, const jinja_node *nodes)
{
    cria_jinja_enter(run);
    for (; nodes; nodes = nodes->next) {
        if (nodes->kind == JINJA_NODE_NAME) mention(run, scope, nodes->name);
        const jinja_node *parts[] = {nodes->first, nodes->second, nodes->condition,
                                     nodes->otherwise, nodes->items};
        for (size_t i = 0; i < CRIA_COUNT(parts); i++) mention_all(run, scope, parts[i]);
    }
    jinja_leave(run);
}

static void set_name(jinja_run *run, frame *scope, jinja_text name, bool always)
{
    if (!mention(run, scope, name) || !always || !scope->has_inner) return;
    jinja_node *set = cria_jinja_alloc(run, 3, sizeof *set);
    set[0] =
        (jinja_node){JINJA_NODE_SET, .first = set + 1, .second = set + 2, .next = *scope->start};
    set[1] = (jinja_node){JINJA_NODE_NAME, .name = name};
    set[2] = (jinja_node){JINJA_NODE_CONSTANT, .value = jinja_undefined(name)};
    *scope->start = set;
}

static void set_targets(jinja_run *run, frame *scope, const jinja_node *targets, bool always)
{
    for (; targets; targets = targets->next) {
        if (targets->kind == JINJA_NODE_NAME) set_name(run, scope, targets->name, always);
        mention_all(run, scope, targets->first);
        set_targets(run, scope, targets->items, always);
    }
}

/* Notes what the statements read and set in the scope itself. */
static void read_statements(jinja_run *run, frame *scope, const jinja_node *node, bool always)
{
    cria_jinja_enter(run);
    for (; node; node = node->next) {
        scope->has_inner |= (node->body || node->otherwise) && node->kind != JINJA_NODE_IF;
        if (node->kind == JINJA_NODE_IF) {
            mention_all(run, scope, node->condition);
            read_statements(run, scope, node->body, false);
            read_statements(run, scope, node->otherwise, false);
        } else if (node->kind == JINJA_NODE_MACRO) {
            set_name(run, scope, node->name, always);
        } else if (node->kind == JINJA_NODE_WITH) {
            for (const jinja_node *set = node->items; set; set = set->next)
                mention_all(run, scope, set->second);
        } else if (node->kind == JINJA_NODE_SET || node->kind == JINJA_NODE_CAPTURE) {
            mention_all(run, scope, node->second);
            set_targets(run, scope, node->first, always);
        } else {
            mention_all(run, scope, node->kind == JINJA_NODE_FOR ? node->second : node->first);
        }
    }
    jinja_leave(run);
}

static void open_inner(jinja_run *run, const frame *scope, jinja_node *node);

/* `head` is the loop, macro or `with` that gives the scope its first names; or NULL. */
static void open_scope(jinja_run *run, const frame *outer, const jinja_node *head,
                       jinja_node **start)
{
    frame scope = {.outer = outer, .start = start};
    if (head && head->kind == JINJA_NODE_FOR) mention_all(run, &scope, head->first);
    for (const jinja_node *item = head ? head->items : NULL; item; item = item->next) {
        if (item->kind == JINJA_NODE_KEYWORD) mention(run, &scope, item->name);
        mention_all(run, &scope, item->first);
    }
    read_statements(run, &scope, *start, true);
    open_inner(run, &scope, *start);
}

static void open_inner(jinja_run *run, const frame *scope, jinja_node *node)
{
    for (; node; node = node->next) {
        if (node->kind == JINJA_NODE_IF) {
            open_inner(run, scope, node->body);
            open_inner(run, scope, node->otherwise);
        } else {
            open_scope(run, scope, node->body ? node : NULL, &node->body);
            open_scope(run, scope, NULL, &node->otherwise);
        }
    }
}

void cria_jinja_shadow(jinja_run *run, jinja_node **statements)
{
    open_scope(run, NULL, NULL, statements);
}
