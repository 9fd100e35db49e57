/* Statements and macros. Loops, macros and captured blocks have scopes of their own; `if` has not.
 */
#include "base/limits.h"
#include "chat/jinja/evaluate.h"

static void unpack(jinja_run *run, jinja_scope *scope, const jinja_node *targets, jinja_value value)
{
    const jinja_list items = cria_jinja_iterate(run, value);
    size_t count = 0;
    for (const jinja_node *target = targets; target; target = target->next) count++;
    if (count != items.count)
        cria_jinja_raise(run, "cannot unpack %zu values into %zu names", items.count, count);
    for (size_t i = 0; targets; i++, targets = targets->next)
        cria_jinja_assign(run, scope, targets, items.items[i]);
}

void cria_jinja_assign(jinja_run *run, jinja_scope *scope, const jinja_node *target,
                       jinja_value value)
{
    if (target->kind == JINJA_NODE_NAME) {
        cria_jinja_store(run, &scope->variables, jinja_string(target->name), value);
    } else if (target->kind == JINJA_NODE_TUPLE) {
        unpack(run, scope, target->items, value);
    } else {
        const jinja_value owner = cria_jinja_evaluate(run, scope, target->first);
        if (owner.kind != JINJA_NAMESPACE)
            cria_jinja_mismatch(run, "setting an attribute needs a namespace", owner);
        cria_jinja_store(run, owner.dict, jinja_string(target->name), value);
        run->changes++;
    }
}

static bool is_parameter(const jinja_node *macro, jinja_text name)
{
    for (const jinja_node *parameter = macro->items; parameter; parameter = parameter->next)
        if (jinja_text_equal(parameter->name, name)) return true;
    return false;
}

/* Returns how many there are. A default sees all the arguments, and the defaults before it. */
static size_t bind_parameters(jinja_run *run, jinja_scope *scope, const jinja_node *macro,
                              const jinja_arguments *given)
{
    size_t count = 0, index = 0;
    for (const jinja_node *parameter = macro->items; parameter; parameter = parameter->next) {
        const jinja_value name = jinja_string(parameter->name);
        const jinja_value *value = cria_jinja_lookup(run, &given->named, name);
        if (count++ < given->values.count) {
            if (value)
                cria_jinja_raise(run, "the argument '%.*s' is given twice", JINJA_SHOW(name.text));
            value = &given->values.items[count - 1];
        }
        cria_jinja_store(run, &scope->variables, name, value ? *value : jinja_undefined(name.text));
    }
    for (const jinja_node *parameter = macro->items; parameter; parameter = parameter->next) {
        const jinja_value name = jinja_string(parameter->name);
        if (index++ >= given->values.count && parameter->first &&
            !cria_jinja_lookup(run, &given->named, name))
            cria_jinja_store(run, &scope->variables, name,
                             cria_jinja_evaluate(run, scope, parameter->first));
    }
    return count;
}

/* Gives varargs, kwargs and caller what no parameter takes. */
static void bind_surplus(jinja_run *run, jinja_scope *scope, const jinja_node *macro,
                         const jinja_arguments *given, size_t taken)
{
    jinja_dict *variables = &scope->variables;
    if (macro->uses & JINJA_USES_VARARGS && !is_parameter(macro, jinja_text_of("varargs"))) {
        const jinja_value rest = cria_jinja_new(run, JINJA_TUPLE);
        for (size_t i = taken; i < given->values.count; i++)
            cria_jinja_push(run, rest.list, given->values.items[i]);
        cria_jinja_store(run, variables, jinja_word("varargs"), rest);
    } else if (given->values.count > taken) {
        cria_jinja_raise(run, "the macro '%.*s' takes at most %zu arguments",
                         JINJA_SHOW(macro->name), taken);
    }

    jinja_value rest = {0};
    if (macro->uses & JINJA_USES_KWARGS && !is_parameter(macro, jinja_text_of("kwargs"))) {
        rest = cria_jinja_new(run, JINJA_DICT);
        cria_jinja_store(run, variables, jinja_word("kwargs"), rest);
    }
    for (size_t i = 0; i < given->named.count; i++) {
        const jinja_entry entry = given->named.entries[i];
        if (is_parameter(macro, entry.key.text)) continue;
        if (macro->uses & JINJA_USES_CALLER && jinja_text_is(entry.key.text, "caller"))
            cria_jinja_store(run, variables, entry.key, entry.value);
        else if (rest.kind == JINJA_DICT) cria_jinja_store(run, rest.dict, entry.key, entry.value);
        else
            cria_jinja_raise(run, "the macro '%.*s' takes no argument '%.*s'",
                             JINJA_SHOW(macro->name), JINJA_SHOW(entry.key.text));
    }
}

