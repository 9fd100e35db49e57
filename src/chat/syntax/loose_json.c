#include "chat/syntax/loose_json.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "base/limits.h"
#include "base/macros.h"

static void add_escaped(cria_buffer *out, unsigned char byte)
{
    static const char letters[' '] = {
        ['\b'] = 'b', ['\f'] = 'f', ['\n'] = 'n', ['\r'] = 'r', ['\t'] = 't'};
    if (byte == '"' || byte == '\\') cria_buffer_printf(out, "\\%c", byte);
    else if (byte >= ' ') cria_buffer_add_byte(out, (char)byte);
    else if (letters[byte]) cria_buffer_printf(out, "\\%c", letters[byte]);
    else cria_buffer_printf(out, "\\u%04x", byte);
}

void cria_loose_add_string(cria_buffer *out, cria_text text)
{
    cria_buffer_add_byte(out, '"');
    for (size_t i = 0; i < text.size; i++) add_escaped(out, (unsigned char)text.data[i]);
    cria_buffer_add_byte(out, '"');
}

/* Takes \uXXXX, or nothing and returns -1. */
static long take_code_unit(cria_cursor *in)
{
    const size_t begin = in->at;
    char digits[5] = {0};
    const bool escaped = cria_cursor_take(in, "\\u");
    for (int i = 0; escaped && i < 4 && isxdigit(cria_cursor_peek(in)); i++)
        digits[i] = in->text.data[in->at++];
    if (digits[3]) return strtol(digits, NULL, 16);
    in->at = begin;
    return -1;
}

/* At a backslash. */
static void copy_escape(cria_cursor *in, cria_buffer *out)
{
    const size_t begin = in->at;
    const long unit = take_code_unit(in);
    if (unit >= 0xd800 && unit < 0xe000) {
        const long low = unit < 0xdc00 ? take_code_unit(in) : -1;
        if (low < 0xdc00 || low >= 0xe000) { /* Half a pair is no character. */
            in->at = begin + strlen("\\uXXXX");
            cria_buffer_add_string(out, "\\ufffd");
            return;
        }
    } else if (unit < 0) {
        in->at++;
        const int letter = cria_cursor_peek(in);
        if (letter <= 0 || !strchr("\"\\/bfnrt", letter)) {
            cria_buffer_add_string(out, cria_cursor_take(in, "'") ? "'" : "\\\\");
            return;
        }
        in->at++;
    }
    cria_buffer_add(out, in->text.data + begin, in->at - begin);
}

bool cria_loose_sees_quote(cria_cursor *in)
{
    return cria_cursor_sees(in, "\"") || cria_cursor_sees(in, "'") ||
           cria_cursor_sees(in, CRIA_GEMMA_QUOTE);
}

static bool read_string(cria_cursor *in, cria_buffer *out)
{
    if (cria_cursor_take(in, CRIA_GEMMA_QUOTE)) {
        cria_text text;
        if (!cria_cursor_take_until(in, CRIA_GEMMA_QUOTE, &text)) return false;
        cria_loose_add_string(out, text);
        return true;
    }
    const char quote = in->text.data[in->at++];
    cria_buffer_add_byte(out, '"');
    for (int byte; (byte = cria_cursor_peek(in)) != quote;) {
        if (byte < 0) return false;
        if (byte == '\\') copy_escape(in, out);
        else add_escaped(out, (unsigned char)in->text.data[in->at++]);
    }
    in->at++;
    cria_buffer_add_byte(out, '"');
    return true;
}

static bool take_digits(cria_cursor *in)
{
    const size_t begin = in->at;
    while (isdigit(cria_cursor_peek(in))) in->at++;
    return in->at > begin;
}

static bool is_number(cria_text word)
{
    cria_cursor in = {.text = word};
    cria_cursor_take(&in, "-");
    if (!cria_cursor_take(&in, "0") && !take_digits(&in)) return false;
    if (cria_cursor_take(&in, ".") && !take_digits(&in)) return false;
    if (cria_cursor_take(&in, "e") || cria_cursor_take(&in, "E")) {
        if (!cria_cursor_take(&in, "+")) cria_cursor_take(&in, "-");
        if (!take_digits(&in)) return false;
    }
    return cria_cursor_at_end(&in);
}

