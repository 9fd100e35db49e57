/* The methods of Python's str. */
#include "chat/jinja/builtin.h"

static jinja_value change_case(jinja_run *run, const jinja_call *call)
{
    return jinja_string_like(
        call->self, cria_jinja_change_case(run, call->self.text, (jinja_case)call->variant));
}

static jinja_value strip(jinja_run *run, const jinja_call *call)
{
    const bool given = jinja_is_given(call->argument[0]);
    const jinja_text characters =
        given ? cria_jinja_as_text(run, call->argument[0]) : (jinja_text){0};
    return jinja_string_like(
        call->self,
        cria_jinja_strip(run, call->self.text, given ? &characters : NULL, call->variant));
}

static jinja_value pad(jinja_run *run, const jinja_call *call)
{
    const jinja_text fill =
        cria_jinja_as_text(run, jinja_or_else(call->argument[1], jinja_word(" ")));
    const int64_t width = cria_jinja_as_integer(run, call->argument[0]);
    if (cria_jinja_count_characters(run, jinja_text_for(run, call->self, jinja_string(fill))) != 1)
        cria_jinja_raise(run, "the fill must be one character");
    return jinja_string_like(call->self,
                             cria_jinja_pad(run, call->self.text, width, fill, call->variant));
}

static jinja_value zero_fill(jinja_run *run, const jinja_call *call)
{
    const jinja_text text = call->self.text;
    const size_t sign = text.size > 0 && (text.data[0] == '-' || text.data[0] == '+');
    const int64_t width =
        CRIA_MAX(cria_jinja_as_integer(run, call->argument[0]), 0) - (int64_t)sign;
    const jinja_text digits = cria_jinja_pad(run, jinja_cut(text, sign, text.size), width,
                                             jinja_text_of("0"), JINJA_LEFT);
    return jinja_string_like(call->self,
                             cria_jinja_concatenate(run, jinja_cut(text, 0, sign), digits));
}

static jinja_value replace(jinja_run *run, const jinja_call *call)
{
    const jinja_text old = cria_jinja_as_text(run, call->argument[0]);
    cria_jinja_as_text(run, call->argument[1]);
    const jinja_text fresh = jinja_text_for(run, call->self, call->argument[1]);
    const int64_t limit = jinja_integer_or(run, call->argument[2], -1);
    return jinja_string_like(call->self,
                             cria_jinja_replace(run, call->self.text, old, fresh, limit));
}

/* The part of the string that the optional second and third arguments select. Returns false if it
 * starts beyond its end, where not even the empty string is found. */
static bool window(jinja_run *run, const jinja_call *call, jinja_text *out)
{
    *out = call->self.text;
    if (call->argument[1].kind == JINJA_ABSENT) return true;
    *out =
        cria_jinja_slice(run, call->self, call->argument[1], call->argument[2], jinja_none()).text;
    const int64_t length = (int64_t)cria_jinja_length(run, call->self);
    const int64_t start = jinja_integer_or(run, call->argument[1], 0),
                  end = jinja_integer_or(run, call->argument[2], length);
    return start + (start < 0 ? length : 0) <=
           (end < 0 ? CRIA_MAX(end + length, 0) : CRIA_MIN(end, length));
}

static bool has_affix(jinja_text text, jinja_text affix, int side)
{
    if (affix.size > text.size) return false;
    return memcmp(text.data + (side == JINJA_LEFT ? 0 : text.size - affix.size), affix.data,
                  affix.size) == 0;
}

static jinja_value starts_or_ends(jinja_run *run, const jinja_call *call)
{
    jinja_text text;
    if (!window(run, call, &text)) return jinja_bool(false);
    jinja_value one = call->argument[0];
    const jinja_list choices = one.kind == JINJA_TUPLE ? cria_jinja_iterate(run, one)
                                                       : (jinja_list){.items = &one, .count = 1};
    for (size_t i = 0; i < choices.count; i++)
        if (has_affix(text, cria_jinja_as_text(run, choices.items[i]), call->variant))
            return jinja_bool(true);
    return jinja_bool(false);
}

static jinja_value remove_affix(jinja_run *run, const jinja_call *call)
{
    const jinja_text text = call->self.text, affix = cria_jinja_as_text(run, call->argument[0]);
    if (!has_affix(text, affix, call->variant)) return call->self;
    const size_t begin = call->variant == JINJA_LEFT ? affix.size : 0;
    return jinja_string_like(call->self, jinja_cut(text, begin, begin + text.size - affix.size));
}

static size_t find_from(jinja_run *run, jinja_text text, jinja_text needle, int side)
{
    return side & JINJA_LEFT ? cria_jinja_find(run, text, needle, 0)
                             : cria_jinja_find_last(run, text, needle);
}

enum { MUST_FIND = 4 }; /* Beside a side, in a variant. */