jinja_value cria_jinja_call_macro(jinja_run *run, jinja_value macro, const jinja_arguments *given)
{
    const jinja_node *node = macro.macro.node;
    if (++run->calls > CRIA_MAX_TEMPLATE_DEPTH)
        cria_jinja_raise(run, "calls of '%.*s' nest deeper than the limit of %d",
                         JINJA_SHOW(node->name), CRIA_MAX_TEMPLATE_DEPTH);
    jinja_scope *scope = cria_jinja_scope(run, macro.macro.scope);
    if (node->uses & JINJA_USES_CALLER)
        cria_jinja_store(run, &scope->variables, jinja_word("caller"),
                         jinja_undefined(jinja_text_of("caller")));
    bind_surplus(run, scope, node, given, bind_parameters(run, scope, node, given));
    jinja_builder out = {0};
    cria_jinja_execute(run, scope, node->body, &out);
    run->calls--;
    return jinja_string(jinja_built(&out));
}

static void print(jinja_run *run, jinja_builder *out, jinja_value value)
{
    cria_jinja_add(run, out, cria_jinja_str(run, value));
}

static jinja_flow capture(jinja_run *run, jinja_scope *scope, const jinja_node *node,
                          jinja_builder *out)
{
    jinja_builder text = {0};
    jinja_scope *inner = cria_jinja_scope(run, scope);
    const jinja_flow flow = cria_jinja_execute(run, inner, node->body, &text);
    if (flow != JINJA_FLOW_NEXT) return flow;
    const jinja_value value =
        cria_jinja_filter_block(run, inner, node->second, jinja_string(jinja_built(&text)));
    if (node->first) cria_jinja_assign(run, scope, node->first, value);
    else print(run, out, value);
    return flow;
}

static jinja_flow execute_with(jinja_run *run, jinja_scope *scope, const jinja_node *node,
                               jinja_builder *out)
{
    jinja_scope *inner = cria_jinja_scope(run, scope);
    for (const jinja_node *set = node->items; set; set = set->next)
        cria_jinja_assign(run, inner, set->first, cria_jinja_evaluate(run, scope, set->second));
    return cria_jinja_execute(run, inner, node->body, out);
}

static jinja_flow execute_one(jinja_run *run, jinja_scope *scope, const jinja_node *node,
                              jinja_builder *out)
{
    const jinja_value macro = {.kind = JINJA_MACRO, .macro = {node, scope}};
    switch (node->kind) {
    case JINJA_NODE_IF: {
        const bool holds = cria_jinja_is_true(cria_jinja_evaluate(run, scope, node->condition));
        return cria_jinja_execute(run, scope, holds ? node->body : node->otherwise, out);
    }
    case JINJA_NODE_FOR: return cria_jinja_execute_loop(run, scope, node, out);
    case JINJA_NODE_CAPTURE: return capture(run, scope, node, out);
    case JINJA_NODE_WITH: return execute_with(run, scope, node, out);
    case JINJA_NODE_BREAK: return JINJA_FLOW_BREAK;
    case JINJA_NODE_CONTINUE: return JINJA_FLOW_CONTINUE;
    case JINJA_NODE_SET:
        cria_jinja_assign(run, scope, node->first, cria_jinja_evaluate(run, scope, node->second));
        break;
    case JINJA_NODE_MACRO:
        cria_jinja_store(run, &scope->variables, jinja_string(node->name), macro);
        break;
    case JINJA_NODE_CALL_BLOCK:
        print(run, out, cria_jinja_evaluate_call(run, scope, node->first, macro));
        break;
    default: print(run, out, cria_jinja_evaluate(run, scope, node->first));
    }
    return JINJA_FLOW_NEXT;
}

jinja_flow cria_jinja_execute(jinja_run *run, jinja_scope *scope, const jinja_node *statements,
                              jinja_builder *out)
{
    cria_jinja_enter(run);
    jinja_flow flow = JINJA_FLOW_NEXT;
    for (; statements && flow == JINJA_FLOW_NEXT; statements = statements->next)
        flow = execute_one(run, scope, statements, out);
    jinja_leave(run);
    return flow;
}
