/* Numbers between bounds, digit by digit. Such a number is written without an exponent. */
#include "sample/schema/compiler.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    PLACES = 18, /* After the point. */
    WHOLE_DIGITS = 19,
    MOST_MULTIPLES = 1000, /* That are listed one by one. */
    MOST_MODULUS = 1024,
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
static fixed extreme(const cria_terms *terms, int sign, fixed step, bool *bounded)
{
    const bool whole = step % ONE == 0;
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
    return round_down(result, step);
}

/* Read without their point, the digits make a multiple of `modulus`. */
typedef struct layout {
    cria_rules *rules;
    int places, modulus;
    int point, width; /* Digits before the point, and in all. */
    /* Pairs of a count of last digits and the residue that they must have. Each has a rule, and
     * those are numbered in a row. */
    cria_run_table tails;
    int first_tail;
} layout;

/* The residue that is still needed after a digit that `left` more follow. */
static int residue_after(const layout *l, int residue, int digit, int left)
{
    while (left-- > 0) digit = digit * 10 % l->modulus;
    return ((residue - digit) % l->modulus + l->modulus) % l->modulus;
}

static void use_tail(layout *l, int left, int residue)
{
    const size_t known = l->tails.count;
    const int32_t tail = cria_runs_number(&l->tails, (int32_t[]){left, residue}, 2);
    if (!cria_rules_check_memory(l->rules, tail >= 0)) return;
    if (l->tails.count > known) l->first_tail = cria_rules_number(l->rules) - tail;
    cria_rules_use(l->rules, l->first_tail + tail);
}

static void write_tails(layout *l)
{
    for (size_t i = 0; i < l->tails.count && cria_rules_spend(l->rules, 64); i++) {
        const int left = l->tails.values[2 * i], residue = l->tails.values[2 * i + 1];
        cria_rules_begin_numbered(l->rules, l->first_tail + (int)i);
        cria_rules_add(l->rules, left <= l->places && !residue ? "\"\"" : CRIA_NOTHING);
        for (int digit = 0; digit < 10 && left > 0; digit++) {
            cria_rules_printf(l->rules, "| \"%s%d\"", left == l->places ? "." : "", digit);
            use_tail(l, left - 1, residue_after(l, residue, digit, left - 1));
        }
        cria_rules_end(l->rules);
    }
    cria_runs_free(&l->tails);
}

static void write_any_digits(const layout *l, int at)
{
    if (at < l->point) cria_rules_printf(l->rules, "[0-9]{%d}", l->point - at);
    if (!l->places || at == l->width) return;
    if (at <= l->point) cria_rules_printf(l->rules, "(\".\" [0-9]{1,%d})?", l->places);
    else cria_rules_printf(l->rules, "[0-9]{0,%d}", l->width - at);
}

/* The digits from place `at` on. `low` and `high` are NULL once earlier digits have left them. */
static void write_digits(layout *l, int at, const char *low, const char *high, int residue)
{
    if (low && !low[at + strspn(low + at, "0")]) low = NULL;
    if (high && !high[at + strspn(high + at, "9")]) high = NULL;
    if (!low && !high) {
        if (l->modulus > 1) use_tail(l, l->width - at, residue);
        else write_any_digits(l, at);
        return;
    }
    const int first = low ? low[at] : '0', last = high ? high[at] : '9';
    cria_rules_add(l->rules, at == l->point ? "(\".\" (" : "((");
    for (int digit = first, until; digit <= last; digit = until + 1) {
        const bool on_low = low && digit == first, on_high = high && digit == last;
        until = on_low || on_high || l->modulus > 1 ? digit : last - (high != NULL);
        cria_rules_printf(l->rules, "%s[%c-%c]", digit == first ? "" : "| ", digit, until);
        write_digits(l, at + 1, on_low ? low : NULL, on_high ? high : NULL,
                     residue_after(l, residue, digit - '0', l->width - at - 1));
    }
    cria_rules_add(l->rules, at >= l->point && !low && !residue ? "))?" : "))");
}

static void spell(char *digits, fixed value, const layout *l)
{
    for (int i = l->point + PLACES; i-- > 0; value /= 10) digits[i] = (char)('0' + value % 10);
    digits[l->width] = '\0';
}

/* One alternative for each length of the whole term. */
static void write_magnitudes(layout *l, fixed least, fixed most)
{
    const char *before = "(";
    fixed start = 0, end = 10 * ONE;
    for (l->point = 1; l->point <= WHOLE_DIGITS; l->point++, start = end, end *= 10) {
        if (least >= end || most < start) continue;
        l->width = l->point + l->places;
        char low[WHOLE_DIGITS + PLACES + 1], high[sizeof low];
        spell(low, CRIA_MAX(least, start), l);
        spell(high, CRIA_MIN(most, end - 1), l);
        cria_rules_add(l->rules, before);
        write_digits(l, 0, low, high, 0);
        before = "|";
    }
    cria_rules_add(l->rules, ")");
}

/* What the type and every `multipleOf` that we can enforce ask a number to be a multiple of. */
static fixed read_step(cria_compiler *c, const cria_terms *terms, bool whole)
{
    fixed result = whole ? ONE : 1;
    for (int i = 0; i < terms->count; i++) {
        const double given = json_number_value(json_object_get(terms->schemas[i], "multipleOf"));
        if (given <= 0) continue;
        const fixed step = at_most(given);
        fixed common = result;
        for (fixed other = step, rest; other; common = other, other = rest) rest = common % other;
        if (given > 0x1p53 || step != -at_most(-given) || step / common > LARGEST / result)
            cria_schema_report(c, "multipleOf", "it has too many digits");
        else result *= step / common;
    }
    return result;
}

/* Returns false if the step has too many digits. */
static bool write_multiples(cria_rules *rules, fixed least, fixed most, fixed step)
{
    layout l = {rules, PLACES};
    fixed modulus = step;
    for (; l.places > 0 && modulus % 10 == 0; l.places--) modulus /= 10;
    if (least > most) {
        cria_rules_add(rules, CRIA_NOTHING);
    } else if (!l.places && modulus > 1 && most / step - least / step <= MOST_MULTIPLES) {
        for (fixed value = most; value >= least; value -= step)
            cria_rules_printf(rules, "\"%lld\" |", (long long)(value / ONE));
        cria_rules_add(rules, CRIA_NOTHING);
    } else if (modulus <= MOST_MODULUS) {
        l.modulus = (int)modulus;
        if (most >= 0) write_magnitudes(&l, CRIA_MAX(least, 0), most);
        if (least < 0) cria_rules_add(rules, most >= 0 ? "| \"-\"" : "\"-\"");
        if (least < 0) write_magnitudes(&l, CRIA_MAX(-most, step), -least);
        write_tails(&l);
    } else {
        return false;
    }
    return true;
}

void cria_schema_write_number(cria_compiler *c, const cria_terms *terms, bool whole)
{
    fixed step = read_step(c, terms, whole);
    for (;; step = whole ? ONE : 1) {
        bool bounded = step != 1 && step != ONE;
        const fixed most = extreme(terms, 1, step, &bounded);
        const fixed least = -extreme(terms, -1, step, &bounded);
        if (!bounded) break;
        if (write_multiples(c->rules, least, most, step)) return;
        cria_schema_report(
            c, "multipleOf",
            "with digits above 1024, it must be whole and needs bounds within 1000 multiples");
    }
    cria_rules_add(c->rules, "\"-\"? (\"0\" | [1-9] [0-9]{0,17})");
    if (step == 1) cria_rules_add(c->rules, "(\".\" [0-9]{1,18})? ([eE] [+-]? [0-9]{1,2})?");
}
