/* The methods of dicts, lists and cyclers. */
#include "chat/jinja/builtin.h"

static jinja_value dict_get(jinja_run *run, const jinja_call *call)
{
    const jinja_value *value =
        cria_jinja_lookup(run, call->self.dict, cria_jinja_as_key(run, call->argument[0]));
    return value ? *value : jinja_or_else(call->argument[1], jinja_none());
}

enum { KEYS, VALUES, ITEMS };

static jinja_value dict_view(jinja_run *run, const jinja_call *call)
{
    static const char *const labels[] = {"dict_keys", "dict_values", "dict_items"};
    const jinja_value view = cria_jinja_entries(run, call->self.dict, JINJA_VIEW);
    view.list->label = labels[call->variant];
    for (size_t i = 0; call->variant != ITEMS && i < view.list->count; i++)
        view.list->items[i] = view.list->items[i].list->items[call->variant];
    return view;
}

static jinja_value dict_copy(jinja_run *run, const jinja_call *call)
{
    const jinja_value copy = cria_jinja_new(run, JINJA_DICT);
    *copy.dict = *call->self.dict; /* Nothing can change the entries. */
    return copy;
}

static jinja_value list_copy(jinja_run *run, const jinja_call *call)
{
    const jinja_value copy = cria_jinja_new(run, JINJA_LIST);
    cria_jinja_extend(run, copy.list, *call->self.list);
    return copy;
}

static jinja_value list_count(jinja_run *run, const jinja_call *call)
{
    const jinja_list items = cria_jinja_iterate(run, call->self);
    int64_t count = 0;
    for (size_t i = 0; i < items.count; i++)
        count += cria_jinja_equal(run, items.items[i], call->argument[0]);
    return jinja_int(count);
}

static jinja_value list_index(jinja_run *run, const jinja_call *call)
{
    const jinja_list items = cria_jinja_iterate(run, call->self);
    for (size_t i = 0; i < items.count; i++)
        if (cria_jinja_equal(run, items.items[i], call->argument[0])) return jinja_int((int64_t)i);
    cria_jinja_raise(run, "index: the value is not in the list");
}

/* transformers forbids append and pop, but templates written for llama.cpp need them. */
static jinja_list *changeable(jinja_run *run, const jinja_call *call)
{
    if (run->is_dry_run) cria_jinja_raise(run, "a dry run changes nothing");
    run->changed_input |= call->self.list->is_input;
    return call->self.list;
}

static jinja_value list_append(jinja_run *run, const jinja_call *call)
{
    cria_jinja_push(run, changeable(run, call), call->argument[0]);
    return jinja_none();
}

static jinja_value list_pop(jinja_run *run, const jinja_call *call)
{
    jinja_list *list = changeable(run, call);
    int64_t index = jinja_integer_or(run, call->argument[0], -1);
    if (index < 0) index += (int64_t)list->count;
    if (index < 0 || (size_t)index >= list->count)
        cria_jinja_raise(run, "pop: there is no such item");
    const jinja_value item = list->items[index];
    /* Others may share the old items. A queue just moves on through them. */
    const jinja_list after = {.items = list->items + index + 1, .count = list->count - index - 1};
    list->members = NULL;
    list->capacity = index ? (size_t)index : list->capacity - 1;
    list->count = index ? (size_t)index : after.count;
    if (index) cria_jinja_extend(run, list, after);
    else list->items = after.items;
    return item;
}

/* With the variant false it resets. The entries are items, pos and current, in that order. */
static jinja_value cycler_next(jinja_run *run, const jinja_call *call)
{
    (void)run;
    jinja_entry *entries = call->self.dict->entries;
    const jinja_list *items = entries[0].value.list;
    int64_t *position = &entries[1].value.integer;
    const jinja_value before = entries[2].value;
    *position = call->variant ? (*position + 1) % (int64_t)items->count : 0;
    entries[2].value = items->items[*position];
    return call->variant ? before : jinja_none();
}

const jinja_builtin *cria_jinja_find_method(jinja_value owner, jinja_text name)
{
    static const jinja_builtin of_dict[] = {
        {"get", dict_get, "key default?", 0}, {"items", dict_view, "", ITEMS},
        {"keys", dict_view, "", KEYS},        {"values", dict_view, "", VALUES},
        {"copy", dict_copy, "", 0},           {0},
    };
    enum { ONLY_OF_LISTS = 3 };
    static const jinja_builtin of_list[] = {
        {"append", list_append, "item", 0}, {"pop", list_pop, "index?", 0},
        {"copy", list_copy, "", 0},         {"count", list_count, "value", 0},
        {"index", list_index, "value", 0},  {0},
    };
    static const jinja_builtin of_cycler[] = {
        {"next", cycler_next, "", true},
        {"reset", cycler_next, "", false},
        {0},
    };
    switch (owner.kind) {
    case JINJA_STRING: return cria_jinja_find_builtin(cria_jinja_string_methods, name);
    case JINJA_DICT: return cria_jinja_find_builtin(of_dict, name);
    case JINJA_LIST: return cria_jinja_find_builtin(of_list, name);
    case JINJA_TUPLE:
    case JINJA_RANGE: return cria_jinja_find_builtin(of_list + ONLY_OF_LISTS, name);
    case JINJA_CYCLER: return cria_jinja_find_builtin(of_cycler, name);
    default: return NULL;
    }
}
