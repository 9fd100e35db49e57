/* The filters of lists and dicts. Those that are lazy in Jinja do their work at once. */
#include <ctype.h>

#include "chat/jinja/builtin.h"

/* Follows a path such as "function.name" or "0"; without one, gives the item itself. */
static jinja_value follow(jinja_run *run, jinja_value item, jinja_value path, jinja_value fallback)
{
    if (!jinja_is_given(path)) return item;
    if (path.kind != JINJA_STRING) return cria_jinja_item(run, item, path);
    for (size_t begin = 0, end; begin <= path.text.size; begin = end + 1) {
        int64_t index = 0; /* Negative once the step is not a number. */
        for (end = begin; end < path.text.size && path.text.data[end] != '.'; end++) {
            const unsigned char byte = (unsigned char)path.text.data[end];
            index = index >= 0 && index < INT32_MAX && isdigit(byte) ? 10 * index + byte - '0' : -1;
        }
        item = cria_jinja_item(run, item,
                               index >= 0 && end > begin
                                   ? jinja_int(index)
                                   : jinja_string(jinja_cut(path.text, begin, end)));
        if (item.kind == JINJA_UNDEFINED && jinja_is_given(fallback)) item = fallback;
    }
    return item;
}

static jinja_value fold_case(jinja_run *run, jinja_value key, jinja_value case_sensitive)
{
    if (key.kind != JINJA_STRING || cria_jinja_is_true(case_sensitive)) return key;
    return jinja_string(cria_jinja_change_case(run, key.text, JINJA_LOWER));
}

static jinja_value length(jinja_run *run, const jinja_call *call)
{
    return jinja_int((int64_t)cria_jinja_length(run, call->self));
}

static jinja_value to_list(jinja_run *run, const jinja_call *call)
{
    const jinja_value list = cria_jinja_new(run, JINJA_LIST);
    cria_jinja_extend(run, list.list, cria_jinja_iterate(run, call->self));
    return list;
}

static jinja_value first(jinja_run *run, const jinja_call *call)
{
    if (call->self.kind == JINJA_STRING)
        return cria_jinja_item(run, jinja_string(call->self.text), jinja_int(0));
    const jinja_list items = cria_jinja_items(run, call->self);
    if (items.count == 0) return jinja_undefined(jinja_text_of("the first item"));
    jinja_put_back(call->self, items, 1);
    return items.items[0];
}

static jinja_value last(jinja_run *run, const jinja_call *call)
{
    if (call->self.kind == JINJA_STRING) return cria_jinja_item(run, call->self, jinja_int(-1));
    if (call->self.kind == JINJA_GENERATOR)
        cria_jinja_mismatch(run, "last needs a list", call->self);
    const jinja_list items = cria_jinja_items(run, call->self);
    return items.count ? items.items[items.count - 1]
                       : jinja_undefined(jinja_text_of("the last item"));
}

static jinja_value reverse(jinja_run *run, const jinja_call *call)
{
    const bool is_string = call->self.kind == JINJA_STRING;
    jinja_value result = cria_jinja_slice(run, is_string ? call->self : to_list(run, call),
                                          jinja_absent, jinja_absent, jinja_int(-1));
    if (!is_string && call->self.kind != JINJA_GENERATOR) result.kind = JINJA_GENERATOR;
    return result;
}

static jinja_value items_of(jinja_run *run, const jinja_call *call)
{
    if (call->self.kind == JINJA_UNDEFINED) return cria_jinja_new(run, JINJA_GENERATOR);
    if (call->self.kind != JINJA_DICT)
        cria_jinja_mismatch(run, "items needs a mapping", call->self);
    return cria_jinja_entries(run, call->self.dict, JINJA_GENERATOR);
}

static jinja_value join(jinja_run *run, const jinja_call *call)
{
    const jinja_list items = cria_jinja_iterate(run, call->self);
    const jinja_text separator = cria_jinja_str(run, call->argument[0]);
    jinja_builder out = {0};
    for (size_t i = 0; i < items.count; i++) {
        if (i) cria_jinja_add(run, &out, separator);
        cria_jinja_add(
            run, &out,
            cria_jinja_str(run, follow(run, items.items[i], call->argument[1], jinja_absent)));
    }
    return jinja_string(jinja_built(&out));
}

static jinja_value sum(jinja_run *run, const jinja_call *call)
{
    const jinja_list items = cria_jinja_iterate(run, call->self);
    jinja_value total = jinja_or_else(call->argument[1], jinja_int(0));
    for (size_t i = 0; i < items.count; i++)
        total = cria_jinja_operate(run, JINJA_ADD, total,
                                   follow(run, items.items[i], call->argument[0], jinja_absent));
    return total;
}

/* Pairs each item, as the value, with the key that it is compared by. */
static jinja_dict keyed(jinja_run *run, jinja_value sequence, jinja_value path,
                        jinja_value fallback, jinja_value case_sensitive)
{
    const jinja_list items = cria_jinja_iterate(run, sequence);
    jinja_entry *entries = cria_jinja_alloc(run, items.count, sizeof *entries);
    for (size_t i = 0; i < items.count; i++)
        entries[i] = (jinja_entry){
            fold_case(run, follow(run, items.items[i], path, fallback), case_sensitive),
            items.items[i]};
    return (jinja_dict){.entries = entries, .count = items.count};
}

