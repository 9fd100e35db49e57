#include "chat/jinja/value.h"

#include <math.h>

jinja_value cria_jinja_new(jinja_run *run, jinja_kind kind)
{
    jinja_value value = {.kind = kind};
    if (jinja_has_list(value)) value.list = cria_jinja_alloc(run, 1, sizeof *value.list);
    else value.dict = cria_jinja_alloc(run, 1, sizeof *value.dict);
    return value;
}

jinja_value cria_jinja_pair(jinja_run *run, jinja_value first, jinja_value second)
{
    const jinja_value pair = cria_jinja_new(run, JINJA_TUPLE);
    cria_jinja_push(run, pair.list, first);
    cria_jinja_push(run, pair.list, second);
    return pair;
}

void cria_jinja_push(jinja_run *run, jinja_list *list, jinja_value item)
{
    list->items = cria_jinja_grow(run, list->items, list->count, &list->capacity, sizeof item);
    list->items[list->count++] = item;
}

void cria_jinja_extend(jinja_run *run, jinja_list *list, jinja_list more)
{
    if (list->capacity == 0 && more.count > 0) {
        list->items = cria_jinja_alloc(run, more.count, sizeof *list->items);
        list->capacity = more.count;
    }
    for (size_t i = 0; i < more.count; i++) cria_jinja_push(run, list, more.items[i]);
}

const char *cria_jinja_type_name(jinja_value value)
{
    static const char *const names[] = {
        [JINJA_ABSENT] = "nothing", [JINJA_UNDEFINED] = "undefined",
        [JINJA_NONE] = "none",      [JINJA_BOOL] = "bool",
        [JINJA_INT] = "int",        [JINJA_FLOAT] = "float",
        [JINJA_STRING] = "str",     [JINJA_LIST] = "list",
        [JINJA_TUPLE] = "tuple",    [JINJA_RANGE] = "range",
        [JINJA_VIEW] = "dict view", [JINJA_GENERATOR] = "generator",
        [JINJA_DICT] = "dict",      [JINJA_NAMESPACE] = "namespace",
        [JINJA_CYCLER] = "cycler",  [JINJA_LOOP] = "loop",
        [JINJA_MACRO] = "macro",    [JINJA_FUNCTION] = "function",
    };
    return names[value.kind];
}

void cria_jinja_mismatch(jinja_run *run, const char *what, jinja_value value)
{
    if (value.kind == JINJA_UNDEFINED)
        cria_jinja_raise(run, "'%.*s' is undefined", JINJA_SHOW(value.text));
    cria_jinja_raise(run, "%s, not %s", what, cria_jinja_type_name(value));
}

int64_t cria_jinja_as_integer(jinja_run *run, jinja_value value)
{
    if (!jinja_is_integer(value)) cria_jinja_mismatch(run, "an integer is needed", value);
    return value.integer;
}

double cria_jinja_as_real(jinja_run *run, jinja_value value)
{
    if (!jinja_is_number(value)) cria_jinja_mismatch(run, "a number is needed", value);
    return value.kind == JINJA_FLOAT ? value.real : (double)value.integer;
}

jinja_text cria_jinja_as_text(jinja_run *run, jinja_value value)
{
    if (value.kind != JINJA_STRING) cria_jinja_mismatch(run, "a string is needed", value);
    return value.text;
}

jinja_text cria_jinja_as_format(jinja_run *run, jinja_value value)
{
    if (value.safe) cria_jinja_unsupported(run, "formatting or joining with a string marked safe");
    return cria_jinja_str(run, value);
}

jinja_list cria_jinja_items(jinja_run *run, jinja_value value)
{
    jinja_list items = {0};
    if (jinja_has_list(value)) {
        items.items = value.list->items;
        items.count = value.list->count;
        if (value.kind == JINJA_GENERATOR) {
            if (value.list->is_part_read)
                cria_jinja_unsupported(run, "reading a generator in two places");
            value.list->count = 0;
            run->changes++;
        }
    } else if (value.kind == JINJA_DICT) {
        for (size_t i = 0; i < value.dict->count; i++)
            cria_jinja_push(run, &items, value.dict->entries[i].key);
    } else if (value.kind == JINJA_STRING) {
        for (size_t at = 0; at < value.text.size;) {
            const size_t begin = at;
            cria_jinja_next_character(value.text, &at);
            cria_jinja_push(run, &items, jinja_string(jinja_cut(value.text, begin, at)));
        }
    } else if (value.kind != JINJA_UNDEFINED) {
        cria_jinja_mismatch(run, "something iterable is needed", value);
    }
    return items;
}

jinja_list cria_jinja_iterate(jinja_run *run, jinja_value value)
{
    const jinja_list items = cria_jinja_items(run, value);
    cria_jinja_spend(run, items.count / 4);
    return items;
}

size_t cria_jinja_length(jinja_run *run, jinja_value value)
{
    if (value.kind == JINJA_UNDEFINED) return 0;
    if (value.kind == JINJA_STRING) return cria_jinja_count_characters(run, value.text);
    if (value.kind == JINJA_DICT) return value.dict->count;
    if (jinja_has_list(value) && value.kind != JINJA_GENERATOR) return value.list->count;
    cria_jinja_mismatch(run, "something with a length is needed", value);
}

