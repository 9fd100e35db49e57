#include "base/utf8.h"

#include <string.h>

#include "base/memory.h"

enum { REPLACEMENT = 0xfffd };

/* How long the character that starts with `lead` is; 0 if none does. */
static size_t announced_length(uint8_t lead)
{
    if (lead < 0x80) return 1;
    if (lead < 0xc2 || lead > 0xf4) return 0;
    return lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
}

/* How many leading bytes belong to one character, whether or not they complete it. size > 0. */
static size_t plausible_length(const uint8_t *bytes, size_t size)
{
    const size_t limit = CRIA_MIN(announced_length(bytes[0]), size);
    uint8_t low = bytes[0] == 0xe0 ? 0xa0 : bytes[0] == 0xf0 ? 0x90 : 0x80;
    uint8_t high = bytes[0] == 0xed ? 0x9f : bytes[0] == 0xf4 ? 0x8f : 0xbf;
    for (size_t i = 1; i < limit; i++) {
        if (bytes[i] < low || bytes[i] > high) return i;
        low = 0x80;
        high = 0xbf;
    }
    return limit;
}

size_t cria_utf8_decode(const char *text, size_t size, uint32_t *point)
{
    const uint8_t *bytes = (const uint8_t *)text;
    *point = REPLACEMENT;
    if (!size) return 0;
    const size_t length = announced_length(bytes[0]);
    if (!length || plausible_length(bytes, size) != length) return 0;
    *point = length == 1 ? bytes[0] : bytes[0] & (0x7fu >> length);
    for (size_t i = 1; i < length; i++) *point = *point << 6 | (bytes[i] & 0x3f);
    return length;
}

void cria_utf8_add(cria_buffer *out, uint32_t point)
{
    static const uint8_t leads[] = {0, 0, 0xc0, 0xe0, 0xf0};
    if (point > 0x10ffff || (point >= 0xd800 && point < 0xe000)) point = REPLACEMENT;
    const size_t length = point < 0x80 ? 1 : point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    uint8_t bytes[4];
    for (size_t i = length - 1; i > 0; i--, point >>= 6) bytes[i] = 0x80 | (point & 0x3f);
    bytes[0] = (uint8_t)(leads[length] | point);
    cria_buffer_add(out, bytes, length);
}

static size_t valid_prefix(const char *text, size_t size)
{
    size_t at = 0, length;
    uint32_t point;
    while (at < size && (length = cria_utf8_decode(text + at, size - at, &point))) at += length;
    return at;
}

bool cria_utf8_valid(const char *text, size_t size)
{
    return valid_prefix(text, size) == size;
}

size_t cria_utf8_incomplete_tail(const char *text, size_t size)
{
    for (size_t length = 1; length <= CRIA_MIN(size, 3); length++) {
        const uint8_t *tail = (const uint8_t *)text + size - length;
        if (announced_length(*tail) > length && plausible_length(tail, length) == length)
            return length;
    }
    return 0;
}

void cria_utf8_add_repaired(cria_buffer *out, const char *text, size_t size)
{
    for (;;) {
        const size_t valid = valid_prefix(text, size);
        cria_buffer_add(out, text, valid);
        if (valid == size) return;
        cria_utf8_add(out, REPLACEMENT);
        const size_t broken = plausible_length((const uint8_t *)text + valid, size - valid);
        const size_t used = valid + CRIA_MAX(broken, 1);
        text += used;
        size -= used;
    }
}

bool cria_utf8_printable(uint32_t point)
{
    return point >= ' ' && !(point >= 0x7f && point < 0xa0) &&
           !(point >= 0x2028 && point <= 0x202e) && !(point >= 0x2066 && point <= 0x2069);
}

void cria_utf8_sanitize(char *text, const char *kept)
{
    char *out = text;
    for (const char *end = strchr(text, '\0'); text < end;) {
        uint32_t point;
        const size_t length = cria_utf8_decode(text, (size_t)(end - text), &point);
        const bool stays = length && (cria_utf8_printable(point) || strchr(kept, *text));
        memmove(out, stays ? text : "?", stays ? length : 1);
        out += stays ? length : 1;
        text += CRIA_MAX(length, 1);
    }
    *out = '\0';
}

typedef struct wide_encoding {
    size_t width;
    bool big_endian;
} wide_encoding;

/* 0 past the end. */
static uint32_t unit_at(cria_text text, size_t at, wide_encoding how)
{
    uint32_t unit = 0;
    for (size_t i = 0; i < how.width && at + how.width <= text.size; i++)
        unit = unit << 8 | (uint8_t)text.data[at + (how.big_endian ? i : how.width - 1 - i)];
    return unit;
}

static void add_wide(cria_buffer *out, cria_text text, size_t at, wide_encoding how)
{
    cria_buffer_add(out, "", 0);
    for (; at + how.width <= text.size; at += how.width) {
        uint32_t point = unit_at(text, at, how);
        const uint32_t next = unit_at(text, at + how.width, how);
        if (point >> 10 == 0x36 && next >> 10 == 0x37) {
            point = 0x10000 + ((point & 0x3ff) << 10 | (next & 0x3ff));
            at += how.width;
        }
        cria_utf8_add(out, point);
    }
    if (at < text.size) cria_utf8_add(out, REPLACEMENT);
}

void cria_utf8_add_decoded(cria_buffer *out, cria_text saved)
{
    /* UTF-32's mark begins with UTF-16's. */
    static const wide_encoding encodings[] = {{4, false}, {4, true}, {2, false}, {2, true}};
    for (size_t i = 0; i < CRIA_COUNT(encodings); i++) {
        const wide_encoding how = encodings[i];
        const uint32_t first = unit_at(saved, 0, how), second = unit_at(saved, how.width, how);
        const bool ascii =
            first && second && (first | second) < 0x80 && saved.size % how.width == 0;
        if (first != 0xfeff && !ascii) continue;
        add_wide(out, saved, ascii ? 0 : how.width, how);
        return;
    }
    const size_t mark = saved.size >= 3 && memcmp(saved.data, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    cria_buffer_add(out, mark ? saved.data + mark : saved.data, saved.size - mark);
}