static jinja_value values_of(jinja_run *run, const jinja_dict *pairs, jinja_kind kind)
{
    const jinja_value list = cria_jinja_new(run, kind);
    for (size_t i = 0; i < pairs->count; i++)
        cria_jinja_push(run, list.list, pairs->entries[i].value);
    return list;
}

/* The variant is the order in which a better item stands to the best so far. */
static jinja_value extreme(jinja_run *run, const jinja_call *call)
{
    const jinja_dict pairs =
        keyed(run, call->self, call->argument[1], jinja_absent, call->argument[0]);
    if (pairs.count == 0) return jinja_undefined(jinja_text_of("the min or max of nothing"));
    const jinja_entry *best = pairs.entries;
    for (size_t i = 1; i < pairs.count; i++)
        if (cria_jinja_order(run, pairs.entries[i].key, best->key) == call->variant)
            best = &pairs.entries[i];
    return best->value;
}

static jinja_value unique(jinja_run *run, const jinja_call *call)
{
    const jinja_dict pairs =
        keyed(run, call->self, call->argument[1], jinja_absent, call->argument[0]);
    jinja_dict seen = {0};
    for (size_t i = 0; i < pairs.count; i++)
        if (!cria_jinja_lookup(run, &seen, pairs.entries[i].key))
            cria_jinja_store(run, &seen, pairs.entries[i].key, pairs.entries[i].value);
    return values_of(run, &seen, JINJA_GENERATOR);
}

static jinja_value sort(jinja_run *run, const jinja_call *call)
{
    jinja_list paths = {0}; /* "a,b" sorts by a, then by b. */
    jinja_value path = call->argument[2];
    for (size_t comma;
         path.kind == JINJA_STRING &&
         (comma = cria_jinja_find(run, path.text, jinja_text_of(","), 0)) != SIZE_MAX;) {
        cria_jinja_push(run, &paths, jinja_string(jinja_cut(path.text, 0, comma)));
        path.text = jinja_cut(path.text, comma + 1, path.text.size);
    }
    cria_jinja_push(run, &paths, path);

    const jinja_dict pairs = keyed(run, call->self, jinja_absent, jinja_absent, jinja_bool(true));
    for (size_t i = 0; i < pairs.count; i++) {
        jinja_entry *entry = &pairs.entries[i];
        entry->key = cria_jinja_new(run, JINJA_LIST);
        for (size_t k = 0; k < paths.count; k++)
            cria_jinja_push(run, entry->key.list,
                            fold_case(run, follow(run, entry->value, paths.items[k], jinja_absent),
                                      call->argument[1]));
    }
    cria_jinja_sort(run, pairs.entries, pairs.count, cria_jinja_is_true(call->argument[0]));
    return values_of(run, &pairs, JINJA_LIST);
}

static jinja_value sort_dict(jinja_run *run, const jinja_call *call)
{
    if (call->self.kind != JINJA_DICT)
        cria_jinja_mismatch(run, "dictsort needs a mapping", call->self);
    const jinja_text by =
        cria_jinja_as_text(run, jinja_or_else(call->argument[1], jinja_word("key")));
    if (!jinja_text_is(by, "key") && !jinja_text_is(by, "value"))
        cria_jinja_raise(run, "dictsort sorts by key or by value");
    const jinja_value items = cria_jinja_entries(run, call->self.dict, JINJA_LIST);
    const jinja_dict pairs =
        keyed(run, items, jinja_int(jinja_text_is(by, "value")), jinja_absent, call->argument[0]);
    cria_jinja_sort(run, pairs.entries, pairs.count, cria_jinja_is_true(call->argument[2]));
    return values_of(run, &pairs, JINJA_LIST);
}

static jinja_value group_by(jinja_run *run, const jinja_call *call)
{
    const jinja_dict pairs =
        keyed(run, call->self, call->argument[0], call->argument[1], call->argument[2]);
    cria_jinja_sort(run, pairs.entries, pairs.count, false);
    const jinja_value groups = cria_jinja_new(run, JINJA_LIST);
    jinja_value members = jinja_absent;
    for (size_t i = 0; i < pairs.count; i++) {
        const jinja_entry *entry = &pairs.entries[i];
        if (i == 0 || !cria_jinja_equal(run, entry->key, entry[-1].key)) {
            members = cria_jinja_new(run, JINJA_LIST);
            const jinja_value group = cria_jinja_pair(
                run, follow(run, entry->value, call->argument[0], call->argument[1]), members);
            group.list->is_group = true;
            cria_jinja_push(run, groups.list, group);
        }
        cria_jinja_push(run, members.list, entry->value);
    }
    return groups;
}

