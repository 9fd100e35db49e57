/* Finds out what a pass of a loop would do, without doing it. */
#include "chat/jinja/skip.h"

typedef struct trial {
    jinja_scope *scope;
    const jinja_node *node;
    jinja_value value;
} trial;

static void evaluate(jinja_run *run, void *context)
{
    trial *job = context;
    job->value = cria_jinja_evaluate(run, job->scope, job->node);
}

/* Absent if the expression fails, as it does if it needs an outer variable or changes a list. */
static jinja_value attempt(jinja_run *run, jinja_scope *scope, const jinja_node *node)
{
    jinja_run apart = {.arena = run->arena, .depth = run->depth, .is_dry_run = true};
    apart.steps = run->steps;
    trial job = {.scope = scope, .node = node};
    if (cria_jinja_protect(&apart, evaluate, &job) == CRIA_NO_MEMORY) cria_jinja_out_of_memory(run);
    cria_jinja_spend(run, apart.steps - run->steps);
    return job.value;
}

/* If the node is owner.name, owner['name'] or owner.get('name'), returns the owner. */
static const jinja_node *owner_of(const jinja_node *node, jinja_value *name)
{
    const bool is_get = node->kind == JINJA_NODE_CALL && jinja_is_attribute(node->first, "get") &&
                        node->items && !node->items->next;
    const jinja_node *given = is_get ? node->items : node->second;
    if (node->kind == JINJA_NODE_ATTRIBUTE) *name = jinja_string(node->name);
    else if ((is_get || node->kind == JINJA_NODE_ITEM) && given->kind == JINJA_NODE_CONSTANT)
        *name = given->value;
    else return NULL;
    return is_get ? node->first->first : node->first;
}

jinja_value cria_jinja_peek(jinja_run *run, jinja_scope *scope, const jinja_node *path)
{
    jinja_value name;
    const jinja_node *step = owner_of(path, &name);
    if (!step) return cria_jinja_evaluate(run, scope, path);
    cria_jinja_enter(run);
    const jinja_value owner = cria_jinja_peek(run, scope, step);
    jinja_leave(run);
    const bool has_item = owner.kind == JINJA_DICT ||
                          (owner.kind == JINJA_NAMESPACE && path->kind == JINJA_NODE_ATTRIBUTE);
    if (!has_item || cria_jinja_find_method(owner, path->name) ||
        cria_jinja_is_forbidden(owner, path->name))
        return jinja_absent;
    return cria_jinja_get(run, owner.dict, name);
}

/* Whether the node is a path from a variable that the loop does not set. */
static bool is_outer(jinja_run *run, jinja_scope *scope, const jinja_node *node)
{
    jinja_value name;
    for (const jinja_node *owner; (owner = owner_of(node, &name)); node = owner)
        cria_jinja_spend(run, 1);
    return node->kind == JINJA_NODE_NAME && !jinja_text_is(node->name, "loop") &&
           attempt(run, scope, node).kind == JINJA_ABSENT;
}

/* Notes what a test compares with the key. Returns false if it is another sort of test. */
static bool note_comparison(jinja_run *run, jinja_pass_table *table, jinja_scope *scope,
                            const jinja_node *test)
{
    if (test->kind != JINJA_NODE_COMPARE || test->items->next || test->items->op != JINJA_EQUAL)
        return false;
    const bool key_leads = is_outer(run, scope, test->first);
    const jinja_node *key = key_leads ? test->first : test->items->second;
    const jinja_value own = attempt(run, scope, key_leads ? test->items->second : test->first);
    if (own.kind == JINJA_ABSENT || (table->key ? key != table->key : !is_outer(run, scope, key)))
        return false;
    table->key = key;
    if (own.kind != JINJA_STRING) return true;
    const jinja_value *known = cria_jinja_lookup(run, &table->matches, own);
    const jinja_value positions = known ? *known : cria_jinja_new(run, JINJA_LIST);
    if (!known) cria_jinja_insert(run, &table->matches, own, positions);
    cria_jinja_push(run, positions.list, jinja_int((int64_t)table->count));
    return true;
}