static jinja_value find(jinja_run *run, const jinja_call *call)
{
    jinja_text text, needle = cria_jinja_as_text(run, call->argument[0]);
    const size_t match =
        window(run, call, &text) ? find_from(run, text, needle, call->variant) : SIZE_MAX;
    if (match == SIZE_MAX && call->variant & MUST_FIND)
        cria_jinja_raise(run, "index: the substring was not found");
    if (match == SIZE_MAX) return jinja_int(-1);
    const size_t offset = (size_t)(text.data - call->self.text.data) + match;
    return jinja_int(
        (int64_t)cria_jinja_count_characters(run, jinja_cut(call->self.text, 0, offset)));
}

static jinja_value count(jinja_run *run, const jinja_call *call)
{
    jinja_text text, needle = cria_jinja_as_text(run, call->argument[0]);
    if (!window(run, call, &text)) return jinja_int(0);
    if (needle.size == 0) return jinja_int((int64_t)cria_jinja_count_characters(run, text) + 1);
    int64_t found = 0;
    for (size_t at = 0; (at = cria_jinja_find(run, text, needle, at)) != SIZE_MAX;
         at += needle.size)
        found++;
    return jinja_int(found);
}

/* The offset of the white-space character nearest to one side, and its size. */
static size_t find_space(jinja_run *run, jinja_text text, int side, size_t *size)
{
    for (size_t done = 0; done < text.size; done += *size) {
        const size_t begin =
            side == JINJA_LEFT ? done : cria_jinja_previous_offset(text, text.size - done);
        size_t end = begin;
        const bool is_space = cria_jinja_is_space(cria_jinja_next_character(text, &end));
        *size = end - begin;
        if (done % 16 == 0) cria_jinja_spend(run, 1);
        if (is_space) return begin;
    }
    return SIZE_MAX;
}

static jinja_text separator_of(jinja_run *run, jinja_value argument)
{
    const jinja_text separator = cria_jinja_as_text(run, argument);
    if (separator.size == 0) cria_jinja_raise(run, "a separator cannot be empty");
    return separator;
}

static jinja_value split(jinja_run *run, const jinja_call *call)
{
    const int side = call->variant;
    const bool at_space = !jinja_is_given(call->argument[0]);
    jinja_text rest = call->self.text,
               separator = at_space ? (jinja_text){0} : separator_of(run, call->argument[0]);
    const int64_t limit = jinja_integer_or(run, call->argument[1], -1);
    const jinja_value result = cria_jinja_new(run, JINJA_LIST);
    jinja_list *parts = result.list;
    for (;;) {
        if (at_space) rest = cria_jinja_strip(run, rest, NULL, side);
        if ((int64_t)parts->count == limit) break;
        const size_t match = at_space ? find_space(run, rest, side, &separator.size)
                                      : find_from(run, rest, separator, side);
        if (match == SIZE_MAX) break;
        const jinja_text before = jinja_cut(rest, 0, match),
                         after = jinja_cut(rest, match + separator.size, rest.size);
        cria_jinja_push(run, parts,
                        jinja_string_like(call->self, side == JINJA_LEFT ? before : after));
        rest = side == JINJA_LEFT ? after : before;
    }
    if (!at_space || rest.size > 0)
        cria_jinja_push(run, parts, jinja_string_like(call->self, rest));
    return side == JINJA_LEFT
               ? result
               : cria_jinja_slice(run, result, jinja_none(), jinja_none(), jinja_int(-1));
}

static jinja_value partition(jinja_run *run, const jinja_call *call)
{
    const jinja_text text = call->self.text, separator = separator_of(run, call->argument[0]);
    size_t begin = find_from(run, text, separator, call->variant), end = begin + separator.size;
    if (begin == SIZE_MAX) begin = end = call->variant == JINJA_LEFT ? text.size : 0;
    const jinja_value parts =
        cria_jinja_pair(run, jinja_string_like(call->self, jinja_cut(text, 0, begin)),
                        jinja_string_like(call->self, jinja_cut(text, begin, end)));
    cria_jinja_push(run, parts.list,
                    jinja_string_like(call->self, jinja_cut(text, end, text.size)));
    return parts;
}

static bool is_line_end(int32_t code)
{
    return (code >= '\n' && code <= '\r') || (code >= 0x1c && code <= 0x1e) || code == 0x85 ||
           code == 0x2028 || code == 0x2029;
}

jinja_list cria_jinja_split_lines(jinja_run *run, jinja_text text, bool keep_ends)
{
    cria_jinja_spend(run, text.size / 16);
    jinja_list lines = {0};
    size_t begin = 0;
    for (size_t at = 0; at < text.size;) {
        const size_t end = at;
        const int32_t code = cria_jinja_next_character(text, &at);
        if (!is_line_end(code)) continue;
        at += code == '\r' && at < text.size && text.data[at] == '\n';
        cria_jinja_push(run, &lines, jinja_string(jinja_cut(text, begin, keep_ends ? at : end)));
        begin = at;
    }
    if (begin < text.size)
        cria_jinja_push(run, &lines, jinja_string(jinja_cut(text, begin, text.size)));
    return lines;
}

