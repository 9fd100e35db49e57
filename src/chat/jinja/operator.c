/* Arithmetic, comparison and membership, by Python's rules. Integers have 64 bits. */
#include <math.h>

#include "chat/jinja/value.h"

static _Noreturn void overflow(jinja_run *run)
{
    cria_jinja_raise(run, "an integer does not fit in 64 bits");
}

static int64_t integer_power(jinja_run *run, int64_t base, int64_t exponent)
{
    int64_t result = 1;
    for (; exponent > 0; exponent /= 2) {
        if (exponent & 1 && __builtin_mul_overflow(result, base, &result)) overflow(run);
        if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) overflow(run);
    }
    return result;
}

static int64_t integer_arithmetic(jinja_run *run, jinja_operator op, int64_t a, int64_t b)
{
    int64_t result = 0;
    bool lost = false;
    if (op == JINJA_ADD) lost = __builtin_add_overflow(a, b, &result);
    else if (op == JINJA_SUBTRACT) lost = __builtin_sub_overflow(a, b, &result);
    else if (op == JINJA_MULTIPLY) lost = __builtin_mul_overflow(a, b, &result);
    else if (op == JINJA_POWER) result = integer_power(run, a, b);
    else if (b == 0) cria_jinja_raise(run, "division by zero");
    else if (a == INT64_MIN && b == -1) lost = true;
    else {
        const bool borrows = a % b != 0 && (a < 0) != (b < 0);
        result = op == JINJA_MODULO ? a % b + (borrows ? b : 0) : a / b - borrows;
    }
    if (lost) overflow(run);
    return result;
}

static double real_arithmetic(jinja_run *run, jinja_operator op, double a, double b)
{
    if (op == JINJA_ADD) return a + b;
    if (op == JINJA_SUBTRACT) return a - b;
    if (op == JINJA_MULTIPLY) return a * b;
    if (op == JINJA_POWER ? a == 0 && b < 0 : b == 0) cria_jinja_raise(run, "division by zero");
    if (op == JINJA_POWER && !isfinite(pow(a, b)))
        cria_jinja_raise(run, "a power is not a finite real number");
    if (op == JINJA_POWER) return pow(a, b);
    if (op == JINJA_DIVIDE) return a / b;
    const double rest = fmod(a, b);
    const bool borrows = rest != 0 && (rest < 0) != (b < 0);
    if (op == JINJA_MODULO) return copysign(borrows ? rest + b : rest, b);
    return copysign(round((a - rest) / b) - borrows, a / b);
}

static jinja_value arithmetic(jinja_run *run, jinja_operator op, jinja_value a, jinja_value b)
{
    if (op == JINJA_DIVIDE && a.kind == JINJA_INT && b.kind == JINJA_INT &&
        fmax(fabs((double)a.integer), fabs((double)b.integer)) >= 0x1p53)
        cria_jinja_unsupported(run, "dividing integers of more than 53 bits");
    if (jinja_is_integer(a) && jinja_is_integer(b) && op != JINJA_DIVIDE &&
        !(op == JINJA_POWER && b.integer < 0))
        return jinja_int(integer_arithmetic(run, op, a.integer, b.integer));
    return jinja_float(
        real_arithmetic(run, op, cria_jinja_as_real(run, a), cria_jinja_as_real(run, b)));
}

static jinja_value add_strings(jinja_run *run, jinja_value a, jinja_value b)
{
    return jinja_string_like(a.safe ? a : b, cria_jinja_concatenate(run, jinja_text_for(run, b, a),
                                                                    jinja_text_for(run, a, b)));
}

/* The strings among the first `count` items of a list. Templates note what they have seen with
 * `x = x + [y]`, and ask `y in x` for each message. */
typedef struct jinja_members {
    jinja_dict strings;
    size_t count;
} jinja_members;

enum { LONG_LIST = 32 };

/* The sum takes over a's spare room and its members, which keeps `x = x + [y]` linear. */
static jinja_value add_lists(jinja_run *run, jinja_value a, jinja_value b)
{
    const jinja_value sum = cria_jinja_new(run, a.kind);
    jinja_list *old = a.list, *list = sum.list;
    *list = (jinja_list){old->items, old->count, old->capacity, .members = old->members};
    old->capacity = old->count;
    old->members = NULL;
    cria_jinja_extend(run, list, *b.list);
    if (!list->members && list->count > LONG_LIST)
        list->members = cria_jinja_alloc(run, 1, sizeof *list->members);
    return sum;
}

