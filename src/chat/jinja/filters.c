/* The filters of strings and numbers. */
#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "chat/jinja/builtin.h"

static jinja_value to_string(jinja_run *run, const jinja_call *call)
{
    return jinja_string_like(call->self, cria_jinja_str(run, call->self));
}

static jinja_value mark_safe(jinja_run *run, const jinja_call *call)
{
    return (jinja_value){
        .kind = JINJA_STRING, .safe = true, .text = cria_jinja_str(run, call->self)};
}

/* With the variant true it escapes even Markup. */
static jinja_value escape(jinja_run *run, const jinja_call *call)
{
    jinja_value result = mark_safe(run, call);
    if (!call->self.safe || call->variant) result.text = cria_jinja_escape_html(run, result.text);
    return result;
}

static jinja_value fallback(jinja_run *run, const jinja_call *call)
{
    (void)run;
    const bool missing = call->self.kind == JINJA_UNDEFINED ||
                         (cria_jinja_is_true(call->argument[1]) && !cria_jinja_is_true(call->self));
    return missing ? jinja_or_else(call->argument[0], jinja_word("")) : call->self;
}

static jinja_value property(jinja_run *run, const jinja_call *call)
{
    const jinja_text name = cria_jinja_as_text(run, call->argument[0]);
    return jinja_or_else(cria_jinja_property(run, call->self, name), jinja_undefined(name));
}

static jinja_value change_case(jinja_run *run, const jinja_call *call)
{
    const jinja_text text =
        cria_jinja_change_case(run, cria_jinja_str(run, call->self), (jinja_case)call->variant);
    return call->variant == JINJA_TITLE_FILTER ? jinja_string(text)
                                               : jinja_string_like(call->self, text);
}

static jinja_value trim(jinja_run *run, const jinja_call *call)
{
    const jinja_value text = to_string(run, call);
    return cria_jinja_invoke(run, cria_jinja_find_method(text, jinja_text_of("strip")), text,
                             call->given);
}

static jinja_value center(jinja_run *run, const jinja_call *call)
{
    const int64_t width = jinja_integer_or(run, call->argument[0], 80);
    return jinja_string_like(call->self, cria_jinja_pad(run, cria_jinja_str(run, call->self), width,
                                                        jinja_text_of(" "), JINJA_BOTH));
}

static jinja_value replace(jinja_run *run, const jinja_call *call)
{
    const jinja_text old = cria_jinja_str(run, call->argument[0]),
                     fresh = cria_jinja_str(run, call->argument[1]);
    const int64_t limit = jinja_integer_or(run, call->argument[2], -1);
    return jinja_string(
        cria_jinja_replace(run, cria_jinja_str(run, call->self), old, fresh, limit));
}

static jinja_value format(jinja_run *run, const jinja_call *call)
{
    jinja_arguments given = *call->given;
    const jinja_value values = given.named.count
                                   ? (jinja_value){.kind = JINJA_DICT, .dict = &given.named}
                                   : (jinja_value){.kind = JINJA_TUPLE, .list = &given.values};
    return jinja_string(
        cria_jinja_format_percent(run, cria_jinja_as_format(run, call->self), values));
}

/* A width is a number of spaces, or the string itself. */
static jinja_text indentation(jinja_run *run, jinja_value width)
{
    return width.kind == JINJA_STRING
               ? width.text
               : cria_jinja_operate(run, JINJA_MULTIPLY, jinja_word(" "), width).text;
}

static jinja_value indent(jinja_run *run, const jinja_call *call)
{
    const jinja_text prefix = indentation(run, jinja_or_else(call->argument[0], jinja_int(4)));
    const jinja_text text =
        cria_jinja_concatenate(run, cria_jinja_as_text(run, call->self), jinja_text_of("\n"));
    const jinja_list lines = cria_jinja_split_lines(run, text, false);
    const bool first = cria_jinja_is_true(call->argument[1]),
               blank = cria_jinja_is_true(call->argument[2]);
    jinja_builder out = {0};
    for (size_t i = 0; i < lines.count; i++) {
        const jinja_text line = lines.items[i].text;
        if (i)
            cria_jinja_add_flagged(run, &out, jinja_text_of("\n"),
                                   jinja_flags_at(text, (size_t)(line.data - text.data) - 1));
        if (i ? blank || line.size > 0 : first) cria_jinja_add(run, &out, prefix);
        cria_jinja_add(run, &out, line);
    }
    return jinja_string_like(call->self, jinja_built(&out));
}

