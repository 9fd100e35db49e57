#include "chat/syntax/cursor.h"

#include <string.h>

#include "base/memory.h"

static cria_text since(const cria_cursor *in, size_t begin)
{
    return (cria_text){in->text.data + begin, in->at - begin};
}

bool cria_cursor_at_end(cria_cursor *in)
{
    in->starved |= in->at == in->text.size;
    return in->at == in->text.size;
}

int cria_cursor_peek(cria_cursor *in)
{
    return cria_cursor_at_end(in) ? -1 : (unsigned char)in->text.data[in->at];
}

bool cria_cursor_sees(cria_cursor *in, const char *string)
{
    const size_t size = strlen(string), left = in->text.size - in->at;
    if (memcmp(in->text.data + in->at, string, CRIA_MIN(size, left)) != 0) return false;
    in->starved |= left < size;
    return left >= size;
}

bool cria_cursor_take(cria_cursor *in, const char *string)
{
    const bool seen = cria_cursor_sees(in, string);
    if (seen) in->at += strlen(string);
    return seen;
}

cria_text cria_cursor_skip_space(cria_cursor *in)
{
    const size_t begin = in->at;
    while (cria_is_blank(cria_cursor_peek(in))) in->at++;
    return since(in, begin);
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
    return since(in, begin);
}

bool cria_cursor_take_until(cria_cursor *in, const char *closer, cria_text *out)
{
    const char *rest = in->text.data + in->at;
    const char *match = memmem(rest, in->text.size - in->at, closer, strlen(closer));
    in->starved |= !match;
    if (!match) return false;
    *out = (cria_text){rest, (size_t)(match - rest)};
    in->at += out->size + strlen(closer);
    return true;
}

bool cria_cursor_take_value(cria_cursor *in, const char *closer, const char *next, const char *last,
                            cria_text *out)
{
    const char *begin = in->text.data + in->at;
    for (cria_text piece; cria_cursor_take_until(in, closer, &piece);) {
        cria_cursor_skip_space(in);
        if (!cria_cursor_sees(in, next) && !cria_cursor_sees(in, last) && !cria_cursor_at_end(in))
            continue;
        *out = (cria_text){begin, (size_t)(piece.data + piece.size - begin)};
        return true;
    }
    return false;
}

cria_text cria_trim_blanks(cria_text text)
{
    while (text.size > 0 && cria_is_blank(text.data[text.size - 1])) text.size--;
    while (text.size > 0 && cria_is_blank(text.data[0]))
        text = (cria_text){text.data + 1, text.size - 1};
    return text;
}
