/* Reads output that may not all have arrived. Whatever depends on bytes beyond the end sets
 * `starved`, and a starved reading is thrown away and tried again later. So parsers are written as
 * if they had the whole reply, and their results cannot depend on how it was split. */
#pragma once

#include "base/buffer.h"

typedef struct cria_cursor {
    cria_text text;
    size_t at;
    bool starved;
} cria_cursor;

bool cria_cursor_at_end(cria_cursor *in);
int cria_cursor_peek(cria_cursor *in); /* The next byte, or -1. */
bool cria_cursor_sees(cria_cursor *in, const char *string);
bool cria_cursor_take(cria_cursor *in, const char *string);
cria_text cria_cursor_skip_space(cria_cursor *in);

/* Skips white space, then takes `string`. */
bool cria_cursor_expect(cria_cursor *in, const char *string);

/* Takes bytes up to a control character, one of `stops` or the end. */
cria_text cria_cursor_take_word(cria_cursor *in, const char *stops);

/* Takes the text before `closer`, and `closer`. */
bool cria_cursor_take_until(cria_cursor *in, const char *closer, cria_text *out);

/* The same for an unescaped value, which may itself contain `closer`: only a closer counts that is
 * followed, after white space, by `next`, by `last` or by the end. */
bool cria_cursor_take_value(cria_cursor *in, const char *closer, const char *next, const char *last,
                            cria_text *out);

static inline bool cria_is_blank(int byte)
{
    return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r';
}

cria_text cria_trim_blanks(cria_text text);
