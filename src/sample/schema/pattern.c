/* Regular expressions in ECMAScript's dialect, as far as they are regular. The first problem stops
 * the reader by moving it to the end; what it wrote is still well formed. */
#include "sample/schema/compiler.h"

#include <math.h>
#include <string.h>

#include "base/utf8.h"

enum { MOST_DEPTH = 100, NO_CHARACTER = UINT32_MAX >> 1 };

typedef struct reader {
    cria_compiler *c;
    cria_rules *rules;
    const char *at, *end; /* A NUL follows the end. */
    int depth;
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

/* Takes over the set. */
static cria_bounds write_set(reader *r, cria_charset *set, bool invert)
{
    cria_charset_settle(set, invert);
    if (!cria_schema_write_characters(r->c, set))
        fail(r, "this model writes strings without escapes");
    if (r->rules->status != CRIA_OK) fail(r, "it is too long");
    cria_free(set->ranges);
    return (cria_bounds){1, 1};
}

static cria_bounds read_group(reader *r);

/* These return the lengths of what they match, in characters. */
static cria_bounds read_atom(reader *r)
{
    static const uint32_t line_ends[] = {'\n', '\n', '\r', '\r', 0x2028, 0x2029, 0};
    if (take(r, "(")) return read_group(r);
    if (*r->at == '^' || *r->at == '$') fail(r, "it has an anchor in the middle or in a group");
    else if (*r->at && strchr("*+?", *r->at)) fail(r, "it repeats nothing");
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
    return write_set(r, &set, invert);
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

static void add_lengths(cria_bounds *total, cria_bounds unit, cria_bounds count)
{
    total->least += unit.least > 0 && count.least > 0 ? unit.least * count.least : 0;
    total->most += unit.most > 0 && count.most > 0 ? unit.most * count.most : 0;
}

static bool ends_branch(const reader *r, const char *at)
{
    return at == r->end || *at == '|' || *at == ')';
}

static cria_bounds read_group(reader *r)
{
    if (take(r, "?=") || take(r, "?!") || take(r, "?<=") || take(r, "?<!")) {
        fail(r, "it looks ahead or behind");
    } else if (take(r, "?<") || take(r, "?P<")) {
        r->at += strcspn(r->at, ">");
        if (!take(r, ">")) fail(r, "it ends too soon");
    } else if (!take(r, "?:") && take(r, "?")) {
        fail(r, "it has flags or an unknown kind of group");
    }
    if (++r->depth > MOST_DEPTH) fail(r, "its groups nest too deeply");
    cria_bounds all = {INFINITY, 0};
    for (const char *before = "("; before; before = take(r, "|") ? "|" : NULL) {
        cria_rules_add(r->rules, before);
        cria_bounds branch = {0, 0};
        while (!ends_branch(r, r->at)) {
            const cria_bounds unit = read_atom(r), count = read_quantifier(r);
            cria_rules_repeat(r->rules, count.least, count.most);
            add_lengths(&branch, unit, count);
        }
        all = (cria_bounds){fmin(all.least, branch.least), fmax(all.most, branch.most)};
    }
    cria_rules_add(r->rules, ")");
    if (!take(r, ")")) fail(r, "a parenthesis is not closed");
    r->depth--;
    return all;
}

/* An item of an outermost branch: the rule `unit`, repeated, is the rule `whole`. */
typedef struct item {
    int unit, whole;
    cria_bounds length, count;
} item;

/* A string's length is enforced on the item that can vary the most, whose rule is written last. */
typedef struct branch {
    item elastic;
    cria_bounds rest; /* The lengths of the others. */
} branch;

static double stretch(item it)
{
    const bool even = it.length.least == it.length.most && it.length.most > 0;
    return even ? (it.count.most - it.count.least) * it.length.most : 0;
}

static void settle(reader *r, branch *b, item it)
{
    if (!it.whole) return;
    cria_rules_begin_numbered(r->rules, it.whole);
    cria_rules_use(r->rules, it.unit);
    cria_rules_repeat(r->rules, it.count.least, it.count.most);
    cria_rules_end(r->rules);
    add_lengths(&b->rest, it.length, it.count);
}

/* With `unanchored`, the item is the free text that may come where there is no anchor. */
static void add_item(reader *r, branch *b, bool unanchored)
{
    item it = {cria_rules_begin_fresh(r->rules), cria_rules_number(r->rules)};
    it.length = unanchored ? write_set(r, &(cria_charset){0}, true) : read_atom(r);
    it.count = unanchored ? (cria_bounds){0, INFINITY} : read_quantifier(r);
    cria_rules_end(r->rules);
    cria_rules_use(r->rules, it.whole);
    const bool wider = stretch(it) > stretch(b->elastic);
    settle(r, b, wider ? b->elastic : it);
    if (wider) b->elastic = it;
}

static void read_branch(reader *r, cria_bounds wanted)
{
    branch b = {0};
    if (!take(r, "^")) add_item(r, &b, true);
    while (!ends_branch(r, r->at + (*r->at == '$'))) add_item(r, &b, false);
    if (!take(r, "$")) add_item(r, &b, true);

    if (b.elastic.whole) {
        const double unit = b.elastic.length.most;
        cria_bounds *count = &b.elastic.count;
        count->least = fmax(count->least, ceil((wanted.least - b.rest.least) / unit));
        if (wanted.most < INFINITY)
            count->most = fmin(count->most, floor((wanted.most - b.rest.most) / unit));
    }
    settle(r, &b, b.elastic);
    if (b.elastic.count.least > b.elastic.count.most || b.rest.least < wanted.least ||
        b.rest.most > wanted.most)
        fail(r, "it cannot be combined with `minLength` and `maxLength`");
}

const char *cria_schema_write_pattern(cria_compiler *c, cria_text pattern, cria_bounds length,
                                      int *rule)
{
    reader r = {c, c->rules, pattern.data, pattern.data + pattern.size};
    *rule = cria_rules_begin_fresh(c->rules);
    for (read_branch(&r, length); take(&r, "|"); read_branch(&r, length))
        cria_rules_add(c->rules, "|");
    cria_rules_end(c->rules);
    if (r.at < r.end) fail(&r, "a parenthesis is not opened");
    return r.problem;
}
