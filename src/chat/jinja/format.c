/* Python's two kinds of string formatting: `%` and str.format. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "chat/jinja/value.h"

enum { MAX_PRECISION = 100 };

typedef struct field {
    jinja_text fill;
    char align, sign, grouping, type; /* 0 if not given. */
    int64_t width, precision;         /* The precision is -1 if not given. */
} field;

typedef struct cursor {
    jinja_text text;
    size_t at;
} cursor;

/* Takes the next byte if it is one of `choices`. */
static char take(cursor *in, const char *choices)
{
    if (in->at == in->text.size || !in->text.data[in->at] ||
        !strchr(choices, in->text.data[in->at]))
        return 0;
    return in->text.data[in->at++];
}

static int64_t take_number(cursor *in)
{
    int64_t number = 0;
    for (char digit; (digit = take(in, "0123456789"));)
        number = CRIA_MIN(number * 10 + digit - '0', INT32_MAX);
    return number;
}

static jinja_text take_until(cursor *in, const char *stops)
{
    const size_t begin = in->at;
    while (in->at < in->text.size &&
           !(in->text.data[in->at] && strchr(stops, in->text.data[in->at])))
        in->at++;
    return jinja_cut(in->text, begin, in->at);
}

/* Writes the number without its sign. */
static void write_digits(jinja_run *run, char *out, size_t size, jinja_value number,
                         const field *how)
{
    const int precision = how->precision < 0 ? 6 : (int)how->precision;
    const double real = fabs(cria_jinja_as_real(run, number));
    if (strchr("dxXo", how->type)) {
        const int64_t integer = cria_jinja_as_integer(run, number);
        const uint64_t magnitude = integer < 0 ? -(uint64_t)integer : (uint64_t)integer;
        if (how->type == 'd') snprintf(out, size, "%" PRIu64, magnitude);
        else if (how->type == 'o') snprintf(out, size, "%" PRIo64, magnitude);
        else snprintf(out, size, "%" PRIx64, magnitude);
    } else if (how->type == '%') snprintf(out, size, "%.*f%%", precision, 100 * real);
    else if (tolower(how->type) == 'f') snprintf(out, size, "%.*f", precision, real);
    else if (tolower(how->type) == 'e') snprintf(out, size, "%.*e", precision, real);
    else if (tolower(how->type) == 'g') snprintf(out, size, "%.*g", precision, real);
    else if (how->type != 'r')
        cria_jinja_raise(run, "the format type '%c' is not supported", how->type);
    else {
        const jinja_text shortest = cria_jinja_repr(run, jinja_float(real));
        snprintf(out, size, "%.*s", (int)shortest.size, shortest.data);
    }
    for (; isupper(how->type) && *out; out++) *out = (char)toupper(*out);
}

static void add_aligned(jinja_run *run, jinja_builder *out, jinja_text sign, jinja_text body,
                        const field *how)
{
    const int64_t missing =
        how->width - (int64_t)(sign.size + cria_jinja_count_characters(run, body));
    const int64_t before = how->align == '>' ? missing : how->align == '^' ? missing / 2 : 0;
    cria_jinja_repeat(run, out, how->fill, before);
    cria_jinja_add(run, out, sign);
    if (how->align == '=') cria_jinja_repeat(run, out, how->fill, missing);
    cria_jinja_add(run, out, body);
    if (how->align != '=') cria_jinja_repeat(run, out, how->fill, missing - before);
}

static void add_number(jinja_run *run, jinja_builder *out, jinja_value number, const field *how)
{
    const bool is_integral = strchr("dxXo", how->type);
    if (how->precision > (is_integral || how->type == 'r' ? -1 : MAX_PRECISION) ||
        (how->grouping && (how->align == '=' || (is_integral && how->type != 'd'))))
        cria_jinja_unsupported(run, "a format with that precision or grouping");
    char digits[MAX_PRECISION + 400];
    write_digits(run, digits, sizeof digits, number, how);
    jinja_builder body = {0};
    const size_t whole = how->grouping ? strspn(digits, "0123456789") : 0;
    for (size_t i = 0; digits[i]; i++) {
        if (i > 0 && i < whole && (whole - i) % 3 == 0)
            cria_jinja_add_character(run, &body, how->grouping, 0);
        cria_jinja_add_character(run, &body, digits[i], 0);
    }
    const bool negative = signbit(cria_jinja_as_real(run, number));
    const char *sign = negative ? "-" : how->sign == '+' ? "+" : how->sign == ' ' ? " " : "";
    add_aligned(run, out, jinja_text_of(sign), jinja_built(&body), how);
}

static void add_text(jinja_run *run, jinja_builder *out, jinja_text text, const field *how)
{
    if (how->precision >= 0)
        text = jinja_cut(text, 0, cria_jinja_offset_of(run, text, (size_t)how->precision));
    add_aligned(run, out, jinja_text_of(""), text, how);
}

/* Formats by what follows the percent sign and the key. */
static void add_percent_field(jinja_run *run, jinja_builder *out, cursor *in, jinja_value value)
{
    field how = {.fill = jinja_text_of(" "), .align = '>'};
    bool zeros = false;
    for (char flag; (flag = take(in, "-+ 0"));) {
        if (flag == '-') how.align = '<';
        else if (flag == '0') zeros = true;
        else if (how.sign != '+') how.sign = flag;
    }
    how.width = take_number(in);
    how.precision = take(in, ".") ? take_number(in) : -1;
    how.type = take(in, "srdixXofFeEgG");
    if (!how.type) cria_jinja_raise(run, "a %% format has a type that is not supported");
    if (how.type == 's' || how.type == 'r') {
        add_text(run, out, (how.type == 's' ? cria_jinja_str : cria_jinja_repr)(run, value), &how);
        return;
    }
    if (how.type == 'i') how.type = 'd';
    if (how.type == 'd' && value.kind == JINJA_FLOAT && fabs(value.real) < 0x1p63)
        value = jinja_int((int64_t)value.real);
    if (zeros && how.align == '>') {
        how.align = '=';
        how.fill = jinja_text_of("0");
    }
    add_number(run, out, value, &how);
}

