/* Strings: how their characters are spelt, and which of them a schema allows. */
#include "sample/schema/compiler.h"

#include <math.h>
#include <string.h>

#include "base/utf8.h"

#define TOO_MANY_STATES "with the string's other keywords, it takes too many states"

void cria_schema_write_quote(cria_compiler *c, bool closing)
{
    const cria_quoting *quoting = c->task->quoting;
    if (!quoting) cria_rules_literal(c->rules, "\"");
    else if (closing) cria_rules_literal(c->rules, "%s%s", quoting->framing, quoting->close);
    else cria_rules_literal(c->rules, "%s", quoting->open);
}

void cria_schema_write_text(cria_compiler *c, cria_text text)
{
    const cria_quoting *quoting = c->task->quoting;
    if (quoting) {
        if (memmem(text.data, text.size, quoting->close, strlen(quoting->close)))
            cria_rules_add(c->rules, CRIA_NOTHING); /* It would end its own string. */
        cria_schema_write_quote(c, false);
        cria_rules_text(c->rules, text);
        cria_schema_write_quote(c, true);
        return;
    }
    json_t *string = json_stringn(text.data, text.size);
    if (cria_rules_check_memory(c->rules, string)) cria_rules_json_literal(c->rules, string);
    json_decref(string);
}

static bool contains(const cria_charset *set, uint32_t point)
{
    for (size_t i = 0; i < set->count && set->ranges[i].first <= point; i++)
        if (point <= set->ranges[i].last) return true;
    return false;
}

/* Each character has one spelling, so that different texts are different strings. */
static void write_escapes(cria_rules *rules, const cria_charset *set)
{
    static const char meant[] = "\"\\\b\f\n\r\t", written[] = "\"\\bfnrt";
    for (size_t i = 0; meant[i]; i++) {
        if (!contains(set, (uint32_t)meant[i])) continue;
        cria_rules_add(rules, "|");
        cria_rules_literal(rules, "\\%c", written[i]);
    }
    for (uint32_t row = 0; row < ' '; row += 16) {
        char digits[17] = "";
        for (uint32_t i = 0, count = 0; i < 16; i++)
            if (contains(set, row + i) && !memchr(meant, (int)(row + i), sizeof meant - 1))
                digits[count++] = "0123456789abcdef"[i];
        if (*digits) cria_rules_printf(rules, "| \"\\\\u00%u\" [%s]", row / 16, digits);
    }
}

void cria_schema_write_characters(cria_compiler *c, const cria_charset *set)
{
    static const struct cria_character_range everything = {0, CRIA_LAST_CHARACTER},
                                             plain[] = {{' ', '"' - 1},
                                                        {'"' + 1, '\\' - 1},
                                                        {'\\' + 1, CRIA_LAST_CHARACTER}};
    const cria_quoting *quoting = c->task->quoting;
    cria_buffer ranges = {0};
    cria_buffer_add_string(&ranges, "");
    for (size_t i = 0; i < set->count; i++) {
        for (size_t k = 0; k < (quoting ? 1 : CRIA_COUNT(plain)); k++) {
            const struct cria_character_range band = quoting ? everything : plain[k];
            const uint32_t first = CRIA_MAX(set->ranges[i].first, band.first);
            const uint32_t last = CRIA_MIN(set->ranges[i].last, band.last);
            if (first <= last) cria_buffer_printf(&ranges, "\\U%08x-\\U%08x", first, last);
        }
    }
    if (cria_rules_check_memory(c->rules, !set->failed && !ranges.failed))
        cria_rules_printf(c->rules, "([%s]", ranges.data);
    cria_buffer_free(&ranges);
    if (!quoting) write_escapes(c->rules, set);
    cria_rules_add(c->rules, ")");
    cria_rules_spend(c->rules, 8);
}