/* The variant says whether the number is that of the parts (slice) or of their items (batch). */
static jinja_value divide(jinja_run *run, const jinja_call *call)
{
    const jinja_list items = cria_jinja_iterate(run, call->self);
    if (cria_jinja_as_integer(run, call->argument[0]) <= 0)
        cria_jinja_raise(run, "batch and slice need a positive number");
    const size_t number = (size_t)call->argument[0].integer;
    const size_t parts = call->variant ? number : CRIA_CEIL_DIV(items.count, number);
    const size_t filled = call->variant ? items.count / number + 1 : number;
    const jinja_value result = cria_jinja_new(run, JINJA_GENERATOR);
    for (size_t i = 0, next = 0; i < parts; i++) {
        const size_t size =
            call->variant ? items.count / number + (i < items.count % number) : number;
        const jinja_value part = cria_jinja_new(run, JINJA_LIST);
        while (part.list->count < size && next < items.count)
            cria_jinja_push(run, part.list, items.items[next++]);
        while (part.list->count < filled && jinja_is_given(call->argument[1]))
            cria_jinja_push(run, part.list, call->argument[1]);
        cria_jinja_push(run, result.list, part);
    }
    return result;
}

/* Applies to `item` the filter or test that argument `at` names, with the arguments after it. */
static jinja_value apply_named(jinja_run *run, const jinja_call *call, size_t at, bool is_test,
                               jinja_value item)
{
    jinja_arguments rest = *call->given;
    if (rest.values.count <= at) cria_jinja_raise(run, "map needs a filter or an attribute");
    const jinja_text name = cria_jinja_as_text(run, rest.values.items[at]);
    const jinja_builtin *builtin = cria_jinja_find_filter_or_test(name, is_test);
    if (!builtin) cria_jinja_unknown(run, is_test ? "test" : "filter", name);
    rest.values.items += at + 1;
    rest.values.count -= at + 1;
    return cria_jinja_invoke(run, builtin, item, &rest);
}

/* map and select take anything false, such as none, for empty. */
static jinja_list items_if_true(jinja_run *run, jinja_value value)
{
    return cria_jinja_is_true(value) ? cria_jinja_iterate(run, value) : (jinja_list){0};
}

static jinja_value map(jinja_run *run, const jinja_call *call)
{
    const jinja_value path = cria_jinja_get(run, &call->given->named, jinja_word("attribute"));
    const jinja_value fallback = cria_jinja_get(run, &call->given->named, jinja_word("default"));
    const jinja_list items = items_if_true(run, call->self);
    const jinja_value result = cria_jinja_new(run, JINJA_GENERATOR);
    for (size_t i = 0; i < items.count; i++) {
        const jinja_value item = items.items[i];
        if (path.kind != JINJA_ABSENT && call->given->values.count == 0)
            cria_jinja_push(run, result.list, follow(run, item, path, fallback));
        else cria_jinja_push(run, result.list, apply_named(run, call, 0, false, item));
    }
    return result;
}

enum { REJECT = 0, SELECT = 1, BY_ATTRIBUTE = 2 };

static jinja_value select_items(jinja_run *run, const jinja_call *call)
{
    const jinja_list given = call->given->values, items = items_if_true(run, call->self);
    const size_t test = call->variant & BY_ATTRIBUTE ? 1 : 0;
    if (given.count < test) cria_jinja_raise(run, "selectattr and rejectattr need an attribute");
    const jinja_value result = cria_jinja_new(run, JINJA_GENERATOR);
    for (size_t i = 0; i < items.count; i++) {
        jinja_value subject =
            test ? follow(run, items.items[i], given.items[0], jinja_absent) : items.items[i];
        if (given.count > test) subject = apply_named(run, call, test, true, subject);
        if (cria_jinja_is_true(subject) == (call->variant & SELECT))
            cria_jinja_push(run, result.list, items.items[i]);
    }
    return result;
}

const jinja_builtin cria_jinja_sequence_filters[] = {
    {"batch", divide, "linecount fill_with?", false},
    {"count", length, "", 0},
    {"dictsort", sort_dict, "case_sensitive? by? reverse?", 0},
    {"first", first, "", 0},
    {"groupby", group_by, "attribute default? case_sensitive?", 0},
    {"items", items_of, "", 0},
    {"join", join, "d? attribute?", 0},
    {"last", last, "", 0},
    {"length", length, "", 0},
    {"list", to_list, "", 0},
    {"map", map, NULL, 0},
    {"max", extreme, "case_sensitive? attribute?", 1},
    {"min", extreme, "case_sensitive? attribute?", -1},
    {"reject", select_items, NULL, REJECT},
    {"rejectattr", select_items, NULL, REJECT | BY_ATTRIBUTE},
    {"reverse", reverse, "", 0},
    {"select", select_items, NULL, SELECT},
    {"selectattr", select_items, NULL, SELECT | BY_ATTRIBUTE},
    {"slice", divide, "slices fill_with?", true},
    {"sort", sort, "reverse? case_sensitive? attribute?", 0},
    {"sum", sum, "attribute? start?", 0},
    {"unique", unique, "case_sensitive? attribute?", 0},
    {0},
};