static bool has_member(jinja_run *run, const jinja_list *list, jinja_value string)
{
    jinja_members *members = list->members;
    for (; members->count < list->count; members->count++)
        if (list->items[members->count].kind == JINJA_STRING)
            cria_jinja_store(run, &members->strings, list->items[members->count], jinja_none());
    return cria_jinja_lookup(run, &members->strings, string);
}

static bool is_repeatable(jinja_value value)
{
    return value.kind == JINJA_STRING || value.kind == JINJA_LIST || value.kind == JINJA_TUPLE;
}

static jinja_value repeat(jinja_run *run, jinja_value value, int64_t times)
{
    if (value.kind == JINJA_STRING) {
        jinja_builder out = {0};
        cria_jinja_repeat(run, &out, value.text, times);
        return jinja_string_like(value, jinja_built(&out));
    }
    const jinja_value result = cria_jinja_new(run, value.kind);
    for (int64_t i = 0; i < times && value.list->count; i++)
        cria_jinja_extend(run, result.list, *value.list);
    return result;
}

static bool contains(jinja_run *run, jinja_value container, jinja_value item)
{
    if (container.kind == JINJA_STRING)
        return cria_jinja_find(run, container.text, cria_jinja_as_text(run, item), 0) != SIZE_MAX;
    if (container.kind == JINJA_DICT)
        return cria_jinja_lookup(run, container.dict, cria_jinja_as_key(run, item)) != NULL;
    if (item.kind == JINJA_STRING && jinja_has_list(container) && container.list->members)
        return has_member(run, container.list, item);
    const jinja_list items = cria_jinja_items(run, container);
    size_t i = 0;
    while (i < items.count && !cria_jinja_equal(run, items.items[i], item)) i++;
    cria_jinja_spend(run, i / 4);
    if (i < items.count) jinja_put_back(container, items, i + 1);
    return i < items.count;
}

static bool compare(jinja_run *run, jinja_operator op, jinja_value a, jinja_value b)
{
    if (op == JINJA_EQUAL || op == JINJA_NOT_EQUAL)
        return cria_jinja_equal(run, a, b) == (op == JINJA_EQUAL);
    if (op == JINJA_IN || op == JINJA_NOT_IN) return contains(run, b, a) == (op == JINJA_IN);
    const int order = cria_jinja_order(run, a, b);
    if (order == 0) return op == JINJA_LESS_EQUAL || op == JINJA_GREATER_EQUAL;
    return order == (op == JINJA_LESS || op == JINJA_LESS_EQUAL ? -1 : 1);
}

jinja_value cria_jinja_operate(jinja_run *run, jinja_operator op, jinja_value a, jinja_value b)
{
    static const char *const symbols[] = {"+", "-", "*", "/", "//", "%", "**"};
    if (op >= JINJA_EQUAL) return jinja_bool(compare(run, op, a, b));
    if (op == JINJA_JOIN)
        return jinja_string(
            cria_jinja_concatenate(run, cria_jinja_str(run, a), cria_jinja_str(run, b)));
    if (jinja_is_number(a) && jinja_is_number(b)) return arithmetic(run, op, a, b);
    if (op == JINJA_ADD && a.kind == b.kind && is_repeatable(a))
        return a.kind == JINJA_STRING ? add_strings(run, a, b) : add_lists(run, a, b);
    if (op == JINJA_MULTIPLY && is_repeatable(a) && jinja_is_integer(b))
        return repeat(run, a, b.integer);
    if (op == JINJA_MULTIPLY && is_repeatable(b) && jinja_is_integer(a))
        return repeat(run, b, a.integer);
    if (op == JINJA_MODULO && a.kind == JINJA_STRING)
        return jinja_string(cria_jinja_format_percent(run, cria_jinja_as_format(run, a), b));
    if (a.kind == JINJA_UNDEFINED || b.kind == JINJA_UNDEFINED)
        cria_jinja_mismatch(run, "", a.kind == JINJA_UNDEFINED ? a : b);
    cria_jinja_raise(run, "cannot compute %s %s %s", cria_jinja_type_name(a), symbols[op],
                     cria_jinja_type_name(b));
}

jinja_value cria_jinja_negate(jinja_run *run, jinja_value value)
{
    if (!jinja_is_integer(value)) return jinja_float(-cria_jinja_as_real(run, value));
    return jinja_int(integer_arithmetic(run, JINJA_SUBTRACT, 0, value.integer));
}
