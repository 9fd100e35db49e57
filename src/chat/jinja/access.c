/* Attributes, items and slices. */
#include "chat/jinja/builtin.h"
#include "chat/jinja/evaluate.h"

/* Python's attributes that we lack. Without an error they would be taken for undefined. */
static bool is_lacking(jinja_value owner, jinja_text name)
{
    static const char *const names[JINJA_FUNCTION + 1] = {
        [JINJA_INT] = "bit_count bit_length conjugate denominator imag numerator real to_bytes",
        [JINJA_FLOAT] = "as_integer_ratio conjugate fromhex hex imag is_integer real",
        [JINJA_STRING] = ("casefold encode expandtabs format_map isidentifier isprintable istitle "
                          "maketrans translate"),
        [JINJA_RANGE] = "start step stop",
        [JINJA_VIEW] = "isdisjoint mapping",
        [JINJA_DICT] = "fromkeys",
        [JINJA_MACRO] = "arguments caller catch_kwargs catch_varargs",
    };
    return names[owner.kind] && cria_jinja_is_among(name, names[owner.kind]);
}

bool cria_jinja_is_forbidden(jinja_value owner, jinja_text name)
{
    if (owner.kind == JINJA_NAMESPACE) return name.size > 0 && name.data[0] == '_';
    return owner.kind == JINJA_DICT &&
           cria_jinja_is_among(name, "clear pop popitem setdefault update");
}

jinja_value cria_jinja_property(jinja_run *run, jinja_value owner, jinja_text name)
{
    if (owner.kind == JINJA_UNDEFINED) cria_jinja_mismatch(run, "", owner);
    if (owner.kind == JINJA_LOOP) return cria_jinja_loop_property(run, owner, name);
    if (owner.kind == JINJA_MACRO && jinja_text_is(name, "name"))
        return jinja_string(owner.macro.node->name);
    if (owner.kind == JINJA_TUPLE && owner.list->is_group) {
        if (jinja_text_is(name, "grouper")) return owner.list->items[0];
        if (jinja_text_is(name, "list")) return owner.list->items[1];
    }
    const jinja_builtin *method = cria_jinja_find_method(owner, name);
    if (method) return cria_jinja_bind(run, method, owner);
    if (is_lacking(owner, name)) cria_jinja_unknown(run, "attribute", name);
    if (cria_jinja_is_forbidden(owner, name)) return jinja_undefined(name);
    if (owner.kind == JINJA_NAMESPACE || owner.kind == JINJA_CYCLER)
        return cria_jinja_get(run, owner.dict, jinja_string(name));
    return jinja_absent;
}

static jinja_value own_item(jinja_run *run, jinja_value owner, jinja_value key)
{
    if (owner.kind == JINJA_DICT) return cria_jinja_get(run, owner.dict, key);
    if (!jinja_is_integer(key) || (owner.kind != JINJA_STRING && !jinja_is_indexable(owner)))
        return jinja_absent;
    const int64_t index =
        key.integer + (key.integer < 0 ? (int64_t)cria_jinja_length(run, owner) : 0);
    if (index < 0) return jinja_absent;
    if (owner.kind != JINJA_STRING)
        return (uint64_t)index < owner.list->count ? owner.list->items[index] : jinja_absent;

    const size_t begin = cria_jinja_offset_of(run, owner.text, (size_t)index);
    if (begin == owner.text.size) return jinja_absent;
    size_t end = begin;
    cria_jinja_next_character(owner.text, &end);
    return jinja_string_like(owner, jinja_cut(owner.text, begin, end));
}

jinja_value cria_jinja_attribute(jinja_run *run, jinja_value owner, jinja_text name)
{
    jinja_value value = cria_jinja_property(run, owner, name);
    if (value.kind == JINJA_ABSENT) value = own_item(run, owner, jinja_string(name));
    return jinja_or_else(value, jinja_undefined(name));
}

jinja_value cria_jinja_item(jinja_run *run, jinja_value owner, jinja_value key)
{
    if (owner.kind == JINJA_UNDEFINED) cria_jinja_mismatch(run, "", owner);
    const jinja_value value = own_item(run, owner, key);
    if (value.kind != JINJA_ABSENT) return value;
    if (key.kind != JINJA_STRING) return jinja_undefined(jinja_text_of("the item at that index"));
    return jinja_or_else(cria_jinja_property(run, owner, key.text), jinja_undefined(key.text));
}

static int64_t slice_bound(jinja_run *run, jinja_value bound, int64_t length, bool backward,
                           bool is_start)
{
    const int64_t lowest = backward ? -1 : 0, highest = lowest + length;
    if (!jinja_is_given(bound)) return is_start == backward ? highest : lowest;
    const int64_t index = cria_jinja_as_integer(run, bound);
    return index < 0 ? CRIA_MAX(index + length, lowest) : CRIA_MIN(index, highest);
}

jinja_value cria_jinja_slice(jinja_run *run, jinja_value owner, jinja_value start, jinja_value stop,
                             jinja_value step)
{
    const bool is_string = owner.kind == JINJA_STRING;
    if (!is_string && !jinja_is_indexable(owner))
        cria_jinja_mismatch(run, "a slice needs a list or string", owner);
    const int64_t length = (int64_t)cria_jinja_length(run, owner);
    int64_t stride = jinja_is_given(step) ? cria_jinja_as_integer(run, step) : 1;
    if (stride == 0) cria_jinja_raise(run, "a slice's step cannot be zero");
    stride = CRIA_MAX(CRIA_MIN(stride, length + 1), -length - 1);
    const int64_t first = slice_bound(run, start, length, stride < 0, true);
    const int64_t last = slice_bound(run, stop, length, stride < 0, false);

    if (stride == 1) { /* Shares its items with the owner. */
        const size_t count = (size_t)CRIA_MAX(last - first, 0);
        if (is_string) {
            jinja_text rest = owner.text;
            rest = jinja_cut(rest, cria_jinja_offset_of(run, rest, (size_t)first), rest.size);
            return jinja_string_like(owner,
                                     jinja_cut(rest, 0, cria_jinja_offset_of(run, rest, count)));
        }
        const jinja_value part = cria_jinja_new(run, owner.kind);
        if (count)
            *part.list =
                (jinja_list){.items = owner.list->items + first, .count = count, .capacity = count};
        return part;
    }
    const jinja_list items = cria_jinja_iterate(run, owner);
    const jinja_value part = cria_jinja_new(run, is_string ? JINJA_LIST : owner.kind);
    jinja_builder text = {0};
    for (int64_t i = first; stride < 0 ? i > last : i < last; i += stride) {
        if (is_string) cria_jinja_add(run, &text, items.items[i].text);
        else cria_jinja_push(run, part.list, items.items[i]);
    }
    return is_string ? jinja_string_like(owner, jinja_built(&text)) : part;
}
