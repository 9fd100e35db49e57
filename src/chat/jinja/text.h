/* Python's strings, held as UTF-8, with a byte of flags beside each byte of text. Offsets count
 * bytes. A stray byte counts as a character. */
#pragma once

#include <string.h>

#include "chat/jinja/run.h"

/* Starts as {0}. Growing it leaves earlier views valid. */
typedef struct jinja_builder {
    char *data;
    uint8_t *flags;
    size_t size, capacity;
} jinja_builder;

typedef struct jinja_text {
    const char *data;
    const uint8_t *flags; /* NULL stands for zeros. */
    size_t size;
    jinja_builder *store; /* What a concatenation was built in, so that the next can extend it. */
} jinja_text;

/* For "%.*s" in a message. */
#define JINJA_SHOW(text) (int)CRIA_MIN((text).size, 400), (text).data

static inline jinja_text jinja_text_of(const char *string)
{
    return (jinja_text){.data = string, .size = strlen(string)};
}

static inline jinja_text jinja_built(const jinja_builder *builder)
{
    return (jinja_text){builder->data ? builder->data : "", builder->flags, builder->size, NULL};
}

static inline jinja_text jinja_cut(jinja_text text, size_t begin, size_t end)
{
    return (jinja_text){text.data + begin, text.flags ? text.flags + begin : NULL, end - begin,
                        NULL};
}

static inline uint8_t jinja_flags_at(jinja_text text, size_t at)
{
    return text.flags ? text.flags[at] : 0;
}

static inline bool jinja_text_equal(jinja_text a, jinja_text b)
{
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

static inline bool jinja_text_is(jinja_text text, const char *string)
{
    return jinja_text_equal(text, jinja_text_of(string));
}

void cria_jinja_add(jinja_run *run, jinja_builder *out, jinja_text text);
void cria_jinja_add_flagged(jinja_run *run, jinja_builder *out, jinja_text text, uint8_t flags);
void cria_jinja_add_character(jinja_run *run, jinja_builder *out, int32_t code, uint8_t flags);
void cria_jinja_repeat(jinja_run *run, jinja_builder *out, jinja_text text, int64_t times);

static inline void jinja_put(jinja_run *run, jinja_builder *out, const char *string)
{
    cria_jinja_add(run, out, jinja_text_of(string));
}

/* Adding to one string again and again takes linear time and memory. */
jinja_text cria_jinja_concatenate(jinja_run *run, jinja_text a, jinja_text b);

/* Returns the character at *at, and moves past it. */
int32_t cria_jinja_next_character(jinja_text text, size_t *at);
size_t cria_jinja_previous_offset(jinja_text text, size_t at);
size_t cria_jinja_count_characters(jinja_run *run, jinja_text text);
size_t cria_jinja_offset_of(jinja_run *run, jinja_text text, size_t character); /* Clamps. */

/* Classes of characters. Besides digits, numerals are such as ½ and Ⅳ. */
enum { JINJA_SPACE = 1, JINJA_LETTER = 2, JINJA_DIGIT = 4, JINJA_NUMERAL = 8, JINJA_ASCII = 16 };
enum { JINJA_SMALL = 32, JINJA_CAPITAL = 64, JINJA_CASED = JINJA_SMALL | JINJA_CAPITAL };

bool cria_jinja_is(int32_t code, int classes); /* In any of them. */
bool cria_jinja_is_space(int32_t code);

/* The offset of the first match at or after `from`, or of the last match; SIZE_MAX if none. */
size_t cria_jinja_find(jinja_run *run, jinja_text text, jinja_text needle, size_t from);
size_t cria_jinja_find_last(jinja_run *run, jinja_text text, jinja_text needle);

enum { JINJA_LEFT = 1, JINJA_RIGHT = 2, JINJA_BOTH = 3 };

/* NULL `characters` means white space. */
jinja_text cria_jinja_strip(jinja_run *run, jinja_text text, const jinja_text *characters,
                            int sides);
/* Puts `fill` on the given sides to reach `width` characters. */
jinja_text cria_jinja_pad(jinja_run *run, jinja_text text, int64_t width, jinja_text fill,
                          int sides);
/* A negative `limit` replaces all. */
jinja_text cria_jinja_replace(jinja_run *run, jinja_text text, jinja_text old, jinja_text fresh,
                              int64_t limit);
jinja_text cria_jinja_escape_html(jinja_run *run, jinja_text text);

typedef enum jinja_case {
    JINJA_LOWER,
    JINJA_UPPER,
    JINJA_CAPITALIZE,
    JINJA_SWAP_CASE,
    JINJA_TITLE_METHOD, /* A word starts after anything without case. */
    JINJA_TITLE_FILTER, /* A word starts after white space, a hyphen or an opening bracket. */
} jinja_case;

jinja_text cria_jinja_change_case(jinja_run *run, jinja_text text, jinja_case style);