typedef enum verdict { FAILS, HOLDS, UNKNOWN } verdict;

/* Takes it that the key does not match. */
static verdict judge(jinja_run *run, jinja_pass_table *table, jinja_scope *scope,
                     const jinja_node *test)
{
    if (test->kind == JINJA_NODE_AND) {
        cria_jinja_enter(run);
        const verdict first = judge(run, table, scope, test->first);
        jinja_leave(run);
        return first == HOLDS ? judge(run, table, scope, test->second) : first;
    }
    const jinja_value value = attempt(run, scope, test);
    if (value.kind != JINJA_ABSENT) return cria_jinja_is_true(value) ? HOLDS : FAILS;
    return note_comparison(run, table, scope, test) ? FAILS : UNKNOWN;
}

/* Whether the statement is `set a.b = a.b + 1`. */
static bool is_count(const jinja_node *set)
{
    const jinja_node *target = set->first, *sum = set->second;
    return set->kind == JINJA_NODE_SET && target->kind == JINJA_NODE_ATTRIBUTE &&
           sum->kind == JINJA_NODE_BINARY && sum->op == JINJA_ADD &&
           sum->first->kind == JINJA_NODE_ATTRIBUTE &&
           jinja_text_equal(sum->first->name, target->name) &&
           jinja_is_name(sum->first->first, target->first->name) &&
           sum->second->value.kind == JINJA_INT && sum->second->value.integer == 1;
}

static bool are_idle(jinja_run *run, jinja_pass_table *table, jinja_scope *scope,
                     const jinja_node *statements);

static bool is_idle_loop(jinja_run *run, jinja_pass_table *table, jinja_scope *outer,
                         const jinja_node *loop)
{
    if (!jinja_is_plain_loop(loop)) return false;
    const jinja_value source = attempt(run, outer, loop->second);
    if (source.kind != JINJA_LIST) return source.kind == JINJA_UNDEFINED;
    jinja_scope local, *scope = jinja_open_scope(&local, outer);
    for (size_t i = 0; i < source.list->count; i++) {
        cria_jinja_assign(run, scope, loop->first, source.list->items[i]);
        if (!are_idle(run, table, scope, loop->body)) return false;
    }
    return true;
}

static bool is_idle(jinja_run *run, jinja_pass_table *table, jinja_scope *scope,
                    const jinja_node *node)
{
    if (node->kind == JINJA_NODE_FOR) return is_idle_loop(run, table, scope, node);
    if (node->kind == JINJA_NODE_IF) {
        const verdict test = judge(run, table, scope, node->condition);
        return test != UNKNOWN &&
               are_idle(run, table, scope, test == HOLDS ? node->body : node->otherwise);
    }
    if (!table->counter && is_count(node) && is_outer(run, scope, node->first))
        table->counter = node->first;
    if (node->kind != JINJA_NODE_SET || node->first != table->counter) return false;
    table->totals.items[table->count].integer++;
    return true;
}

static bool are_idle(jinja_run *run, jinja_pass_table *table, jinja_scope *scope,
                     const jinja_node *statements)
{
    cria_jinja_enter(run);
    while (statements && is_idle(run, table, scope, statements)) statements = statements->next;
    jinja_leave(run);
    return !statements;
}

void cria_jinja_dry_run(jinja_run *run, jinja_pass_table *table, jinja_value item)
{
    const jinja_node *loop = table->loop;
    jinja_list *totals = &table->totals;
    cria_jinja_push(run, totals, totals->count ? totals->items[totals->count - 1] : jinja_int(0));
    jinja_scope local, *scope = jinja_open_scope(&local, NULL);
    cria_jinja_assign(run, scope, loop->first, item);
    verdict acts = UNKNOWN; /* What is not from the request might change. */
    if (jinja_is_input(item) && loop->search) acts = judge(run, table, scope, loop->search);
    else if (jinja_is_input(item) && are_idle(run, table, scope, loop->body)) acts = FAILS;
    if (acts != FAILS) cria_jinja_push(run, &table->active, jinja_int((int64_t)table->count));
    table->is_unsure |= acts == UNKNOWN || table->key;
    table->count++;
}
