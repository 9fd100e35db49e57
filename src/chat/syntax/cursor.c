#include "chat/syntax/cursor.h"

#include <string.h>

#include "base/macros.h"

cria_text cria_cursor_since(const cria_cursor *in, size_t begin)
{
    return (cria_text){in->text.data + begin, in->at - begin};
}

bool cria_cursor_at_end(cria_cursor *in)
{
    in->needs_more |= in->at == in->text.size;
    return in->at == in->text.size;
}

int cria_cursor_peek(cria_cursor *in)
{
    return cria_cursor_at_end(in) ? -1 : (unsigned char)in->text.data[in->at];
}

/* Whether the markers that `wanted` names were written as tokens, as far as the text has come. */
static bool has_tokens(const cria_cursor *in, cria_text wanted)
{
    cria_text rest = wanted, before;
    while (cria_marker_next(in->tokenizer, &rest, &before) >= 0) {
        const size_t at = in->at + (size_t)(before.data - wanted.data) + before.size;
        if (at < in->text.size && !in->is_token[at]) return false;
    }
    return true;
}

bool cria_cursor_sees(cria_cursor *in, const char *string)
{
    const size_t size = string ? strlen(string) : 0, left = in->text.size - in->at;
    if (!size || memcmp(in->text.data + in->at, string, CRIA_MIN(size, left)) != 0 ||
        !has_tokens(in, (cria_text){string, size}))
        return false;
    in->needs_more |= left < size;
    return left >= size;
}

bool cria_cursor_take(cria_cursor *in, const char *string)
{
    const bool seen = cria_cursor_sees(in, string);
    if (seen) in->at += strlen(string);
    return seen;
}

bool cria_cursor_take_spelt(cria_cursor *in, const char *string)
{
    const cria_tokenizer *tokenizer = in->tokenizer;
    in->tokenizer = NULL;
    const bool seen = cria_cursor_take(in, string);
    in->tokenizer = tokenizer;
    return seen;
}

cria_text cria_cursor_skip_space(cria_cursor *in)
{
    const size_t begin = in->at;
    while (cria_is_blank(cria_cursor_peek(in))) in->at++;
    return cria_cursor_since(in, begin);
}

bool cria_cursor_expect(cria_cursor *in, const char *string)
{
    cria_cursor_skip_space(in);
    return cria_cursor_take(in, string);
}

cria_text cria_cursor_take_word(cria_cursor *in, const char *stops)
{
    const size_t begin = in->at;
    for (int byte; (byte = cria_cursor_peek(in)) >= ' ' && !strchr(stops, byte);) in->at++;
    return cria_cursor_since(in, begin);
}

bool cria_cursor_take_until(cria_cursor *in, const char *closer, cria_text *out)
{
    const size_t begin = in->at;
    cria_cursor_seek(in, closer);
    *out = cria_cursor_since(in, begin);
    return cria_cursor_take(in, closer);
}

bool cria_cursor_seek(cria_cursor *in, const char *string)
{
    const char *data = in->text.data;
    for (const char *match;
         (match = memmem(data + in->at, in->text.size - in->at, string, strlen(string)));
         in->at++) {
        in->at = (size_t)(match - data);
        if (cria_cursor_sees(in, string)) return true;
    }
    in->at = in->text.size;
    in->needs_more = true;
    return false;
}

bool cria_cursor_awaits(cria_cursor *in, const char *string)
{
    const size_t begin = in->at;
    const bool seen = cria_cursor_expect(in, string);
    in->at = begin;
    return seen;
}

cria_text cria_trim_blanks(cria_text text)
{
    while (text.size > 0 && cria_is_blank(text.data[text.size - 1])) text.size--;
    while (text.size > 0 && cria_is_blank(text.data[0]))
        text = (cria_text){text.data + 1, text.size - 1};
    return text;
}

bool cria_same_text(cria_text a, cria_text b)
{
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}
