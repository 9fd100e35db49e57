/* Regular expressions in ECMAScript's dialect, read into languages. The first problem stops the
 * reader by moving it to the end. */
#include "sample/schema/compiler.h"

#include <math.h>
#include <string.h>

#include "base/utf8.h"

enum { MOST_DEPTH = 100, NO_CHARACTER = UINT32_MAX >> 1 };

typedef struct reader {
    cria_languages *l;
    const char *at, *end; /* A NUL follows the end. */
    cria_language caret;  /* What ^ matches: the empty string at the start, and nothing later. */
    bool moved;           /* A character may have been matched before this place. */
    int depth, n_carets;
    const char *problem;
} reader;

static void fail(reader *r, const char *problem)
{
    if (!r->problem) r->problem = problem;
    r->at = r->end;
}

static bool take(reader *r, const char *text)
{
    const bool found = strncmp(r->at, text, strlen(text)) == 0;
    if (found) r->at += strlen(text);
    return found;
}

/* `ranges` lists first and last characters in turn, and ends in 0. */
static void add_ranges(cria_charset *set, const uint32_t *ranges, bool invert)
{
    uint32_t next = 0;
    for (; *ranges; next = ranges[1] + 1, ranges += 2)
        cria_charset_add(set, invert ? next : ranges[0], invert ? ranges[0] - 1 : ranges[1]);
    if (invert) cria_charset_add(set, next, CRIA_LAST_CHARACTER);
}

static bool read_class_escape(reader *r, cria_charset *set)
{
    static const uint32_t digits[] = {'0', '9', 0},
                          word[] = {'0', '9', 'A', 'Z', '_', '_', 'a', 'z', 0};
    static const uint32_t space[] = {'\t',   '\r',   ' ',    ' ',    0xa0,   0xa0,   0x1680,
                                     0x1680, 0x2000, 0x200a, 0x2028, 0x2029, 0x202f, 0x202f,
                                     0x205f, 0x205f, 0x3000, 0x3000, 0xfeff, 0xfeff, 0};
    const int letter = *r->at | 0x20;
    if (!*r->at || !strchr("dDwWsS", *r->at)) return false;
    add_ranges(set, letter == 'd' ? digits : letter == 'w' ? word : space, *r->at++ != letter);
    return true;
}

static uint32_t read_code(reader *r, int digits)
{
    uint32_t point, low;
    if (!cria_read_hexadecimal(&r->at, r->end, digits, &point)) fail(r, "an escape is malformed");
    const char *after = r->at;
    if (point >> 10 == 0x36 && take(r, "\\u") && cria_read_hexadecimal(&r->at, r->end, 4, &low) &&
        low >> 10 == 0x37)
        return 0x10000 + ((point & 0x3ff) << 10 | (low & 0x3ff));
    r->at = after;
    return point;
}

/* Gives NO_CHARACTER for an escape such as \d, which it adds to `set` itself. */
static uint32_t read_character(reader *r, cria_charset *set)
{
    static const char written[] = "tnvfr";
    const bool escaped = take(r, "\\");
    if (escaped && read_class_escape(r, set)) return NO_CHARACTER;
    if (escaped && take(r, "x")) return read_code(r, 2);
    if (escaped && take(r, "u")) return read_code(r, 4);
    uint32_t point = 0;
    const size_t size =
        r->at < r->end ? cria_utf8_decode(r->at, (size_t)(r->end - r->at), &point) : 0;
    if (!size) fail(r, "it ends too soon");
    r->at += size;
    const bool alphanumeric = (point | 0x20) - 'a' < 26 || point - '0' < 10;
    if (!escaped || !alphanumeric) return point;
    if (strchr(written, (int)point))
        return (uint32_t)('\t' + (strchr(written, (int)point) - written));
    if (point == '0' && (*r->at < '0' || *r->at > '9')) return 0;
    fail(r, "it has a back-reference, a boundary, a Unicode property or an unknown escape");
    return 0;
}

static void read_class(reader *r, cria_charset *set)
{
    while (!r->problem && !take(r, "]")) {
        if (take(r, "[:")) fail(r, "it has a POSIX class");
        const uint32_t first = read_character(r, set);
        if (first == NO_CHARACTER) continue;
        const uint32_t last =
            r->at[0] == '-' && r->at[1] != ']' && take(r, "-") ? read_character(r, set) : first;
        if (last == NO_CHARACTER || last < first) fail(r, "a range is malformed");
        else cria_charset_add(set, first, last);
    }
}

static cria_language read_set(reader *r)
{
    static const uint32_t line_ends[] = {'\n', '\n', '\r', '\r', 0x2028, 0x2029, 0};
    cria_charset set = {0};
    const bool dot = take(r, "."), invert = dot || take(r, "[^");
    if (dot) {
        add_ranges(&set, line_ends, false);
    } else if (invert || take(r, "[")) {
        read_class(r, &set);
    } else {
        const uint32_t point = read_character(r, &set);
        if (point != NO_CHARACTER) cria_charset_add(&set, point, point);
    }
    cria_charset_normalize(&set, invert);
    const cria_language language = cria_language_characters(r->l, &set);
    cria_free(set.ranges);
    if (!cria_rules_spend(r->l->rules, 1)) fail(r, "it is too long");
    r->moved = true;
    return language;
}

