/* NFC, and ▁ read as the space that it stands for. Malformed bytes pass through. */
#include "token/internal.h"

#include <string.h>
#include <utf8proc.h>

enum {
    /* Putting combining marks in order takes quadratic time, so a longer pile is cut. Unicode's
     * stream-safe format allows 30. */
    MAX_CLUSTER = 128,
    MAX_DECOMPOSITION = 4, /* Code points, of one character. */
};

/* Whether NFC can join this character to the one before it, or swap the two. */
static bool attaches(uint32_t code)
{
    const utf8proc_category_t category = utf8proc_category((int32_t)code);
    const bool hangul_vowel = code >= 0x1161 && code <= 0x1175;
    const bool hangul_final = code >= 0x11a8 && code <= 0x11c2;
    return category == UTF8PROC_CATEGORY_MN || category == UTF8PROC_CATEGORY_MC || hangul_vowel ||
           hangul_final;
}

/* The size of the first character with all that attaches to it, or 0 if it is malformed. */
static size_t cluster_size(cria_text text)
{
    size_t size = cria_character_size(text.data, text.size);
    for (int count = 1; size && size < text.size && count < MAX_CLUSTER; count++) {
        uint32_t code;
        if ((uint8_t)text.data[size] < 0x80) break;
        const size_t next = cria_utf8_decode(text.data + size, text.size - size, &code);
        if (!next || !attaches(code)) break;
        size += next;
    }
    return size;
}

static void add_composed(cria_buffer *out, cria_text cluster)
{
    const utf8proc_option_t nfc = UTF8PROC_STABLE | UTF8PROC_COMPOSE;
    int32_t codes[MAX_CLUSTER * MAX_DECOMPOSITION + 1]; /* Re-encoding in place adds a NUL. */
    const utf8proc_ssize_t room = CRIA_COUNT(codes) - 1;
    const utf8proc_ssize_t count = utf8proc_decompose(
        (const uint8_t *)cluster.data, (utf8proc_ssize_t)cluster.size, codes, room, nfc);
    const utf8proc_ssize_t size =
        count > 0 && count <= room ? utf8proc_reencode(codes, count, nfc) : -1;
    if (size > 0) cria_buffer_add(out, codes, (size_t)size);
    else cria_buffer_add(out, cluster.data, cluster.size);
}

/* Appends the first part of `text` that normalizes on its own, and returns that part's size. */
static size_t add_part(const cria_tokenizer *tokenizer, cria_text text, cria_buffer *out)
{
    if (!tokenizer->splitter && text.size >= 3 && memcmp(text.data, CRIA_METASPACE, 3) == 0) {
        cria_buffer_add_byte(out, ' ');
        return 3;
    }
    size_t ascii = 0;
    while (ascii < text.size && (uint8_t)text.data[ascii] < 0x80) ascii++;
    if (ascii > 1) { /* Something may attach to the last of them. */
        cria_buffer_add(out, text.data, ascii - 1);
        return ascii - 1;
    }
    const size_t size = tokenizer->nfc ? cluster_size(text) : 1;
    if (size > 1) add_composed(out, (cria_text){text.data, size});
    else cria_buffer_add_byte(out, *text.data);
    return CRIA_MAX(size, 1);
}

void cria_normalize(const cria_tokenizer *tokenizer, cria_text text, size_t *marks, size_t n_marks,
                    cria_buffer *out)
{
    size_t mark = 0;
    for (size_t at = 0; at < text.size && !out->failed;) {
        const cria_text rest = {text.data + at, text.size - at};
        const size_t start = out->size, size = add_part(tokenizer, rest, out);
        const bool unchanged = mark < n_marks && out->size - start == size &&
                               memcmp(out->data + start, rest.data, size) == 0;
        /* Nothing of a part that changed lies wholly before a mark inside it. */
        for (; mark < n_marks && marks[mark] < at + size; mark++)
            marks[mark] = start + (unchanged ? marks[mark] - at : 0);
        at += size;
    }
}

/* The size of the character that starts `text`, if Unicode calls it white space; or else 0. */
static size_t space_size(const char *text, size_t size)
{
    uint32_t point;
    size = cria_utf8_decode(text, size, &point);
    if (!size || (point >= '\t' && point <= '\r') || point == 0x85) return size;
    return *utf8proc_category_string((int32_t)point) == 'Z' ? size : 0;
}

size_t cria_space_leading(cria_text text)
{
    size_t at = 0;
    for (size_t size = 1; size && at < text.size; at += size)
        size = space_size(text.data + at, text.size - at);
    return at;
}

size_t cria_space_trailing(cria_text text)
{
    size_t kept = text.size;
    for (size_t at = kept; at-- > 0 && kept - at <= 3;)
        if (space_size(text.data + at, kept - at) == kept - at) kept = at;
    return text.size - kept;
}