static jinja_value shorten(jinja_run *run, const jinja_call *call)
{
    const int64_t length = jinja_integer_or(run, call->argument[0], 255);
    const jinja_text end =
        cria_jinja_as_text(run, jinja_or_else(call->argument[2], jinja_word("...")));
    const int64_t end_length = (int64_t)cria_jinja_count_characters(run, end);
    if (length < end_length)
        cria_jinja_raise(run, "truncate: the length is less than that of the ending");
    if ((int64_t)cria_jinja_length(run, call->self) - length <=
        jinja_integer_or(run, call->argument[3], 5))
        return call->self;
    jinja_text text = cria_jinja_as_text(run, call->self);
    text = jinja_cut(text, 0, cria_jinja_offset_of(run, text, (size_t)(length - end_length)));
    const size_t space = cria_jinja_find_last(run, text, jinja_text_of(" "));
    if (!cria_jinja_is_true(call->argument[1]) && space != SIZE_MAX) text.size = space;
    return cria_jinja_operate(run, JINJA_ADD, jinja_string_like(call->self, text),
                              jinja_string_like(call->argument[2], end));
}

static jinja_value count_words(jinja_run *run, const jinja_call *call)
{
    const jinja_text text = cria_jinja_str(run, call->self);
    cria_jinja_spend(run, text.size / 4);
    int64_t count = 0;
    bool in_word = false;
    for (size_t at = 0; at < text.size;) {
        const int32_t code = cria_jinja_next_character(text, &at);
        const bool is_word = code == '_' || cria_jinja_is(code, JINJA_LETTER | JINJA_NUMERAL);
        count += is_word && !in_word;
        in_word = is_word;
    }
    return jinja_int(count);
}

static jinja_value encode_url(jinja_run *run, const jinja_call *call)
{
    if (call->self.kind == JINJA_DICT || jinja_has_list(call->self))
        cria_jinja_mismatch(run, "urlencode supports only scalars", call->self);
    const jinja_text text = cria_jinja_str(run, call->self);
    cria_jinja_spend(run, text.size);
    jinja_builder out = {0};
    for (size_t i = 0; i < text.size; i++) {
        const unsigned char byte = (unsigned char)text.data[i];
        char code[4] = {(char)byte};
        if (!isalnum(byte) && !(byte && strchr("_.-~/", byte)))
            snprintf(code, sizeof code, "%%%02X", byte);
        cria_jinja_add_flagged(run, &out, jinja_text_of(code), jinja_flags_at(text, i));
    }
    return jinja_string(jinja_built(&out));
}

static jinja_value to_json(jinja_run *run, const jinja_call *call)
{
    const bool indented = jinja_is_given(call->argument[1]);
    const jinja_text prefix = indented ? indentation(run, call->argument[1]) : (jinja_text){0};
    jinja_json_style style = {
        .ascii = cria_jinja_is_true(call->argument[0]),
        .sort_keys = cria_jinja_is_true(call->argument[3]),
        .indent = indented ? &prefix : NULL,
        .comma = jinja_text_of(indented ? "," : ", "),
        .colon = jinja_text_of(": "),
    };
    if (jinja_is_given(call->argument[2])) {
        const jinja_list separators = cria_jinja_iterate(run, call->argument[2]);
        if (separators.count != 2) cria_jinja_raise(run, "tojson needs two separators");
        style.comma = cria_jinja_as_text(run, separators.items[0]);
        style.colon = cria_jinja_as_text(run, separators.items[1]);
    }
    return jinja_string(cria_jinja_json(run, call->self, &style));
}

/* Each script's digits stand in a row, from its zero. */
static char ascii_of(int32_t code)
{
    if (!cria_jinja_is(code, JINJA_DIGIT)) return (char)(code > 0 && code < 0x80 ? code : '?');
    int value = 0;
    while (cria_jinja_is(code - value - 1, JINJA_DIGIT)) value++;
    return (char)('0' + value % 10);
}

/* The text of a number as C reads it: in ASCII, with no space around it and no underscores between
 * its digits. */
static char *numeral(jinja_run *run, jinja_text text)
{
    text = cria_jinja_strip(run, text, NULL, JINJA_BOTH);
    cria_jinja_spend(run, text.size / 4);
    char *out = cria_jinja_alloc(run, text.size + 1, 1);
    for (size_t at = 0, size = 0; at < text.size;) {
        const char letter = ascii_of(cria_jinja_next_character(text, &at));
        const bool separates = letter == '_' && size > 0 && at < text.size &&
                               isdigit((unsigned char)out[size - 1]) &&
                               isdigit((unsigned char)text.data[at]);
        if (!separates) out[size++] = letter;
    }
    return out;
}