bool cria_jinja_is_true(jinja_value value)
{
    switch (value.kind) {
    case JINJA_ABSENT:
    case JINJA_UNDEFINED:
    case JINJA_NONE: return false;
    case JINJA_BOOL:
    case JINJA_INT: return value.integer != 0;
    case JINJA_FLOAT: return value.real != 0;
    case JINJA_STRING: return value.text.size > 0;
    case JINJA_LIST:
    case JINJA_TUPLE:
    case JINJA_RANGE:
    case JINJA_VIEW: return value.list->count > 0;
    case JINJA_DICT: return value.dict->count > 0;
    default: return true;
    }
}

/* How many leading items are equal. */
static size_t common_items(jinja_run *run, const jinja_list *a, const jinja_list *b)
{
    cria_jinja_enter(run);
    size_t i = 0;
    while (i < a->count && i < b->count && cria_jinja_equal(run, a->items[i], b->items[i])) i++;
    cria_jinja_spend(run, i);
    jinja_leave(run);
    return i;
}

static bool dicts_equal(jinja_run *run, const jinja_dict *a, const jinja_dict *b)
{
    cria_jinja_enter(run);
    bool equal = a->count == b->count;
    for (size_t i = 0; equal && a != b && i < a->count; i++) {
        const jinja_value *other = cria_jinja_lookup(run, b, a->entries[i].key);
        equal = other && cria_jinja_equal(run, a->entries[i].value, *other);
    }
    jinja_leave(run);
    return equal;
}

bool cria_jinja_equal(jinja_run *run, jinja_value a, jinja_value b)
{
    if (jinja_is_number(a) && jinja_is_number(b)) return cria_jinja_order(run, a, b) == 0;
    if (a.kind != b.kind) return false;
    switch (a.kind) {
    case JINJA_STRING:
        if (a.text.size == b.text.size && a.text.size >= 64)
            cria_jinja_spend(run, a.text.size / 64);
        return jinja_text_equal(a.text, b.text);
    case JINJA_VIEW: cria_jinja_unsupported(run, "comparing a dict's keys, values or items");
    case JINJA_LIST:
    case JINJA_TUPLE:
    case JINJA_RANGE:
        return a.list->count == b.list->count && common_items(run, a.list, b.list) == a.list->count;
    case JINJA_GENERATOR: return a.list == b.list;
    case JINJA_DICT: return dicts_equal(run, a.dict, b.dict);
    case JINJA_NAMESPACE:
    case JINJA_CYCLER: return a.dict == b.dict;
    case JINJA_LOOP: return a.loop == b.loop;
    case JINJA_MACRO: return a.macro.node == b.macro.node;
    case JINJA_FUNCTION: return a.function.builtin == b.function.builtin;
    default: return true;
    }
}

#define SIGN_OF_DIFFERENCE(a, b) (((a) > (b)) - ((a) < (b)))

int cria_jinja_order(jinja_run *run, jinja_value a, jinja_value b)
{
    if (jinja_is_integer(a) && jinja_is_integer(b)) return SIGN_OF_DIFFERENCE(a.integer, b.integer);
    if (jinja_is_number(a) && jinja_is_number(b)) {
        const long double x = a.kind == JINJA_FLOAT ? a.real : (long double)a.integer,
                          y = b.kind == JINJA_FLOAT ? b.real : (long double)b.integer;
        return isunordered(x, y) ? 2 : SIGN_OF_DIFFERENCE(x, y);
    }
    if (a.kind == JINJA_STRING && b.kind == JINJA_STRING) {
        const size_t shared = CRIA_MIN(a.text.size, b.text.size);
        cria_jinja_spend(run, shared / 64);
        const int order = memcmp(a.text.data, b.text.data, shared);
        return order ? SIGN_OF_DIFFERENCE(order, 0) : SIGN_OF_DIFFERENCE(a.text.size, b.text.size);
    }
    if (a.kind == b.kind && (a.kind == JINJA_LIST || a.kind == JINJA_TUPLE)) {
        const size_t i = common_items(run, a.list, b.list);
        if (i == a.list->count || i == b.list->count)
            return SIGN_OF_DIFFERENCE(a.list->count, b.list->count);
        cria_jinja_enter(run);
        const int order = cria_jinja_order(run, a.list->items[i], b.list->items[i]);
        jinja_leave(run);
        return order;
    }
    if (a.kind == JINJA_UNDEFINED || b.kind == JINJA_UNDEFINED)
        cria_jinja_mismatch(run, "", a.kind == JINJA_UNDEFINED ? a : b);
    cria_jinja_raise(run, "cannot order %s and %s", cria_jinja_type_name(a),
                     cria_jinja_type_name(b));
}

/* A merge sort, because qsort is not stable and may not be left by longjmp. */
static void merge_sort(jinja_run *run, jinja_entry *entries, jinja_entry *spare, size_t count,
                       int overtakes)
{
    if (count < 2) return;
    const size_t half = count / 2;
    merge_sort(run, entries, spare, half, overtakes);
    merge_sort(run, entries + half, spare, count - half, overtakes);
    cria_jinja_spend(run, count);
    memcpy(spare, entries, half * sizeof *spare);
    for (size_t left = 0, right = half, to = 0; left < half; to++) {
        const bool take_right = right < count && cria_jinja_order(run, entries[right].key,
                                                                  spare[left].key) == overtakes;
        entries[to] = take_right ? entries[right++] : spare[left++];
    }
}

void cria_jinja_sort(jinja_run *run, jinja_entry *entries, size_t count, bool reverse)
{
    merge_sort(run, entries, cria_jinja_alloc(run, count / 2, sizeof *entries), count,
               reverse ? 1 : -1);
}
