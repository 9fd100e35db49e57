/* Values as text: Python's str and repr, and json.dumps. Escapes keep the flags of their source. */
#include <inttypes.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <utf8proc.h>

#include "chat/jinja/value.h"

/* The fewest digits that read back as the same number. */
static void add_float(jinja_run *run, jinja_builder *out, double real)
{
    char text[40];
    int decimals = 0;
    for (; decimals <= 16; decimals++) {
        snprintf(text, sizeof text, "%.*e", decimals, real);
        if (!isfinite(real) || strtod(text, NULL) == real) break;
        /* Above a power of two, numbers lie further apart, so the farther rounding may do. */
        char *last = strchr(text, 'e') - 1;
        if (*last < '9' && ++*last && strtod(text, NULL) == real) break;
    }
    cria_jinja_spend(run, 8 * (size_t)decimals);
    const long exponent = isfinite(real) ? strtol(strchr(text, 'e') + 1, NULL, 10) : LONG_MAX;
    if (exponent >= -4 && exponent < 16)
        snprintf(text, sizeof text, "%.*f", (int)CRIA_MAX(decimals - exponent, 1), real);
    jinja_put(run, out, isnan(real) ? "nan" : text);
}

static void add_integer(jinja_run *run, jinja_builder *out, int64_t integer)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, integer);
    jinja_put(run, out, text);
}

typedef enum quoting { PYTHON, JSON, JSON_ASCII } quoting;

static bool is_printable(int32_t code)
{
    if (code < 0x80) return code >= ' ' && code < 0x7f;
    const utf8proc_category_t category = utf8proc_category(code);
    return category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS;
}

/* Writes how `code` is escaped, or returns false if it stands for itself. */
static bool escape(char out[16], int32_t code, char quote, quoting style)
{
    static const char letters[' '] = {
        ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't', ['\b'] = 'b', ['\f'] = 'f'};
    const unsigned point = (unsigned)code, beyond = point - 0x10000;
    if (code == quote || code == '\\') snprintf(out, 16, "\\%c", code);
    else if (style == PYTHON ? is_printable(code) : code >= ' ' && (style == JSON || code < 0x7f))
        return false;
    else if (code < ' ' && letters[code] && (style != PYTHON || (code != '\b' && code != '\f')))
        snprintf(out, 16, "\\%c", letters[code]);
    else if (style == PYTHON && code < 0x100) snprintf(out, 16, "\\x%02x", point);
    else if (code < 0x10000) snprintf(out, 16, "\\u%04x", point);
    else if (style == PYTHON) snprintf(out, 16, "\\U%08x", point);
    else
        snprintf(out, 16, "\\u%04x\\u%04x", 0xd800 + (beyond >> 10 & 0x3ff),
                 0xdc00 + (beyond & 0x3ff));
    return true;
}

static void add_quoted(jinja_run *run, jinja_builder *out, jinja_text text, quoting style)
{
    const bool single = style == PYTHON &&
                        (!memchr(text.data, '\'', text.size) || memchr(text.data, '"', text.size));
    const char *quote = single ? "'" : "\"";
    jinja_put(run, out, quote);
    size_t copied = 0;
    for (size_t at = 0; at < text.size;) {
        const size_t begin = at;
        char escaped[16];
        if (!escape(escaped, cria_jinja_next_character(text, &at), *quote, style)) continue;
        cria_jinja_add(run, out, jinja_cut(text, copied, begin));
        cria_jinja_add_flagged(run, out, jinja_text_of(escaped), jinja_flags_at(text, begin));
        copied = at;
    }
    cria_jinja_add(run, out, jinja_cut(text, copied, text.size));
    jinja_put(run, out, quote);
}

static void add_repr(jinja_run *run, jinja_builder *out, jinja_value value);

static void add_list_repr(jinja_run *run, jinja_builder *out, jinja_value value)
{
    const jinja_list *list = value.list;
    if (list->label) jinja_put(run, out, list->label);
    else if (value.kind == JINJA_RANGE) cria_jinja_unsupported(run, "printing a slice of a range");
    if (value.kind == JINJA_RANGE) return;
    jinja_put(run, out, value.kind == JINJA_TUPLE ? "(" : list->label ? "([" : "[");
    for (size_t i = 0; i < list->count; i++) {
        if (i) jinja_put(run, out, ", ");
        add_repr(run, out, list->items[i]);
    }
    if (value.kind == JINJA_TUPLE) jinja_put(run, out, list->count == 1 ? ",)" : ")");
    else jinja_put(run, out, list->label ? "])" : "]");
}

static void add_dict_repr(jinja_run *run, jinja_builder *out, jinja_value value)
{
    jinja_put(run, out, value.kind == JINJA_NAMESPACE ? "<Namespace {" : "{");
    for (size_t i = 0; i < value.dict->count; i++) {
        if (i) jinja_put(run, out, ", ");
        add_repr(run, out, value.dict->entries[i].key);
        jinja_put(run, out, ": ");
        add_repr(run, out, value.dict->entries[i].value);
    }
    jinja_put(run, out, value.kind == JINJA_NAMESPACE ? "}>" : "}");
}