/* Python's float(value); false if that would be an error. */
static bool convert_to_real(jinja_run *run, jinja_value value, double *out)
{
    if (jinja_is_number(value) || value.kind == JINJA_UNDEFINED) {
        *out = cria_jinja_as_real(run, value);
        return true;
    }
    if (value.kind != JINJA_STRING) return false;
    const char *text = numeral(run, value.text);
    char *end;
    *out = strtod(text, &end);
    return *text && !*end && !strpbrk(text, "xX(");
}

static jinja_value to_float(jinja_run *run, const jinja_call *call)
{
    double real;
    return convert_to_real(run, call->self, &real)
               ? jinja_float(real)
               : jinja_or_else(call->argument[0], jinja_float(0));
}

static jinja_value to_int(jinja_run *run, const jinja_call *call)
{
    if (jinja_is_integer(call->self)) return jinja_int(call->self.integer);
    const int64_t base = jinja_integer_or(run, call->argument[1], 10);
    if (base == 0) cria_jinja_unsupported(run, "int with base 0");
    if (call->self.kind == JINJA_STRING && base >= 2 && base <= 36) {
        char *text = numeral(run, call->self.text), *digits = text + (*text == '-' || *text == '+');
        if (*digits == '0' && tolower((unsigned char)digits[1]) == (base == 2   ? 'b'
                                                                    : base == 8 ? 'o'
                                                                                : '0'))
            digits[1] = '0';
        char *end;
        errno = 0;
        const int64_t integer = strtoll(text, &end, (int)base);
        if (*text && !*end && !errno) return jinja_int(integer);
    }
    double real;
    if (!convert_to_real(run, call->self, &real) || !isfinite(real))
        return jinja_or_else(call->argument[0], jinja_int(0));
    if (fabs(real) >= 0x1p63) cria_jinja_raise(run, "an integer does not fit in 64 bits");
    return jinja_int((int64_t)real);
}

static jinja_value absolute(jinja_run *run, const jinja_call *call)
{
    if (!jinja_is_integer(call->self))
        return jinja_float(fabs(cria_jinja_as_real(run, call->self)));
    return call->self.integer < 0 ? cria_jinja_negate(run, call->self)
                                  : jinja_int(call->self.integer);
}

static jinja_value round_number(jinja_run *run, const jinja_call *call)
{
    const double real = cria_jinja_as_real(run, call->self);
    const int64_t digits =
        cria_jinja_as_integer(run, jinja_or_else(call->argument[0], jinja_int(0)));
    const double scale = pow(10, (double)digits);
    const jinja_text method =
        cria_jinja_as_text(run, jinja_or_else(call->argument[1], jinja_word("common")));
    if (jinja_text_is(method, "ceil")) return jinja_float(ceil(real * scale) / scale + 0.0);
    if (jinja_text_is(method, "floor")) return jinja_float(floor(real * scale) / scale);
    if (!jinja_text_is(method, "common"))
        cria_jinja_raise(run, "round: the method must be common, ceil or floor");
    if (digits < 0) {
        const double unit = pow(10, -(double)digits), rounded = nearbyint(real / unit) * unit;
        return jinja_is_integer(call->self) && fabs(rounded) < 0x1p63 ? jinja_int((int64_t)rounded)
                                                                      : jinja_float(rounded);
    }
    if (jinja_is_integer(call->self)) return jinja_int(call->self.integer);
    char text[400]; /* printf rounds the exact binary value, as Python does. */
    snprintf(text, sizeof text, "%.*f", (int)CRIA_MIN(digits, 60), real);
    return jinja_float(strtod(text, NULL));
}

const jinja_builtin cria_jinja_filters[] = {
    {"abs", absolute, "", 0},
    {"attr", property, "name", 0},
    {"capitalize", change_case, "", JINJA_CAPITALIZE},
    {"center", center, "width?", 0},
    {"d", fallback, "default_value? boolean?", 0},
    {"default", fallback, "default_value? boolean?", 0},
    {"e", escape, "", false},
    {"escape", escape, "", false},
    {"float", to_float, "default?", 0},
    {"forceescape", escape, "", true},
    {"format", format, NULL, 0},
    {"indent", indent, "width? first? blank?", 0},
    {"int", to_int, "default? base?", 0},
    {"lower", change_case, "", JINJA_LOWER},
    {"replace", replace, "old new count?", 0},
    {"round", round_number, "precision? method?", 0},
    {"safe", mark_safe, "", 0},
    {"string", to_string, "", 0},
    {"title", change_case, "", JINJA_TITLE_FILTER},
    {"tojson", to_json, "ensure_ascii? indent? separators? sort_keys?", 0},
    {"trim", trim, "chars?", 0},
    {"truncate", shorten, "length? killwords? end? leeway?", 0},
    {"upper", change_case, "", JINJA_UPPER},
    {"urlencode", encode_url, "", 0},
    {"wordcount", count_words, "", 0},
    {0},
};