jinja_text cria_jinja_format_percent(jinja_run *run, jinja_text format, jinja_value values)
{
    const jinja_list list =
        values.kind == JINJA_TUPLE ? *values.list : (jinja_list){.items = &values, .count = 1};
    jinja_builder out = {0};
    size_t used = 0;
    for (cursor in = {format, 0};;) {
        cria_jinja_add(run, &out, take_until(&in, "%"));
        if (!take(&in, "%")) break;
        if (take(&in, "%")) {
            cria_jinja_add(run, &out, jinja_cut(format, in.at - 1, in.at));
        } else if (values.kind == JINJA_DICT && take(&in, "(")) {
            const jinja_text key = take_until(&in, ")");
            const jinja_value *value = cria_jinja_lookup(run, values.dict, jinja_string(key));
            if (!value || !take(&in, ")"))
                cria_jinja_raise(run, "the format needs '%.*s'", JINJA_SHOW(key));
            add_percent_field(run, &out, &in, *value);
        } else {
            if (used == list.count) cria_jinja_raise(run, "the format needs more values");
            add_percent_field(run, &out, &in, list.items[used++]);
        }
    }
    if (used < list.count && values.kind != JINJA_DICT && values.kind != JINJA_LIST)
        cria_jinja_raise(run, "the format does not use all of its values");
    return jinja_built(&out);
}

/* [[fill]align][sign][0][width][grouping][.precision][type] */
static field read_specification(jinja_run *run, jinja_text text, bool is_number)
{
    field how = {.fill = jinja_text_of(" ")};
    cursor in = {text, cria_jinja_offset_of(run, text, 1)};
    const jinja_text fill = jinja_cut(text, 0, in.at);
    how.align = take(&in, "<>^=");
    const bool has_fill = how.align != 0;
    if (has_fill) {
        how.fill = fill;
    } else {
        in.at = 0;
        how.align = take(&in, "<>^=");
    }
    how.sign = take(&in, "+- ");
    const bool zeros = take(&in, "0");
    if (zeros && !has_fill) how.fill = jinja_text_of("0");
    if (!how.align) how.align = (char)(!is_number ? '<' : zeros ? '=' : '>');
    how.width = take_number(&in);
    how.grouping = take(&in, ",_");
    how.precision = take(&in, ".") ? take_number(&in) : -1;
    how.type = take(&in, is_number ? "dxXofFeEgG%" : "s");
    if (in.at < text.size)
        cria_jinja_raise(run, "the format '%.*s' is not supported here", JINJA_SHOW(text));
    return how;
}

static jinja_value index_or_name(jinja_text text)
{
    cursor in = {text, 0};
    const int64_t index = take_number(&in);
    return in.at == text.size ? jinja_int(index) : jinja_string(text);
}

static jinja_value take_field_value(jinja_run *run, cursor *in, jinja_list values,
                                    const jinja_dict *named, size_t *next)
{
    const jinja_text name = take_until(in, ".[!:}");
    const jinja_value key = name.size ? index_or_name(name) : jinja_int((int64_t)(*next)++);
    const jinja_value *found = NULL;
    if (key.kind == JINJA_STRING) found = cria_jinja_lookup(run, named, key);
    else if ((size_t)key.integer < values.count) found = &values.items[key.integer];
    if (!found) cria_jinja_raise(run, "the format has no value for {%.*s}", JINJA_SHOW(name));

    jinja_value value = *found;
    for (char step; (step = take(in, ".["));) {
        if (step == '.') value = cria_jinja_attribute(run, value, take_until(in, ".[!:}"));
        else value = cria_jinja_item(run, value, index_or_name(take_until(in, "]")));
        take(in, "]");
    }
    if (take(in, "!"))
        value =
            jinja_string((take(in, "rs") == 'r' ? cria_jinja_repr : cria_jinja_str)(run, value));
    return value;
}

static void add_brace_field(jinja_run *run, jinja_builder *out, cursor *in, jinja_value value)
{
    const jinja_text specification = take(in, ":") ? take_until(in, "{}") : jinja_text_of("");
    if (!take(in, "}")) cria_jinja_raise(run, "a format field is nested or not closed");
    const bool is_number = jinja_is_number(value) && specification.size > 0;
    field how = read_specification(run, specification, is_number);
    if (!how.type) how.type = value.kind == JINJA_FLOAT ? 'r' : 'd';
    if (is_number) add_number(run, out, value, &how);
    else add_text(run, out, cria_jinja_str(run, value), &how);
}

jinja_text cria_jinja_format_braces(jinja_run *run, jinja_text format, jinja_list values,
                                    const jinja_dict *named)
{
    jinja_builder out = {0};
    size_t next = 0;
    for (cursor in = {format, 0};;) {
        cria_jinja_add(run, &out, take_until(&in, "{}"));
        const char brace[] = {take(&in, "{}"), 0};
        if (!*brace) return jinja_built(&out);
        if (take(&in, brace)) cria_jinja_add(run, &out, jinja_cut(format, in.at - 1, in.at));
        else if (*brace == '}') cria_jinja_raise(run, "a format has a lone '}'");
        else add_brace_field(run, &out, &in, take_field_value(run, &in, values, named, &next));
    }
}