static double read_count(reader *r, double missing)
{
    const size_t digits = strspn(r->at, "0123456789");
    double count = 0;
    for (size_t i = 0; i < digits; i++) count = fmin(count * 10 + (*r->at++ - '0'), 0x1p53);
    return digits ? count : missing;
}

/* A brace that begins no bounds is an ordinary character. */
static cria_bounds read_quantifier(reader *r)
{
    const char *start = r->at;
    cria_bounds count = {0, INFINITY};
    if (take(r, "+")) {
        count.least = 1;
    } else if (take(r, "?")) {
        count.most = 1;
    } else if (take(r, "{,")) {
        fail(r, "dialects read {,n} differently");
    } else if (take(r, "{") && (count.least = read_count(r, -1)) >= 0) {
        count.most = take(r, ",") ? read_count(r, INFINITY) : count.least;
        if (!take(r, "}") || count.most < count.least) fail(r, "a pair of bounds is malformed");
    } else if (r->at > start || !take(r, "*")) {
        r->at = start;
        return (cria_bounds){1, 1};
    }
    take(r, "?"); /* Laziness does not change what matches. */
    return count;
}

static bool ends_branch(const reader *r, const char *at)
{
    return at == r->end || *at == '|' || *at == ')';
}

static cria_language read_branches(reader *r, bool to_end);

static cria_language read_group(reader *r)
{
    const bool moved = r->moved, negated = take(r, "?!"), ahead = negated || take(r, "?=");
    if (!ahead && (take(r, "?<=") || take(r, "?<!"))) {
        fail(r, "it looks behind");
    } else if (!ahead && (take(r, "?<") || take(r, "?P<"))) {
        r->at += strcspn(r->at, ">");
        if (!take(r, ">")) fail(r, "it ends too soon");
    } else if (!ahead && !take(r, "?:") && take(r, "?")) {
        fail(r, "it has flags or an unknown kind of group");
    }
    if (++r->depth > MOST_DEPTH) fail(r, "its groups nest too deeply");
    cria_language inside = read_branches(r, ahead);
    if (!take(r, ")")) fail(r, "a parenthesis is not closed");
    r->depth--;
    if (!ahead) return inside;
    r->moved = moved;
    if (negated) inside = cria_language_wrap(r->l, CRIA_LANGUAGE_NOT, inside);
    return cria_language_wrap(r->l, CRIA_LANGUAGE_AHEAD, inside);
}

static cria_language read_item(reader *r)
{
    if (take(r, "$")) return cria_language_wrap(r->l, CRIA_LANGUAGE_AHEAD, CRIA_EMPTY_STRING);
    if (take(r, "^")) {
        if (r->moved) fail(r, "it has a ^ after a character");
        r->n_carets++;
        return r->caret;
    }
    if (*r->at && strchr("*+?", *r->at)) fail(r, "it repeats nothing");
    const int n_carets = r->n_carets;
    const cria_language unit = take(r, "(") ? read_group(r) : read_set(r);
    const cria_bounds count = read_quantifier(r);
    if (count.most > 1 && r->n_carets > n_carets) fail(r, "it has a ^ in a repetition");
    return cria_language_repeat(r->l, unit, count);
}

/* With `to_end`, a branch goes on to the end of the string: any text may follow one without a $. */
static cria_language read_branches(reader *r, bool to_end)
{
    cria_languages *l = r->l;
    const size_t branches = l->n_members;
    const bool moved_before = r->moved;
    bool moved = false;
    do {
        const size_t items = l->n_members;
        r->moved = moved_before;
        while (!ends_branch(r, r->at + (to_end && *r->at == '$')))
            cria_language_push(l, read_item(r));
        if (to_end && !take(r, "$")) cria_language_push(l, CRIA_ANY_STRING);
        cria_language_push(l, cria_language_join(l, CRIA_LANGUAGE_SEQUENCE, items));
        moved |= r->moved;
    } while (take(r, "|"));
    r->moved = moved;
    return cria_language_join(l, CRIA_LANGUAGE_EITHER, branches);
}

static cria_language read_from(reader *r, cria_text pattern, cria_language caret)
{
    *r = (reader){r->l, pattern.data, pattern.data + pattern.size, caret};
    const cria_language language = read_branches(r, true);
    if (r->at < r->end) fail(r, "a parenthesis is not opened");
    return language;
}

const char *cria_schema_read_pattern(cria_languages *l, cria_text pattern, cria_language *out)
{
    reader r = {l};
    const cria_language first = read_from(&r, pattern, CRIA_EMPTY_STRING);
    const cria_language later = read_from(&r, pattern, CRIA_NO_STRING);
    const cria_bounds skipped = {first != later, INFINITY};
    *out = cria_language_pair(l, CRIA_LANGUAGE_SEQUENCE,
                              cria_language_repeat(l, CRIA_ANY_CHARACTER, skipped), later);
    if (first != later || first == CRIA_ANY_STRING)
        *out = cria_language_pair(l, CRIA_LANGUAGE_EITHER, first, *out);
    return r.problem;
}