bool cria_loose_scalar(cria_text word, cria_buffer *out)
{
    static const char *const spellings[][2] = {
        {"true", "True"}, {"false", "False"}, {"null", "None"}};
    for (size_t i = 0; i < CRIA_COUNT(spellings); i++) {
        if (!cria_text_is(word, spellings[i][0]) && !cria_text_is(word, spellings[i][1])) continue;
        cria_buffer_add_string(out, spellings[i][0]);
        return true;
    }
    if (!is_number(word)) return false;
    cria_buffer_add(out, word.data, word.size);
    return true;
}

static cria_text take_bare(cria_cursor *in, const char *stops)
{
    const cria_text word = cria_trim_blanks(cria_cursor_take_word(in, stops));
    in->at = (size_t)(word.data - in->text.data) + word.size;
    return word;
}

static bool read_key(cria_cursor *in, cria_buffer *out)
{
    if (cria_loose_sees_quote(in)) return read_string(in, out);
    const cria_text word = take_bare(in, ":,{}[]<\"");
    cria_loose_add_string(out, word);
    return word.size > 0;
}

static void copy_space(cria_cursor *in, cria_buffer *out)
{
    const cria_text space = cria_cursor_skip_space(in);
    cria_buffer_add(out, space.data, space.size);
}

static bool copy(cria_cursor *in, cria_buffer *out, const char *symbol)
{
    copy_space(in, out);
    if (!cria_cursor_take(in, symbol)) return false;
    cria_buffer_add_string(out, symbol);
    return true;
}

/* After a long value, models forget what they have opened. */
static bool copy_closer(cria_cursor *in, cria_buffer *out, const char *closer)
{
    if (copy(in, out, closer)) return true;
    if (!in->ending) return false;
    in->repaired |= cria_cursor_at_end(in);
    cria_buffer_add_string(out, closer);
    return cria_cursor_at_end(in) || cria_cursor_sees(in, in->ending) ||
           cria_cursor_sees(in, in->next) || (*closer == ']' && cria_cursor_sees(in, "}"));
}

static bool read_value(cria_cursor *in, cria_buffer *out, int depth);

static bool read_members(cria_cursor *in, cria_buffer *out, const char *closer, int depth)
{
    if (depth >= CRIA_MAX_JSON_DEPTH) return false;
    while (!copy(in, out, closer)) {
        if (*closer == '}' && !(read_key(in, out) && copy(in, out, ":"))) return false;
        copy_space(in, out);
        if (!read_value(in, out, depth + 1)) return false;
        if (!copy(in, out, ",")) return copy_closer(in, out, closer);
        const size_t comma = out->size - 1;
        copy_space(in, out);
        const bool next_call = depth == 0 && in->ending && cria_cursor_sees(in, "{");
        if ((next_call || cria_cursor_sees(in, closer)) && !out->failed)
            cria_buffer_truncate(out, comma);
        if (!next_call) continue;
        cria_buffer_add_string(out, closer);
        break;
    }
    return true;
}

static bool read_value(cria_cursor *in, cria_buffer *out, int depth)
{
    if (copy(in, out, "{")) return read_members(in, out, "}", depth);
    if (copy(in, out, "[")) return read_members(in, out, "]", depth);
    if (cria_loose_sees_quote(in)) return read_string(in, out);
    const cria_text word = take_bare(in, ",{}[]<\"");
    if (!cria_loose_scalar(word, out)) cria_loose_add_string(out, word);
    return word.size > 0;
}

bool cria_loose_value(cria_cursor *in, cria_buffer *out)
{
    return read_value(in, out, 1);
}

bool cria_loose_object(cria_cursor *in, cria_buffer *out)
{
    cria_cursor_skip_space(in);
    return cria_cursor_sees(in, "{") && read_value(in, out, 0);
}

bool cria_loose_text(cria_cursor *in, cria_buffer *out)
{
    cria_buffer quoted = {0};
    json_t *string = NULL;
    const bool read = read_key(in, &quoted);
    if (read && (quoted.failed ||
                 cria_json_parse(&string, cria_buffer_text(&quoted), "", NULL) == CRIA_NO_MEMORY))
        out->failed = true;
    const bool ok = json_is_string(string);
    if (ok) cria_buffer_add(out, json_string_value(string), json_string_length(string));
    json_decref(string);
    cria_buffer_free(&quoted);
    return ok;
}
