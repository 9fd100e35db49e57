/* Strings: how their characters are spelt, their lengths, and their formats. */
#include "sample/schema/compiler.h"

#include <math.h>
#include <string.h>

#include "base/json.h"

#define LEAP_YEAR "(\\d\\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)"
#define YEAR "([1-9]\\d{3}|0[1-9]\\d\\d|00[1-9]\\d|000[1-9])"
#define DAY "((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
#define DATE "(" YEAR "-" DAY "|" LEAP_YEAR "-02-29)"
#define MINUTE "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME MINUTE ":[0-5]\\d(\\.\\d{1,9})?(Z|[+-]" MINUTE ")"
#define CLOCK "T(\\d+H(\\d+M(\\d+S)?)?|\\d+M(\\d+S)?|\\d+S)"
#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define HEX "[0-9a-fA-F]"
#define LABEL "[a-zA-Z0-9]([a-zA-Z0-9-]{0,29}[a-zA-Z0-9])?"

/* Other formats are annotations. */
static const struct {
    const char *name, *pattern;
} formats[] = {
    {"date", "^" DATE "$"},
    {"time", "^" TIME "$"},
    {"date-time", "^" DATE "T" TIME "$"},
    {"duration", "^P(\\d+W|" CLOCK "|(\\d+Y(\\d+M(\\d+D)?)?|\\d+M(\\d+D)?|\\d+D)(" CLOCK ")?)$"},
    {"uuid", "^" HEX "{8}(-" HEX "{4}){3}-" HEX "{12}$"},
    {"ipv4", "^(" OCTET "\\.){3}" OCTET "$"},
    {"hostname", "^" LABEL "(\\." LABEL "){0,6}$"},
    {"email", "^[\\w+-]{1,20}(\\.[\\w+-]{1,20}){0,2}@" LABEL "(\\." LABEL "){1,4}$"},
};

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

bool cria_schema_write_characters(cria_compiler *c, const cria_charset *set)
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
    return !quoting || !contains(set, (uint32_t)*quoting->close);
}

static void write_free_string(cria_compiler *c, cria_bounds length)
{
    cria_rules *rules = c->rules;
    const cria_quoting *quoting = c->task->quoting;
    cria_schema_write_quote(c, false);
    if (quoting) {
        static const char why[] = "this model writes strings without escapes";
        if (length.least > 0) cria_schema_report(c, "minLength", why);
        if (length.most < INFINITY) cria_schema_report(c, "maxLength", why);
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

/* A pattern outranks a format, which it usually spells out. */
static cria_text choose_pattern(cria_compiler *c, const cria_terms *terms, const char **keyword)
{
    const json_t *pattern = cria_terms_keyword(terms, *keyword = "pattern");
    for (int i = 0; i < terms->count; i++) {
        const json_t *other = json_object_get(terms->schemas[i], "pattern");
        if (json_is_string(other) && !json_equal(other, pattern))
            cria_schema_report(c, "pattern", "there are two");
    }
    if (pattern) return cria_json_text(pattern);
    const cria_text format = cria_json_text(cria_terms_keyword(terms, *keyword = "format"));
    for (size_t i = 0; i < CRIA_COUNT(formats); i++)
        if (cria_text_is(format, formats[i].name)) return cria_text_of(formats[i].pattern);
    return (cria_text){0};
}

void cria_schema_write_string(cria_compiler *c, const cria_terms *terms)
{
    const cria_bounds length = cria_terms_counts(terms, "minLength", "maxLength");
    const char *keyword, *problem = NULL;
    const cria_text pattern = choose_pattern(c, terms, &keyword);
    int inside = 0;
    if (pattern.size) problem = cria_schema_write_pattern(c, pattern, length, &inside);
    if (problem) cria_schema_report(c, keyword, problem);
    if (problem || !inside) {
        write_free_string(c, length);
        return;
    }
    cria_schema_write_quote(c, false);
    cria_rules_use(c->rules, inside);
    cria_schema_write_quote(c, true);
}
