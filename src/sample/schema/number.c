/* Numbers between bounds, digit by digit. Such a number is written without an exponent. */
#include "sample/schema/compiler.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    PLACES = 18, /* After the point. */
    WHOLE_DIGITS = 19,
    MOST_MULTIPLES = 1000,
};

/* A number times 10^PLACES. */
__extension__ typedef __int128 fixed;
static const fixed ONE = 1000000000000000000, LARGEST = ONE * INT64_MAX;

typedef struct bound {
    const json_t *value; /* NULL if there is none. */
    bool exclusive;
} bound;

/* Number 0 is the inclusive keyword, which draft 4 makes exclusive by a flag in the other. */
static bound bound_of(const json_t *schema, bool upper, int number)
{
    const json_t *strict = json_object_get(schema, upper ? "exclusiveMaximum" : "exclusiveMinimum");
    const json_t *value = number ? strict : json_object_get(schema, upper ? "maximum" : "minimum");
    return (bound){json_is_number(value) ? value : NULL, number || json_is_true(strict)};
}

bool cria_schema_number_fits(const cria_terms *terms, double value)
{
    for (int i = 0; i < 4 * terms->count; i++) {
        const bool upper = i & 2;
        const bound limit = bound_of(terms->schemas[i / 4], upper, i & 1);
        const double at = json_number_value(limit.value);
        if (limit.value && (value == at ? limit.exclusive : (value > at) == upper)) return false;
    }
    for (int i = 0; i < terms->count; i++) {
        const double step = json_number_value(json_object_get(terms->schemas[i], "multipleOf"));
        if (step > 0 && value / step != floor(value / step)) return false;
    }
    return true;
}

/* The shortest decimal that reads as `value`, or else the nearest one below it. */
static fixed at_most(double value)
{
    if (fabs(value) >= 0x1p63) return value > 0 ? LARGEST : -2 * LARGEST;
    char text[WHOLE_DIGITS + PLACES + 16];
    int places = -1;
    do snprintf(text, sizeof text, "%.*f", ++places, value);
    while (strtod(text, NULL) != value && places < PLACES);
    fixed result = 0;
    for (const char *at = text; *at; at++)
        if (*at >= '0' && *at <= '9') result = result * 10 + (*at - '0');
    for (; places < PLACES; places++) result *= 10;
    return (value < 0 ? -result : result) - (strtod(text, NULL) > value);
}

static fixed round_down(fixed value, fixed step)
{
    return value - (value % step + step) % step;
}

/* The largest number allowed, or with a `sign` of -1 the negative of the smallest. */
static fixed extreme(const cria_terms *terms, int sign, bool whole, bool *bounded)
{
    fixed result = LARGEST;
    for (int i = 0; i < 2 * terms->count; i++) {
        const bound limit = bound_of(terms->schemas[i / 2], sign > 0, i % 2);
        if (!limit.value) continue;
        const double value = sign * json_number_value(limit.value);
        /* A reader rounds a fraction to a double, which must still be inside the bound. */
        const fixed own = json_is_integer(limit.value) && (whole || !limit.exclusive)
                              ? sign * ONE * json_integer_value(limit.value) - limit.exclusive
                              : at_most(limit.exclusive ? nextafter(value, -INFINITY) : value);
        result = CRIA_MIN(result, own);
        *bounded = true;
    }
    return whole ? round_down(result, ONE) : result;
}

typedef struct layout {
    cria_rules *rules;
    int point, width; /* Digits before the point, and in all. */
} layout;

static void write_any_digits(const layout *l, int at)
{
    if (at < l->point) cria_rules_printf(l->rules, "[0-9]{%d}", l->point - at);
    if (l->width == l->point || at == l->width) return;
    if (at <= l->point) cria_rules_printf(l->rules, "(\".\" [0-9]{1,%d})?", PLACES);
    else cria_rules_printf(l->rules, "[0-9]{0,%d}", l->width - at);
}

