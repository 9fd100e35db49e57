/* Reads output that may not all have arrived. Whatever depends on bytes beyond the end sets
 * `needs_more`, and such a reading is thrown away and tried again later. So parsers are written as
 * if they had the whole reply, and their results cannot depend on how it was split. */
#pragma once

#include "token/tokenizer.h"

typedef struct cria_cursor {
    cria_text text;
    size_t at;
    bool needs_more;
    /* With a tokenizer, a string that names a marker is seen only where that token was written. */
    const cria_tokenizer *tokenizer;
    const char *is_token; /* By byte: whether a marker's token begins there. */
    /* What may follow a call's JSON, and closes its open brackets; or NULL. So does the end of the
     * text then, but a reading that relies on that is `repaired`. */
    const char *ending, *next;
    bool repaired;
} cria_cursor;

bool cria_cursor_at_end(cria_cursor *in);
int cria_cursor_peek(cria_cursor *in);                      /* The next byte, or -1. */
bool cria_cursor_sees(cria_cursor *in, const char *string); /* False for NULL and "". */
bool cria_cursor_take(cria_cursor *in, const char *string);
bool cria_cursor_take_spelt(cria_cursor *in, const char *string); /* In whatever tokens. */
cria_text cria_cursor_skip_space(cria_cursor *in);

/* Skips white space, then takes `string`. */
bool cria_cursor_expect(cria_cursor *in, const char *string);

/* Takes bytes up to a control character, one of `stops` or the end. */
cria_text cria_cursor_take_word(cria_cursor *in, const char *stops);

/* Takes the text before `closer`, and `closer`. */
bool cria_cursor_take_until(cria_cursor *in, const char *closer, cria_text *out);

/* Moves to the next `string`, or else to the end. */
bool cria_cursor_seek(cria_cursor *in, const char *string);

/* Whether `string` comes next, after any white space. */
bool cria_cursor_awaits(cria_cursor *in, const char *string);

cria_text cria_cursor_since(const cria_cursor *in, size_t begin);

static inline bool cria_is_blank(int byte)
{
    return byte == ' ' || byte == '\n' || byte == '\t' || byte == '\r';
}

cria_text cria_trim_blanks(cria_text text);
bool cria_same_text(cria_text a, cria_text b);
