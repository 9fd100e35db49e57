/* What may follow `is`. */
#include "chat/jinja/builtin.h"

#define KIND(kind) (1 << JINJA_##kind)

/* Jinja's Undefined has a length, items and a call, all of which count here. */
enum {
    NUMBERS = KIND(BOOL) | KIND(INT) | KIND(FLOAT),
    SEQUENCES =
        KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(RANGE) | KIND(DICT),
    ITERABLES = SEQUENCES | KIND(VIEW) | KIND(GENERATOR) | KIND(LOOP),
    CALLABLES = KIND(UNDEFINED) | KIND(LOOP) | KIND(MACRO) | KIND(FUNCTION),
};

static jinja_value is_kind(jinja_run *run, const jinja_call *call)
{
    (void)run;
    return jinja_bool(call->variant & 1 << call->self.kind);
}

static jinja_value is_bool(jinja_run *run, const jinja_call *call)
{
    (void)run;
    return jinja_bool(call->self.kind == JINJA_BOOL && call->self.integer == call->variant);
}

static jinja_value is_escaped(jinja_run *run, const jinja_call *call)
{
    (void)run;
    return jinja_bool(call->self.safe);
}

static jinja_value compares(jinja_run *run, const jinja_call *call)
{
    return cria_jinja_operate(run, (jinja_operator)call->variant, call->self, call->argument[0]);
}

static jinja_value has_remainder(jinja_run *run, const jinja_call *call)
{
    const jinja_value divisor = jinja_or_else(call->argument[0], jinja_int(2));
    const jinja_value rest = cria_jinja_operate(run, JINJA_MODULO, call->self, divisor);
    return jinja_bool(cria_jinja_equal(run, rest, jinja_int(call->variant)));
}

static jinja_value is_same(jinja_run *run, const jinja_call *call)
{
    const jinja_value a = call->self, b = call->argument[0];
    if (a.kind != b.kind || a.kind == JINJA_UNDEFINED) return jinja_bool(false);
    if (jinja_has_list(a)) return jinja_bool(a.list == b.list);
    return jinja_bool(a.kind == JINJA_DICT ? a.dict == b.dict : cria_jinja_equal(run, a, b));
}

static jinja_value has_case(jinja_run *run, const jinja_call *call)
{
    const jinja_value text = jinja_string(cria_jinja_str(run, call->self));
    const jinja_text name = jinja_text_of(call->variant ? "isupper" : "islower");
    return cria_jinja_invoke(run, cria_jinja_find_method(text, name), text, call->given);
}

static jinja_value names_builtin(jinja_run *run, const jinja_call *call)
{
    const jinja_text name = cria_jinja_str(run, call->self);
    if (!call->variant &&
        cria_jinja_is_among(name, "filesizeformat pprint random striptags urlize wordwrap xmlattr"))
        cria_jinja_unknown(run, "filter", name);
    return jinja_bool(cria_jinja_find_filter_or_test(name, call->variant));
}

const jinja_builtin cria_jinja_tests[] = {
    {"defined", is_kind, "", ~KIND(UNDEFINED)},
    {"undefined", is_kind, "", KIND(UNDEFINED)},
    {"none", is_kind, "", KIND(NONE)},
    {"boolean", is_kind, "", KIND(BOOL)},
    {"integer", is_kind, "", KIND(INT)},
    {"float", is_kind, "", KIND(FLOAT)},
    {"number", is_kind, "", NUMBERS},
    {"string", is_kind, "", KIND(STRING)},
    {"mapping", is_kind, "", KIND(DICT)},
    {"sequence", is_kind, "", SEQUENCES},
    {"iterable", is_kind, "", ITERABLES},
    {"callable", is_kind, "", CALLABLES},
    {"true", is_bool, "", true},
    {"false", is_bool, "", false},
    {"escaped", is_escaped, "", 0},
    {"even", has_remainder, "", 0},
    {"odd", has_remainder, "", 1},
    {"divisibleby", has_remainder, "num", 0},
    {"sameas", is_same, "other", 0},
    {"lower", has_case, "", false},
    {"upper", has_case, "", true},
    {"filter", names_builtin, "", false},
    {"test", names_builtin, "", true},
    {"in", compares, "seq", JINJA_IN},
    {"==", compares, "other", JINJA_EQUAL},
    {"eq", compares, "other", JINJA_EQUAL},
    {"equalto", compares, "other", JINJA_EQUAL},
    {"!=", compares, "other", JINJA_NOT_EQUAL},
    {"ne", compares, "other", JINJA_NOT_EQUAL},
    {"<", compares, "other", JINJA_LESS},
    {"lt", compares, "other", JINJA_LESS},
    {"lessthan", compares, "other", JINJA_LESS},
    {"<=", compares, "other", JINJA_LESS_EQUAL},
    {"le", compares, "other", JINJA_LESS_EQUAL},
    {">", compares, "other", JINJA_GREATER},
    {"gt", compares, "other", JINJA_GREATER},
    {"greaterthan", compares, "other", JINJA_GREATER},
    {">=", compares, "other", JINJA_GREATER_EQUAL},
    {"ge", compares, "other", JINJA_GREATER_EQUAL},
    {0},
};