static void write_free_string(cria_compiler *c, cria_bounds length)
{
    cria_rules *rules = c->rules;
    const cria_quoting *quoting = c->task->quoting;
    cria_schema_write_quote(c, false);
    if (quoting) {
        if (cria_rules_begin(rules, "quoted-text")) {
            cria_rules_until(rules, quoting->close);
            cria_rules_end(rules);
        }
        cria_rules_add(rules, "quoted-text");
        return;
    }
    /* A surrogate comes only in a pair, which counts as one character. */
    if (cria_rules_begin(rules, "json-character")) {
        cria_rules_add(rules, "[^\"\\\\\\x00-\\x1f] | \"\\\\\" ([\"\\\\/bfnrt] | \"u\" ("
                              "[0-9a-cA-CefEF] " HEX " | [dD] [0-7] | "
                              "[dD] [89abAB] " HEX "{2} \"\\\\u\" [dD] [c-fC-F]) " HEX "{2})");
        cria_rules_end(rules);
    }
    cria_rules_add(rules, "json-character");
    cria_rules_repeat(rules, length.least, length.most);
    cria_schema_write_quote(c, true);
}

/* Any string, if the pattern had to be reported. */
static cria_language read_pattern(cria_compiler *c, const char *keyword, cria_text pattern)
{
    if (!pattern.size || !cria_rules_spend(c->rules, pattern.size / 64)) return CRIA_ANY_STRING;
    const json_t *known = json_object_getn(c->patterns, pattern.data, pattern.size);
    cria_language language = (cria_language)json_integer_value(known);
    if (known) return language;
    const char *problem = cria_schema_read_pattern(&c->languages, pattern, &language);
    if (problem) {
        cria_schema_report(c, keyword, problem);
        return CRIA_ANY_STRING;
    }
    cria_rules_check_memory(c->rules,
                            json_object_setn_new_nocheck(c->patterns, pattern.data, pattern.size,
                                                         json_integer(language)) == 0);
    return language;
}

static cria_language read_patterns(cria_compiler *c, const cria_terms *terms)
{
    const size_t base = c->languages.n_members;
    for (int i = 0; i < terms->count; i++) {
        const cria_text pattern = cria_json_text(json_object_get(terms->schemas[i], "pattern"));
        cria_language_push(&c->languages, read_pattern(c, "pattern", pattern));
    }
    return cria_language_join(&c->languages, CRIA_LANGUAGE_BOTH, base);
}

/* Narrows a language to the terms' formats. */
static cria_language in_formats(cria_compiler *c, const cria_terms *terms, cria_language language,
                                bool loose)
{
    for (int i = 0; i < terms->count; i++) {
        const cria_text pattern =
            cria_schema_format(json_object_get(terms->schemas[i], "format"), loose);
        language = cria_language_pair(&c->languages, CRIA_LANGUAGE_BOTH, language,
                                      read_pattern(c, "format", pattern));
    }
    return language;
}

bool cria_schema_string_fits(cria_compiler *c, const cria_terms *terms, const json_t *value)
{
    if (!json_is_string(value)) return true;
    const cria_language allowed = in_formats(c, terms, read_patterns(c, terms), false);
    return cria_language_holds(&c->languages, allowed, cria_json_text(value));
}

static cria_language strings_without(cria_languages *l, const char *text)
{
    const size_t base = l->n_members;
    cria_language_push(l, CRIA_ANY_STRING);
    while (*text) {
        uint32_t point;
        text += cria_utf8_decode(text, strlen(text), &point);
        cria_language_push(l, cria_language_characters(l, CRIA_CHARSET_OF(point)));
    }
    cria_language_push(l, CRIA_ANY_STRING);
    return cria_language_wrap(l, CRIA_LANGUAGE_NOT,
                              cria_language_join(l, CRIA_LANGUAGE_SEQUENCE, base));
}

