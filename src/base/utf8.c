#include "base/utf8.h"

#include <string.h>
#include <utf8proc.h>

#include "base/macros.h"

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
    int32_t read;
    const ptrdiff_t length = utf8proc_iterate((const uint8_t *)text, (ptrdiff_t)size, &read);
    *point = length > 0 ? (uint32_t)read : REPLACEMENT;
    return length > 0 ? (size_t)length : 0;
}

void cria_utf8_add(cria_buffer *out, uint32_t point)
{
    uint8_t bytes[4];
    if (!utf8proc_codepoint_valid((int32_t)point)) point = REPLACEMENT;
    cria_buffer_add(out, bytes, (size_t)utf8proc_encode_char((int32_t)point, bytes));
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

cria_status cria_utf8_check(cria_text text, const char *name, cria_error *err)
{
    const size_t valid = valid_prefix(text.data, text.size);
    if (valid == text.size) return CRIA_OK;
    size_t line = 1;
    for (size_t i = 0; i < valid; i++) line += text.data[i] == '\n';
    return cria_fail(err, CRIA_BAD_INPUT,
                     "%s is not UTF-8: line %zu has the byte 0x%02x; convert it, as with iconv",
                     name, line, (uint8_t)text.data[valid]);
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

cria_text cria_utf8_unmarked(cria_text text)
{
    const bool marked = text.size >= 3 && memcmp(text.data, "\xef\xbb\xbf", 3) == 0;
    return marked ? (cria_text){text.data + 3, text.size - 3} : text;
}