static void add_repr(jinja_run *run, jinja_builder *out, jinja_value value)
{
    cria_jinja_enter(run);
    switch (value.kind) {
    case JINJA_UNDEFINED: jinja_put(run, out, "Undefined"); break;
    case JINJA_NONE: jinja_put(run, out, "None"); break;
    case JINJA_BOOL: jinja_put(run, out, value.integer ? "True" : "False"); break;
    case JINJA_INT: add_integer(run, out, value.integer); break;
    case JINJA_FLOAT: add_float(run, out, value.real); break;
    case JINJA_STRING:
        if (value.safe) jinja_put(run, out, "Markup(");
        add_quoted(run, out, value.text, PYTHON);
        if (value.safe) jinja_put(run, out, ")");
        break;
    case JINJA_LIST:
    case JINJA_TUPLE:
    case JINJA_RANGE:
    case JINJA_VIEW: add_list_repr(run, out, value); break;
    case JINJA_DICT:
    case JINJA_NAMESPACE: add_dict_repr(run, out, value); break;
    default: cria_jinja_mismatch(run, "printing needs plain data", value);
    }
    jinja_leave(run);
}

jinja_text cria_jinja_repr(jinja_run *run, jinja_value value)
{
    jinja_builder out = {0};
    add_repr(run, &out, value);
    return jinja_built(&out);
}

jinja_text cria_jinja_str(jinja_run *run, jinja_value value)
{
    if (value.kind == JINJA_STRING) return value.text;
    if (value.kind == JINJA_UNDEFINED || value.kind == JINJA_ABSENT) return jinja_text_of("");
    return cria_jinja_repr(run, value);
}

typedef struct json_writer {
    jinja_run *run;
    const jinja_json_style *style;
    jinja_builder out;
    int level;
} json_writer;

static void add_json(json_writer *writer, jinja_value value);

static void start_line(json_writer *writer)
{
    if (!writer->style->indent) return;
    jinja_put(writer->run, &writer->out, "\n");
    cria_jinja_repeat(writer->run, &writer->out, *writer->style->indent, writer->level);
}

static void add_json_key(json_writer *writer, jinja_value key)
{
    const bool bare = key.kind == JINJA_NONE || jinja_is_number(key);
    if (!bare && key.kind != JINJA_STRING)
        cria_jinja_mismatch(writer->run, "a JSON key must be a scalar", key);
    if (bare) jinja_put(writer->run, &writer->out, "\"");
    add_json(writer, key);
    if (bare) jinja_put(writer->run, &writer->out, "\"");
    cria_jinja_add(writer->run, &writer->out, writer->style->colon);
}

static void add_json_container(json_writer *writer, jinja_value value)
{
    jinja_run *run = writer->run;
    const bool is_dict = value.kind == JINJA_DICT;
    const size_t count = is_dict ? value.dict->count : value.list->count;
    jinja_entry *entries = is_dict ? value.dict->entries : NULL;
    if (entries && writer->style->sort_keys) {
        entries =
            memcpy(cria_jinja_alloc(run, count, sizeof *entries), entries, count * sizeof *entries);
        cria_jinja_sort(run, entries, count, false);
    }
    jinja_put(run, &writer->out, is_dict ? "{" : "[");
    writer->level++;
    for (size_t i = 0; i < count; i++) {
        if (i) cria_jinja_add(run, &writer->out, writer->style->comma);
        start_line(writer);
        if (entries) add_json_key(writer, entries[i].key);
        add_json(writer, entries ? entries[i].value : value.list->items[i]);
    }
    writer->level--;
    if (count) start_line(writer);
    jinja_put(run, &writer->out, is_dict ? "}" : "]");
}

static void add_json(json_writer *writer, jinja_value value)
{
    jinja_run *run = writer->run;
    jinja_builder *out = &writer->out;
    cria_jinja_enter(run);
    switch (value.kind) {
    case JINJA_NONE: jinja_put(run, out, "null"); break;
    case JINJA_BOOL: jinja_put(run, out, value.integer ? "true" : "false"); break;
    case JINJA_INT: add_integer(run, out, value.integer); break;
    case JINJA_FLOAT:
        if (isfinite(value.real)) add_float(run, out, value.real);
        else if (isnan(value.real)) jinja_put(run, out, "NaN");
        else jinja_put(run, out, value.real < 0 ? "-Infinity" : "Infinity");
        break;
    case JINJA_STRING:
        add_quoted(run, out, value.text, writer->style->ascii ? JSON_ASCII : JSON);
        break;
    case JINJA_LIST:
    case JINJA_TUPLE:
    case JINJA_DICT: add_json_container(writer, value); break;
    default: cria_jinja_mismatch(run, "tojson needs plain data", value);
    }
    jinja_leave(run);
}

jinja_text cria_jinja_json(jinja_run *run, jinja_value value, const jinja_json_style *style)
{
    json_writer writer = {.run = run, .style = style};
    add_json(&writer, value);
    return jinja_built(&writer.out);
}
