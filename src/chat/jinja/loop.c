/* The for statement and its `loop` variable. */
#include "chat/jinja/evaluate.h"
#include "chat/jinja/jinja.h"
#include "chat/jinja/skip.h"

typedef struct jinja_loop {
    const jinja_node *node;
    jinja_scope *outer;
    const jinja_list *list; /* What the items came from, if that can change; or NULL. */
    jinja_list source;
    size_t tested;   /* Items of the source that the loop's condition has seen. */
    jinja_list kept; /* Those that passed. */
    size_t index;
    int depth;
    jinja_value last_seen; /* By loop.changed. */
} jinja_loop;

/* Whether there is an item `index`. The condition is tested no earlier than it must be, since the
 * body can change its outcome through a namespace. */
static bool reaches(jinja_run *run, jinja_loop *loop, size_t index)
{
    while (loop->node->condition && loop->kept.count <= index &&
           loop->tested < loop->source.count) {
        const jinja_value item = loop->source.items[loop->tested++];
        jinja_scope local, *scope = jinja_open_scope(&local, loop->outer);
        cria_jinja_assign(run, scope, loop->node->first, item);
        if (cria_jinja_is_true(cria_jinja_evaluate(run, scope, loop->node->condition)))
            cria_jinja_push(run, &loop->kept, item);
    }
    return index < loop->kept.count;
}

/* Flags the edges of what one pass wrote, if it stood for a message: the item is one, or is a
 * number by which an outermost loop found a message's text. */
static void flag_message(const jinja_loop *loop, jinja_builder *out, size_t begin)
{
    if (out->size == begin) return;
    const jinja_value item = loop->kept.items[loop->index];
    const bool is_index = item.kind == JINJA_INT && !loop->outer->parent &&
                          memchr(out->flags + begin, CRIA_JINJA_LITERAL, out->size - begin);
    const bool is_message = item.kind == JINJA_DICT && item.dict->is_message;
    if (!is_index && !is_message) return;
    /* Inside one message, a loop over the others only looks something up, such as a tool's name. */
    for (size_t at = begin; is_message && at < out->size; at++)
        out->flags[at] &= ~CRIA_JINJA_MESSAGE_END;
    if (begin > 0) out->flags[begin - 1] |= CRIA_JINJA_MESSAGE_END;
    out->flags[out->size - 1] |= CRIA_JINJA_MESSAGE_END;
}

static jinja_flow pass(jinja_run *run, jinja_loop *loop, jinja_scope *scope, jinja_builder *out)
{
    jinja_clear(&scope->variables);
    scope->was_read = false;
    cria_jinja_assign(run, scope, loop->node->first, loop->kept.items[loop->index]);
    cria_jinja_store(run, &scope->variables, jinja_word("loop"),
                     (jinja_value){.kind = JINJA_LOOP, .loop = loop});
    const size_t begin = out->size;
    const jinja_flow flow = cria_jinja_execute(run, scope, loop->node->body, out);
    flag_message(loop, out, begin);
    return flow;
}

static jinja_flow passes(jinja_run *run, jinja_loop *loop, jinja_scope *scope, jinja_builder *out)
{
    const jinja_node *node = loop->node;
    const bool may_leave = !node->is_captured && jinja_is_plain_loop(node);
    bool completed = false; /* Jinja runs the else part unless a pass reached the body's end. */
    for (;; loop->index++) {
        loop->index = cria_jinja_skip(run, loop->outer, node, loop->kept, loop->index);
        if (!reaches(run, loop, loop->index)) break;
        const uint64_t changes = run->changes;
        const size_t written = out->size;
        const jinja_flow flow = pass(run, loop, scope, out);
        if (flow == JINJA_FLOW_BREAK) break;
        if (loop->list &&
            (loop->list->items != loop->source.items || loop->list->count != loop->source.count))
            cria_jinja_raise(run, "a loop changes the list that it goes through");
        completed |= flow == JINJA_FLOW_NEXT;
        /* If a pass did nothing, and looked at neither its item nor `loop`, so would all the rest.
         * Templates set a flag in place of `break`. */
        if (may_leave && !scope->was_read && run->changes == changes && out->size == written) break;
    }
    jinja_clear(&scope->variables);
    return completed ? JINJA_FLOW_NEXT : cria_jinja_execute(run, scope, node->otherwise, out);
}