static jinja_value split_lines(jinja_run *run, const jinja_call *call)
{
    const jinja_value lines = cria_jinja_new(run, JINJA_LIST);
    *lines.list =
        cria_jinja_split_lines(run, call->self.text, cria_jinja_is_true(call->argument[0]));
    for (size_t i = 0; i < lines.list->count; i++) lines.list->items[i].safe = call->self.safe;
    return lines;
}

static jinja_value join(jinja_run *run, const jinja_call *call)
{
    const jinja_text separator = cria_jinja_as_format(run, call->self);
    const jinja_list items = cria_jinja_iterate(run, call->argument[0]);
    jinja_builder out = {0};
    for (size_t i = 0; i < items.count; i++) {
        if (i) cria_jinja_add(run, &out, separator);
        cria_jinja_add(run, &out, cria_jinja_as_text(run, items.items[i]));
    }
    return jinja_string(jinja_built(&out));
}

static jinja_value format(jinja_run *run, const jinja_call *call)
{
    return jinja_string(cria_jinja_format_braces(run, cria_jinja_as_format(run, call->self),
                                                 call->given->values, &call->given->named));
}

/* Whether all characters, and at least one, are of the variant's classes. Tests of case skip the
 * characters that have none. */
static jinja_value is_class(jinja_run *run, const jinja_call *call)
{
    const jinja_text text = call->self.text;
    bool any = call->variant == JINJA_ASCII;
    for (size_t at = 0; at < text.size;) {
        cria_jinja_spend(run, 1);
        const int32_t code = cria_jinja_next_character(text, &at);
        if (call->variant & JINJA_CASED && !cria_jinja_is(code, JINJA_CASED)) continue;
        if (!cria_jinja_is(code, call->variant)) return jinja_bool(false);
        any = true;
    }
    return jinja_bool(any);
}

const jinja_builtin cria_jinja_string_methods[] = {
    {"capitalize", change_case, "", JINJA_CAPITALIZE},
    {"center", pad, "width fillchar?", JINJA_BOTH},
    {"count", count, "sub start? end?", 0},
    {"endswith", starts_or_ends, "suffix start? end?", JINJA_RIGHT},
    {"find", find, "sub start? end?", JINJA_LEFT},
    {"format", format, NULL, 0},
    {"index", find, "sub start? end?", JINJA_LEFT | MUST_FIND},
    {"isalnum", is_class, "", JINJA_LETTER | JINJA_NUMERAL},
    {"isalpha", is_class, "", JINJA_LETTER},
    {"isascii", is_class, "", JINJA_ASCII},
    {"isdecimal", is_class, "", JINJA_DIGIT},
    {"isdigit", is_class, "", JINJA_DIGIT},
    {"islower", is_class, "", JINJA_SMALL},
    {"isnumeric", is_class, "", JINJA_NUMERAL},
    {"isspace", is_class, "", JINJA_SPACE},
    {"isupper", is_class, "", JINJA_CAPITAL},
    {"join", join, "iterable", 0},
    {"ljust", pad, "width fillchar?", JINJA_RIGHT},
    {"lower", change_case, "", JINJA_LOWER},
    {"lstrip", strip, "chars?", JINJA_LEFT},
    {"partition", partition, "sep", JINJA_LEFT},
    {"removeprefix", remove_affix, "prefix", JINJA_LEFT},
    {"removesuffix", remove_affix, "suffix", JINJA_RIGHT},
    {"replace", replace, "old new count?", 0},
    {"rfind", find, "sub start? end?", JINJA_RIGHT},
    {"rindex", find, "sub start? end?", JINJA_RIGHT | MUST_FIND},
    {"rjust", pad, "width fillchar?", JINJA_LEFT},
    {"rpartition", partition, "sep", JINJA_RIGHT},
    {"rsplit", split, "sep? maxsplit?", JINJA_RIGHT},
    {"rstrip", strip, "chars?", JINJA_RIGHT},
    {"split", split, "sep? maxsplit?", JINJA_LEFT},
    {"splitlines", split_lines, "keepends?", 0},
    {"startswith", starts_or_ends, "prefix start? end?", JINJA_LEFT},
    {"strip", strip, "chars?", JINJA_BOTH},
    {"swapcase", change_case, "", JINJA_SWAP_CASE},
    {"title", change_case, "", JINJA_TITLE_METHOD},
    {"upper", change_case, "", JINJA_UPPER},
    {"zfill", zero_fill, "width", 0},
    {0},
};