/* Returns as cria_schema_language_rule does. */
static int write_inside(cria_compiler *c, cria_language language, cria_bounds length)
{
    cria_languages *l = &c->languages;
    const cria_expression e = cria_language_at(l, language);
    if (length.least > length.most) return CRIA_UNSATISFIABLE;
    if (e.length.least < length.least) {
        const cria_bounds enough = {length.least, INFINITY};
        language = cria_language_pair(l, CRIA_LANGUAGE_BOTH, language,
                                      cria_language_repeat(l, CRIA_ANY_CHARACTER, enough));
    }
    if (e.has_watched)
        language = cria_language_pair(l, CRIA_LANGUAGE_BOTH, language,
                                      strings_without(l, c->task->quoting->close));
    return cria_schema_language_rule(c, language, length.most);
}

/* Returns 0 if no format is enforced. The loose ones are for Zod, which puts `time` and `date-time`
 * beside patterns that forbid the zone or the seconds. */
static int write_formatted(cria_compiler *c, const cria_terms *terms, cria_language patterns,
                           cria_bounds length)
{
    const cria_language formatted = in_formats(c, terms, patterns, false);
    if (formatted == patterns) return 0;
    int rule = write_inside(c, formatted, length);
    if (rule == CRIA_UNSATISFIABLE && patterns != CRIA_ANY_STRING)
        rule = write_inside(c, in_formats(c, terms, patterns, true), length);
    if (rule > 0) return rule;
    cria_schema_report(c, "format",
                       rule == CRIA_TOO_MANY_STATES ? TOO_MANY_STATES
                                                    : "the other keywords rule it out");
    return 0;
}

/* Returns 0 if any string of that length will do, and else as cria_schema_language_rule does. */
static int write_allowed(cria_compiler *c, const cria_terms *terms, cria_bounds length)
{
    const cria_language patterns = read_patterns(c, terms);
    const bool counted = c->task->quoting && (length.least > 0 || length.most < INFINITY);
    int rule = write_formatted(c, terms, patterns, length);
    if (!rule && (patterns != CRIA_ANY_STRING || counted)) rule = write_inside(c, patterns, length);
    if (rule == CRIA_TOO_MANY_STATES)
        cria_schema_report(c, patterns != CRIA_ANY_STRING ? "pattern" : "minLength",
                           TOO_MANY_STATES);
    return rule;
}

/* Such rules are large, and many tools ask for the same strings. */
static int write_allowed_once(cria_compiler *c, const cria_terms *terms, cria_bounds length)
{
    cria_rules *rules = c->rules;
    cria_buffer key = {0};
    cria_buffer_printf(&key, "%d %d %.0f %.0f", !c->task->quoting, !c->task->tool, length.least,
                       length.most);
    for (int i = 0; i < 2 * terms->count; i++) {
        const cria_text text =
            cria_json_text(json_object_get(terms->schemas[i / 2], i % 2 ? "format" : "pattern"));
        cria_buffer_printf(&key, " %zu ", text.size);
        cria_buffer_add(&key, text.data, text.size);
    }
    if (!rules->memo) rules->memo = json_object();
    int rule = 0;
    if (cria_rules_check_memory(rules, !key.failed) && cria_rules_spend(rules, key.size / 64)) {
        rule = (int)json_integer_value(json_object_getn(rules->memo, key.data, key.size));
        if (!rule && (rule = write_allowed(c, terms, length)) > 0)
            cria_rules_check_memory(rules,
                                    json_object_setn_new_nocheck(rules->memo, key.data, key.size,
                                                                 json_integer(rule)) == 0);
    }
    cria_buffer_free(&key);
    return rule;
}

void cria_schema_write_string(cria_compiler *c, const cria_terms *terms)
{
    const cria_bounds length = cria_terms_counts(terms, "minLength", "maxLength");
    const int rule = write_allowed_once(c, terms, length);
    if (rule == CRIA_UNSATISFIABLE) {
        cria_rules_add(c->rules, CRIA_NOTHING);
    } else if (rule > 0) {
        cria_schema_write_quote(c, false);
        cria_rules_use(c->rules, rule);
        cria_schema_write_quote(c, true);
    } else {
        write_free_string(c, length);
    }
}