static jinja_flow iterate(jinja_run *run, jinja_loop start, jinja_value items, jinja_builder *out)
{
    /* A loop within loops starts very often, so it takes lasting memory only if it must. */
    const bool lasts = start.node->is_captured;
    jinja_scope local,
        *scope = lasts ? cria_jinja_scope(run, start.outer) : jinja_open_scope(&local, start.outer);
    jinja_loop *loop =
        lasts ? memcpy(cria_jinja_alloc(run, 1, sizeof start), &start, sizeof start) : &start;
    loop->source = cria_jinja_items(run, items);
    if (!loop->node->condition) loop->kept = loop->source;
    if (items.kind == JINJA_LIST) loop->list = items.list;
    if (items.kind == JINJA_GENERATOR) items.list->is_part_read = true;
    const jinja_flow flow = passes(run, loop, scope, out);
    if (items.kind == JINJA_GENERATOR) items.list->is_part_read = loop->index < loop->kept.count;
    return flow;
}

jinja_flow cria_jinja_execute_loop(jinja_run *run, jinja_scope *scope, const jinja_node *node,
                                   jinja_builder *out)
{
    const jinja_value items = cria_jinja_evaluate(run, scope, node->second);
    return iterate(run, (jinja_loop){.node = node, .outer = scope}, items, out);
}

jinja_value cria_jinja_call_loop(jinja_run *run, jinja_value loop, const jinja_arguments *given)
{
    const jinja_loop *outer = loop.loop;
    if (!outer->node->recursive || given->values.count != 1)
        cria_jinja_raise(run, "loop(items) needs one argument, and a loop marked recursive");
    jinja_builder out = {0};
    iterate(run,
            (jinja_loop){.node = outer->node, .outer = outer->outer, .depth = outer->depth + 1},
            given->values.items[0], &out);
    return jinja_string(jinja_built(&out));
}

static jinja_value cycle(jinja_run *run, const jinja_call *call)
{
    const jinja_list choices = call->given->values;
    if (choices.count == 0) cria_jinja_raise(run, "loop.cycle needs arguments");
    return choices.items[call->self.loop->index % choices.count];
}

static jinja_value changed(jinja_run *run, const jinja_call *call)
{
    const jinja_value seen = cria_jinja_new(run, JINJA_TUPLE);
    cria_jinja_extend(run, seen.list, call->given->values);
    const bool differs = !cria_jinja_equal(run, seen, call->self.loop->last_seen);
    call->self.loop->last_seen = seen;
    return jinja_bool(differs);
}

jinja_value cria_jinja_loop_property(jinja_run *run, jinja_value value, jinja_text name)
{
    static const jinja_builtin methods[] = {
        {"cycle", cycle, NULL, 0}, {"changed", changed, NULL, 0}, {0}};
    jinja_loop *loop = value.loop;
    const int64_t index = (int64_t)loop->index;
    if (jinja_text_is(name, "index0")) return jinja_int(index);
    if (jinja_text_is(name, "index")) return jinja_int(index + 1);
    if (jinja_text_is(name, "first")) return jinja_bool(index == 0);
    if (jinja_text_is(name, "last")) return jinja_bool(!reaches(run, loop, loop->index + 1));
    if (jinja_text_is(name, "previtem"))
        return index > 0 ? loop->kept.items[index - 1] : jinja_absent;
    if (jinja_text_is(name, "nextitem"))
        return reaches(run, loop, loop->index + 1) ? loop->kept.items[index + 1] : jinja_absent;
    if (jinja_text_is(name, "depth0")) return jinja_int(loop->depth);
    if (jinja_text_is(name, "depth")) return jinja_int(loop->depth + 1);
    const jinja_builtin *method = cria_jinja_find_builtin(methods, name);
    if (method) return cria_jinja_bind(run, method, value);

    reaches(run, loop, SIZE_MAX);
    const int64_t length = (int64_t)loop->kept.count;
    if (jinja_text_is(name, "length")) return jinja_int(length);
    if (jinja_text_is(name, "revindex")) return jinja_int(length - index);
    if (jinja_text_is(name, "revindex0")) return jinja_int(length - index - 1);
    return jinja_absent;
}
