#include "sample/grammar/charset.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/memory.h"

typedef struct cria_character_range range;

void cria_charset_add(cria_charset *set, uint32_t first, uint32_t last)
{
    if (first > last) return;
    if (cria_grow(&set->ranges, &set->capacity, set->count + 1, sizeof(range)))
        set->ranges[set->count++] = (range){first, last};
    else set->failed = true;
}

static int by_first(const void *left, const void *right)
{
    const range *a = left, *b = right;
    return (a->first > b->first) - (a->first < b->first);
}

void cria_charset_normalize(cria_charset *set, bool invert)
{
    if (set->count) qsort(set->ranges, set->count, sizeof(range), by_first);
    cria_charset gaps = {.failed = set->failed};
    uint32_t next = 0;
    for (size_t i = 0; i < set->count; i++) {
        const range covered = set->ranges[i];
        if (covered.first > next) cria_charset_add(&gaps, next, covered.first - 1);
        next = CRIA_MAX(next, covered.last + 1);
    }
    cria_charset_add(&gaps, next, CRIA_LAST_CHARACTER);
    cria_free(set->ranges);
    *set = gaps;
    if (!invert) cria_charset_normalize(set, true);
}

bool cria_read_hexadecimal(const char **at, const char *end, int digits, uint32_t *value)
{
    for (*value = 0; digits > 0; digits--, ++*at) {
        if (*at == end || !isxdigit((unsigned char)**at)) return false;
        *value = *value << 4 | (uint32_t)(**at <= '9' ? **at - '0' : (**at | 0x20) - 'a' + 10);
    }
    return true;
}