/* The digits from place `at` on. `low` and `high` are NULL once earlier digits have left them. */
static void write_digits(const layout *l, int at, const char *low, const char *high)
{
    if (low && !low[at + strspn(low + at, "0")]) low = NULL;
    if (high && !high[at + strspn(high + at, "9")]) high = NULL;
    if (!low && !high) {
        write_any_digits(l, at);
        return;
    }
    const int first = low ? low[at] : '0', last = high ? high[at] : '9';
    cria_rules_add(l->rules, at == l->point ? "(\".\" (" : "((");
    for (int digit = first, until; digit <= last; digit = until + 1) {
        const bool on_low = low && digit == first, on_high = high && digit == last;
        until = on_low || on_high ? digit : last - (high != NULL);
        cria_rules_printf(l->rules, "%s[%c-%c]", digit == first ? "" : "| ", digit, until);
        write_digits(l, at + 1, on_low ? low : NULL, on_high ? high : NULL);
    }
    cria_rules_add(l->rules, at >= l->point && !low ? "))?" : "))");
}

static void spell(char *digits, fixed value, const layout *l)
{
    for (int i = l->point + PLACES; i-- > 0; value /= 10) digits[i] = (char)('0' + value % 10);
    digits[l->width] = '\0';
}

/* One alternative for each length of the whole term. */
static void write_magnitudes(cria_rules *rules, fixed least, fixed most, bool whole)
{
    const char *before = "(";
    fixed start = 0, end = 10 * ONE;
    for (int point = 1; point <= WHOLE_DIGITS; point++, start = end, end *= 10) {
        if (least >= end || most < start) continue;
        const layout l = {rules, point, whole ? point : point + PLACES};
        char low[WHOLE_DIGITS + PLACES + 1], high[sizeof low];
        spell(low, CRIA_MAX(least, start), &l);
        spell(high, CRIA_MIN(most, end - 1), &l);
        cria_rules_add(rules, before);
        write_digits(&l, 0, low, high);
        before = "|";
    }
    cria_rules_add(rules, ")");
}

/* The whole number that `multipleOf` asks for; 0 if there is none, or none that we can enforce. */
static fixed read_step(cria_compiler *c, const cria_terms *terms, bool whole)
{
    fixed result = 0;
    for (int i = 0; i < terms->count; i++) {
        const double step = json_number_value(json_object_get(terms->schemas[i], "multipleOf"));
        if (step <= 0 || (whole && fmod(1, step) == 0)) continue;
        if (step < 1 || step > 0x1p53 || step != floor(step))
            cria_schema_report(c, "multipleOf", "it is not a whole number");
        else if (result && result != (fixed)step * ONE)
            cria_schema_report(c, "multipleOf", "there are two");
        else result = (fixed)step * ONE;
    }
    return result;
}

void cria_schema_write_number(cria_compiler *c, const cria_terms *terms, bool whole)
{
    cria_rules *rules = c->rules;
    const fixed step = read_step(c, terms, whole);
    bool bounded = false;
    whole |= step > 0;
    const fixed most = extreme(terms, 1, whole, &bounded);
    const fixed least = -extreme(terms, -1, whole, &bounded);
    if (step > ONE && most / step - least / step <= MOST_MULTIPLES) {
        for (fixed value = round_down(most, step); value >= least; value -= step)
            cria_rules_printf(rules, "\"%lld\" |", (long long)(value / ONE));
        cria_rules_add(rules, CRIA_NOTHING);
        return;
    }
    if (step > ONE) cria_schema_report(c, "multipleOf", "it needs bounds within 1000 multiples");

    if (!bounded) {
        cria_rules_add(rules, "\"-\"? (\"0\" | [1-9] [0-9]{0,17})");
        if (!whole) cria_rules_add(rules, "(\".\" [0-9]{1,18})? ([eE] [+-]? [0-9]{1,2})?");
    } else if (least > most) {
        cria_rules_add(rules, CRIA_NOTHING);
    } else {
        if (most >= 0) write_magnitudes(rules, CRIA_MAX(least, 0), most, whole);
        if (least >= 0) return;
        cria_rules_add(rules, most >= 0 ? "| \"-\"" : "\"-\"");
        write_magnitudes(rules, CRIA_MAX(-most, whole ? ONE : 1), -least, whole);
    }
}
