/* A set of Unicode characters, for the classes of grammars and patterns. */
#pragma once

#include "base/error.h"

enum { CRIA_LAST_CHARACTER = 0x10ffff };

/* Starts as {0}; release `ranges` with cria_free. Running out of memory sets `failed`. */
typedef struct cria_charset {
    struct cria_character_range {
        uint32_t first, last;
    } * ranges;
    size_t count, capacity;
    bool failed;
} cria_charset;

#define CRIA_CHARSET_OF(point) (&(cria_charset){&(struct cria_character_range){point, point}, 1})

void cria_charset_add(cria_charset *set, uint32_t first, uint32_t last);

/* Sorts and merges the ranges. With `invert`, they then cover what they did not. */
void cria_charset_normalize(cria_charset *set, bool invert);

/* Reads exactly `digits` hexadecimal digits, and moves *at past them. */
bool cria_read_hexadecimal(const char **at, const char *end, int digits, uint32_t *value);
