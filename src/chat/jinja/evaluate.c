#include "chat/jinja/evaluate.h"

jinja_scope *cria_jinja_scope(jinja_run *run, jinja_scope *parent)
{
    return jinja_open_scope(cria_jinja_alloc(run, 1, sizeof *parent), parent);
}

static jinja_value variable(jinja_run *run, jinja_scope *scope, jinja_text name)
{
    for (; scope; scope = scope->parent) {
        const jinja_dict *variables = &scope->variables;
        cria_jinja_spend(run, variables->count / 16);
        for (size_t i = 0; i < variables->count; i++) {
            if (!jinja_text_equal(variables->entries[i].key.text, name)) continue;
            scope->was_read = true;
            return variables->entries[i].value;
        }
    }
    if (run->is_dry_run) cria_jinja_raise(run, "a dry run has no outer variables");
    const jinja_builtin *global = cria_jinja_find_builtin(cria_jinja_globals, name);
    return global ? (jinja_value){.kind = JINJA_FUNCTION, .function.builtin = global}
                  : jinja_undefined(name);
}

static jinja_value collection(jinja_run *run, jinja_scope *scope, const jinja_node *node,
                              jinja_kind kind)
{
    const jinja_value result = cria_jinja_new(run, kind);
    for (const jinja_node *item = node->items; item; item = item->next) {
        const jinja_value value = cria_jinja_evaluate(run, scope, item);
        if (kind == JINJA_DICT) {
            item = item->next;
            cria_jinja_store(run, result.dict, value, cria_jinja_evaluate(run, scope, item));
        } else {
            cria_jinja_push(run, result.list, value);
        }
    }
    return result;
}

enum { USUAL_ARGUMENTS = 2 };

/* The values go in `room` if they fit, so that most calls leave nothing behind. */
static jinja_arguments arguments(jinja_run *run, jinja_scope *scope, const jinja_node *call,
                                 jinja_value room[USUAL_ARGUMENTS])
{
    jinja_arguments given = {.values = {.items = room, .capacity = USUAL_ARGUMENTS}};
    for (const jinja_node *item = call->items; item; item = item->next) {
        if (item->kind == JINJA_NODE_KEYWORD) {
            cria_jinja_store(run, &given.named, jinja_string(item->name),
                             cria_jinja_evaluate(run, scope, item->first));
        } else if (item->kind == JINJA_NODE_SPREAD) {
            cria_jinja_extend(
                run, &given.values,
                cria_jinja_iterate(run, cria_jinja_evaluate(run, scope, item->first)));
        } else if (item->kind == JINJA_NODE_SPREAD_DICT) {
            const jinja_value more = cria_jinja_evaluate(run, scope, item->first);
            if (more.kind != JINJA_DICT) cria_jinja_mismatch(run, "** needs a dict", more);
            for (size_t i = 0; i < more.dict->count; i++) {
                const jinja_entry entry = more.dict->entries[i];
                cria_jinja_store(run, &given.named,
                                 jinja_string(cria_jinja_as_text(run, entry.key)), entry.value);
            }
        } else {
            cria_jinja_push(run, &given.values, cria_jinja_evaluate(run, scope, item));
        }
    }
    run->line = call->line;
    return given;
}

/* A method that is called at once is bound to `owner`, not to a lasting copy. */
static jinja_value evaluate_callee(jinja_run *run, jinja_scope *scope, const jinja_node *node,
                                   jinja_value *owner)
{
    if (node->kind != JINJA_NODE_ATTRIBUTE) return cria_jinja_evaluate(run, scope, node);
    *owner = cria_jinja_evaluate(run, scope, node->first);
    run->line = node->line;
    const jinja_builtin *method = cria_jinja_find_method(*owner, node->name);
    return method ? (jinja_value){.kind = JINJA_FUNCTION, .function = {method, owner}}
                  : cria_jinja_attribute(run, *owner, node->name);
}

jinja_value cria_jinja_evaluate_call(jinja_run *run, jinja_scope *scope, const jinja_node *node,
                                     jinja_value caller)
{
    jinja_value owner, room[USUAL_ARGUMENTS];
    const jinja_value callee = evaluate_callee(run, scope, node->first, &owner);
    jinja_arguments given = arguments(run, scope, node, room);
    if (caller.kind != JINJA_ABSENT)
        cria_jinja_store(run, &given.named, jinja_word("caller"), caller);
    if (callee.kind == JINJA_MACRO) return cria_jinja_call_macro(run, callee, &given);
    if (callee.kind == JINJA_LOOP) return cria_jinja_call_loop(run, callee, &given);
    if (callee.kind != JINJA_FUNCTION)
        cria_jinja_mismatch(run, "a call needs a macro or function", callee);
    run->changes++;
    const jinja_value *self = callee.function.self;
    return cria_jinja_invoke(run, callee.function.builtin, self ? *self : jinja_none(), &given);
}

