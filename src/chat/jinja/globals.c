/* The functions that every template can call. */
#include <inttypes.h>
#include <stdio.h>

#include "base/os/clock.h"
#include "chat/jinja/builtin.h"

enum { MAX_RANGE = 100000 }; /* As in Jinja's sandbox. */

static jinja_value *progression(jinja_run *run, int64_t start, int64_t step, size_t count)
{
    jinja_value *items = cria_jinja_alloc(run, count, sizeof *items);
    for (size_t i = 0; i < count; i++)
        items[i] = jinja_int(i ? items[i - 1].integer + step : start);
    return items;
}

/* Ranges of indices share their items, since a template may make one for each message. */
static jinja_value *range_items(jinja_run *run, int64_t start, int64_t step, size_t count)
{
    const bool down = step == -1;
    if (count == 0 || (step != 1 && !down) || start < (down ? (int64_t)count - 1 : 0) ||
        start > MAX_RANGE)
        return progression(run, start, step, count);
    const size_t needed = (size_t)start + (down ? 1 : count);
    jinja_list *table = run->integers[down];
    if (!table || table->count < needed) {
        table = run->integers[down] = cria_jinja_new(run, JINJA_RANGE).list;
        table->count = 2 * needed;
        table->items = progression(run, down ? (int64_t)table->count - 1 : 0, step, table->count);
    }
    return table->items + (down ? table->count - needed : (size_t)start);
}

static jinja_value make_range(jinja_run *run, const jinja_call *call)
{
    const bool has_start = call->argument[1].kind != JINJA_ABSENT;
    const int64_t start = has_start ? cria_jinja_as_integer(run, call->argument[0]) : 0;
    const int64_t stop = cria_jinja_as_integer(run, call->argument[has_start]);
    const int64_t step = jinja_integer_or(run, call->argument[2], 1);
    if (step == 0) cria_jinja_raise(run, "a range's step cannot be zero");
    const int64_t low = step > 0 ? start : stop, high = step > 0 ? stop : start;
    const uint64_t stride = step > 0 ? (uint64_t)step : -(uint64_t)step;
    const uint64_t count = low < high ? ((uint64_t)high - (uint64_t)low - 1) / stride + 1 : 0;
    if (count > MAX_RANGE)
        cria_jinja_raise(run, "a range is longer than the limit of %d", MAX_RANGE);

    const jinja_value range = cria_jinja_new(run, JINJA_RANGE);
    jinja_value *items = range_items(run, start, step, count);
    enum { LABEL_SIZE = 80 };
    char *label = cria_jinja_alloc(run, LABEL_SIZE, 1);
    if (step == 1) snprintf(label, LABEL_SIZE, "range(%" PRId64 ", %" PRId64 ")", start, stop);
    else
        snprintf(label, LABEL_SIZE, "range(%" PRId64 ", %" PRId64 ", %" PRId64 ")", start, stop,
                 step);
    *range.list = (jinja_list){.items = items, .count = count, .capacity = count, .label = label};
    return range;
}

static void store_all(jinja_run *run, jinja_dict *into, const jinja_dict *from)
{
    for (size_t i = 0; i < from->count; i++)
        cria_jinja_store(run, into, from->entries[i].key, from->entries[i].value);
}

static jinja_value make_mapping(jinja_run *run, const jinja_call *call)
{
    const jinja_value result = cria_jinja_new(run, (jinja_kind)call->variant);
    const jinja_list values = call->given->values;
    if (values.count > 1)
        cria_jinja_raise(run, "dict and namespace take at most one unnamed argument");
    if (values.count == 1 && values.items[0].kind == JINJA_DICT) {
        store_all(run, result.dict, values.items[0].dict);
    } else if (values.count == 1) {
        const jinja_list pairs = cria_jinja_iterate(run, values.items[0]);
        for (size_t i = 0; i < pairs.count; i++) {
            const jinja_list pair = cria_jinja_iterate(run, pairs.items[i]);
            if (pair.count != 2) cria_jinja_raise(run, "dict and namespace need pairs");
            cria_jinja_store(run, result.dict, pair.items[0], pair.items[1]);
        }
    }
    store_all(run, result.dict, &call->given->named);
    return result;
}

static jinja_value make_cycler(jinja_run *run, const jinja_call *call)
{
    if (call->given->values.count == 0) cria_jinja_raise(run, "cycler needs arguments");
    const jinja_value cycler = cria_jinja_new(run, JINJA_CYCLER),
                      items = cria_jinja_new(run, JINJA_TUPLE);
    cria_jinja_extend(run, items.list, call->given->values);
    cria_jinja_store(run, cycler.dict, jinja_word("items"), items);
    cria_jinja_store(run, cycler.dict, jinja_word("pos"), jinja_int(0));
    cria_jinja_store(run, cycler.dict, jinja_word("current"), items.list->items[0]);
    return cycler;
}

/* Its owner is the pair (what to give now, the separator). */
static jinja_value call_joiner(jinja_run *run, const jinja_call *call)
{
    (void)run;
    jinja_value *state = call->self.list->items;
    const jinja_value result = state[0];
    state[0] = state[1];
    return result;
}

static jinja_value make_joiner(jinja_run *run, const jinja_call *call)
{
    static const jinja_builtin joiner = {"joiner", call_joiner, "", 0};
    const jinja_value separator = jinja_or_else(call->argument[0], jinja_word(", "));
    return cria_jinja_bind(run, &joiner, cria_jinja_pair(run, jinja_word(""), separator));
}

static jinja_value raise_exception(jinja_run *run, const jinja_call *call)
{
    const jinja_text message = cria_jinja_str(run, call->argument[0]);
    cria_jinja_raise(run, "%.*s", JINJA_SHOW(message));
}

static jinja_value strftime_now(jinja_run *run, const jinja_call *call)
{
    const jinja_text format = cria_jinja_as_text(run, call->argument[0]);
    char *terminated = cria_jinja_alloc(run, format.size + 1, 1);
    for (size_t at = 0, size = 0; at < format.size; at++) {
        const char *field =
            format.data[at] == '%' && at + 1 < format.size ? &format.data[++at] : NULL;
        if (field && *field == 'f') cria_jinja_unsupported(run, "strftime_now with %f");
        if (field && (*field == 'z' || *field == 'Z')) continue; /* Python's now() has no zone. */
        if (field) terminated[size++] = '%';
        terminated[size++] = format.data[at];
    }

    const size_t capacity = 16 * format.size + 64;
    char *text = cria_jinja_alloc(run, capacity, 1);
    return jinja_string(
        (jinja_text){.data = text, .size = cria_format_now(text, capacity, terminated)});
}

const jinja_builtin cria_jinja_globals[] = {
    {"cycler", make_cycler, NULL, 0},
    {"dict", make_mapping, NULL, JINJA_DICT},
    {"joiner", make_joiner, "sep?", 0},
    {"namespace", make_mapping, NULL, JINJA_NAMESPACE},
    {"raise_exception", raise_exception, "message", 0},
    {"range", make_range, "start stop? step?", 0},
    {"strftime_now", strftime_now, "format", 0},
    {0},
};