static jinja_value apply(jinja_run *run, jinja_scope *scope, const jinja_node *node,
                         jinja_value input)
{
    jinja_value room[USUAL_ARGUMENTS];
    const jinja_arguments given = arguments(run, scope, node, room);
    if (!node->builtin)
        cria_jinja_unknown(run, node->kind == JINJA_NODE_TEST ? "test" : "filter", node->name);
    return cria_jinja_invoke(run, node->builtin, input, &given);
}

jinja_value cria_jinja_filter_block(jinja_run *run, jinja_scope *scope, const jinja_node *node,
                                    jinja_value text)
{
    if (!node) return text;
    cria_jinja_enter(run);
    text = apply(run, scope, node, cria_jinja_filter_block(run, scope, node->first, text));
    jinja_leave(run);
    return text;
}

static jinja_value slice(jinja_run *run, jinja_scope *scope, const jinja_node *node,
                         jinja_value owner)
{
    const jinja_value start = cria_jinja_evaluate(run, scope, node->items);
    const jinja_value stop = cria_jinja_evaluate(run, scope, node->items->next);
    return cria_jinja_slice(run, owner, start, stop,
                            cria_jinja_evaluate(run, scope, node->items->next->next));
}

static bool chain_holds(jinja_run *run, jinja_scope *scope, const jinja_node *link,
                        jinja_value left)
{
    for (; link; link = link->next) {
        const jinja_value right = cria_jinja_evaluate(run, scope, link->second);
        if (!cria_jinja_operate(run, link->op, left, right).integer) return false;
        left = right;
    }
    return true;
}

/* For the nodes that begin by evaluating their `first`. */
static jinja_value derive(jinja_run *run, jinja_scope *scope, const jinja_node *node)
{
    const jinja_value first = cria_jinja_evaluate(run, scope, node->first);
    run->line = node->line;
    switch (node->kind) {
    case JINJA_NODE_ATTRIBUTE: return cria_jinja_attribute(run, first, node->name);
    case JINJA_NODE_ITEM:
        return cria_jinja_item(run, first, cria_jinja_evaluate(run, scope, node->second));
    case JINJA_NODE_SLICE: return slice(run, scope, node, first);
    case JINJA_NODE_NOT: return jinja_bool(!cria_jinja_is_true(first));
    case JINJA_NODE_NEGATE: return cria_jinja_negate(run, first);
    case JINJA_NODE_BINARY:
        return cria_jinja_operate(run, node->op, first,
                                  cria_jinja_evaluate(run, scope, node->second));
    case JINJA_NODE_COMPARE: return jinja_bool(chain_holds(run, scope, node->items, first));
    case JINJA_NODE_AND:
        return cria_jinja_is_true(first) ? cria_jinja_evaluate(run, scope, node->second) : first;
    case JINJA_NODE_OR:
        return cria_jinja_is_true(first) ? first : cria_jinja_evaluate(run, scope, node->second);
    default: return apply(run, scope, node, first);
    }
}

static jinja_value choose(jinja_run *run, jinja_scope *scope, const jinja_node *node)
{
    const bool holds = cria_jinja_is_true(cria_jinja_evaluate(run, scope, node->condition));
    const jinja_node *chosen = holds ? node->first : node->otherwise;
    return chosen ? cria_jinja_evaluate(run, scope, chosen)
                  : jinja_undefined(jinja_text_of("an if without an else"));
}

jinja_value cria_jinja_evaluate(jinja_run *run, jinja_scope *scope, const jinja_node *node)
{
    run->line = node->line;
    cria_jinja_enter(run);
    jinja_value value;
    switch (node->kind) {
    case JINJA_NODE_CONSTANT: value = node->value; break;
    case JINJA_NODE_NAME: value = variable(run, scope, node->name); break;
    case JINJA_NODE_LIST: value = collection(run, scope, node, JINJA_LIST); break;
    case JINJA_NODE_TUPLE: value = collection(run, scope, node, JINJA_TUPLE); break;
    case JINJA_NODE_DICT: value = collection(run, scope, node, JINJA_DICT); break;
    case JINJA_NODE_CALL: value = cria_jinja_evaluate_call(run, scope, node, jinja_absent); break;
    case JINJA_NODE_CHOICE: value = choose(run, scope, node); break;
    default: value = derive(run, scope, node);
    }
    jinja_leave(run);
    return value;
}
