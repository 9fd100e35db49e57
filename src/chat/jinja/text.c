#include "chat/jinja/text.h"

#include <utf8proc.h>

enum { BYTES_PER_STEP = 16 }; /* What scanning costs, against the limit on steps. */

static void reserve(jinja_run *run, jinja_builder *out, size_t more)
{
    if (more <= out->capacity - out->size) return;
    const size_t capacity = CRIA_MAX(out->size + more, CRIA_MAX(2 * out->capacity, 32));
    char *data = cria_jinja_alloc(run, capacity, 2);
    uint8_t *flags = (uint8_t *)data + capacity;
    if (out->size) {
        memcpy(data, out->data, out->size);
        memcpy(flags, out->flags, out->size);
    }
    *out = (jinja_builder){data, flags, out->size, capacity};
}

void cria_jinja_add(jinja_run *run, jinja_builder *out, jinja_text text)
{
    if (text.size == 0) return;
    reserve(run, out, text.size);
    memcpy(out->data + out->size, text.data, text.size);
    if (text.flags) memcpy(out->flags + out->size, text.flags, text.size);
    out->size += text.size;
}

void cria_jinja_add_flagged(jinja_run *run, jinja_builder *out, jinja_text text, uint8_t flags)
{
    cria_jinja_add(run, out, text);
    if (text.size) memset(out->flags + out->size - text.size, flags, text.size);
}

void cria_jinja_add_character(jinja_run *run, jinja_builder *out, int32_t code, uint8_t flags)
{
    uint8_t bytes[4];
    const size_t size = (size_t)utf8proc_encode_char(code, bytes);
    cria_jinja_add_flagged(run, out, (jinja_text){.data = (const char *)bytes, .size = size},
                           flags);
}

void cria_jinja_repeat(jinja_run *run, jinja_builder *out, jinja_text text, int64_t times)
{
    if (text.size == 0 || times <= 0) return;
    reserve(run, out,
            (uint64_t)times > SIZE_MAX / 4 / text.size ? SIZE_MAX / 4 : text.size * times);
    cria_jinja_spend(run, (size_t)times);
    for (int64_t i = 0; i < times; i++) cria_jinja_add(run, out, text);
}

jinja_text cria_jinja_concatenate(jinja_run *run, jinja_text a, jinja_text b)
{
    if (b.size == 0) return a;
    jinja_builder *store = a.store;
    if (!store || store->size != a.size) {
        store = cria_jinja_alloc(run, 1, sizeof *store);
        reserve(run, store, a.size + b.size);
        cria_jinja_add(run, store, a);
    }
    cria_jinja_add(run, store, b);
    return (jinja_text){store->data, store->flags, store->size, store};
}

int32_t cria_jinja_next_character(jinja_text text, size_t *at)
{
    const uint8_t *bytes = (const uint8_t *)text.data + *at;
    int32_t code = bytes[0];
    const ssize_t size =
        code < 0x80 ? 1 : utf8proc_iterate(bytes, (ssize_t)(text.size - *at), &code);
    *at += size > 0 ? (size_t)size : 1;
    return size > 0 ? code : 0xfffd;
}

size_t cria_jinja_previous_offset(jinja_text text, size_t at)
{
    size_t begin = at - 1;
    while (begin > 0 && at - begin < 4 && (text.data[begin] & 0xc0) == 0x80) begin--;
    size_t end = begin;
    cria_jinja_next_character(text, &end);
    return end == at ? begin : at - 1;
}

size_t cria_jinja_count_characters(jinja_run *run, jinja_text text)
{
    cria_jinja_spend(run, text.size / BYTES_PER_STEP);
    size_t count = 0;
    for (size_t at = 0; at < text.size; count++) cria_jinja_next_character(text, &at);
    return count;
}

size_t cria_jinja_offset_of(jinja_run *run, jinja_text text, size_t character)
{
    size_t at = 0;
    for (; character > 0 && at < text.size; character--) cria_jinja_next_character(text, &at);
    cria_jinja_spend(run, at / BYTES_PER_STEP);
    return at;
}

bool cria_jinja_is_space(int32_t code)
{
    if (code < 0x80) return (code >= '\t' && code <= '\r') || (code >= 0x1c && code <= ' ');
    return code == 0x85 || code == 0x2028 || code == 0x2029 ||
           utf8proc_category(code) == UTF8PROC_CATEGORY_ZS;
}

bool cria_jinja_is(int32_t code, int classes)
{
    static const uint8_t by_category[UTF8PROC_CATEGORY_CO + 1] = {
        [UTF8PROC_CATEGORY_LU] = JINJA_LETTER | JINJA_CAPITAL,
        [UTF8PROC_CATEGORY_LL] = JINJA_LETTER | JINJA_SMALL,
        [UTF8PROC_CATEGORY_LT] = JINJA_LETTER,
        [UTF8PROC_CATEGORY_LM] = JINJA_LETTER,
        [UTF8PROC_CATEGORY_LO] = JINJA_LETTER,
        [UTF8PROC_CATEGORY_ND] = JINJA_NUMERAL | JINJA_DIGIT,
        [UTF8PROC_CATEGORY_NL] = JINJA_NUMERAL,
        [UTF8PROC_CATEGORY_NO] = JINJA_NUMERAL,
    };
    return by_category[utf8proc_category(code)] & classes ||
           (classes & JINJA_ASCII && code < 0x80) ||
           (classes & JINJA_SPACE && cria_jinja_is_space(code));
}

size_t cria_jinja_find(jinja_run *run, jinja_text text, jinja_text needle, size_t from)
{
    const char *match = memmem(text.data + from, text.size - from, needle.data, needle.size);
    const size_t end = match ? (size_t)(match - text.data) : text.size;
    cria_jinja_spend(run, 1 + (end - from + needle.size) / BYTES_PER_STEP);
    return match ? end : SIZE_MAX;
}

size_t cria_jinja_find_last(jinja_run *run, jinja_text text, jinja_text needle)
{
    for (size_t end = text.size; end >= needle.size; end--) {
        if (needle.size == 0) return end;
        if (end % BYTES_PER_STEP == 0) cria_jinja_spend(run, 1 + needle.size / BYTES_PER_STEP);
        if (memcmp(text.data + end - needle.size, needle.data, needle.size) == 0)
            return end - needle.size;
    }
    return SIZE_MAX;
}

/* Whether the character at *at, which it moves past, is one to strip. */
static bool is_stripped(jinja_run *run, jinja_text text, size_t *at, const jinja_text *characters)
{
    const size_t begin = *at;
    const int32_t code = cria_jinja_next_character(text, at);
    cria_jinja_spend(run, 1);
    if (!characters) return cria_jinja_is_space(code);
    return cria_jinja_find(run, *characters, jinja_cut(text, begin, *at), 0) != SIZE_MAX;
}

jinja_text cria_jinja_strip(jinja_run *run, jinja_text text, const jinja_text *characters,
                            int sides)
{
    size_t at = 0, begin = 0;
    while (sides & JINJA_LEFT && at < text.size && is_stripped(run, text, &at, characters))
        begin = at;
    text = jinja_cut(text, begin, text.size);
    while (sides & JINJA_RIGHT && text.size > 0) {
        const size_t last = at = cria_jinja_previous_offset(text, text.size);
        if (!is_stripped(run, text, &at, characters)) break;
        text.size = last;
    }
    return text;
}

jinja_text cria_jinja_pad(jinja_run *run, jinja_text text, int64_t width, jinja_text fill,
                          int sides)
{
    const int64_t length = (int64_t)cria_jinja_count_characters(run, text);
    if (width <= length) return text;
    const int64_t missing = width - length;
    int64_t left = sides == JINJA_LEFT ? missing : 0;
    if (sides == JINJA_BOTH) left = missing / 2 + (missing & width & 1); /* As str.center does. */
    jinja_builder out = {0};
    cria_jinja_repeat(run, &out, fill, left);
    cria_jinja_add(run, &out, text);
    cria_jinja_repeat(run, &out, fill, missing - left);
    return jinja_built(&out);
}

jinja_text cria_jinja_replace(jinja_run *run, jinja_text text, jinja_text old, jinja_text fresh,
                              int64_t limit)
{
    jinja_builder out = {0};
    size_t copied = 0, from = 0;
    for (int64_t done = 0; done != limit; done++) {
        const size_t match = cria_jinja_find(run, text, old, from);
        if (match == SIZE_MAX) break;
        cria_jinja_add(run, &out, jinja_cut(text, copied, match));
        cria_jinja_add(run, &out, fresh);
        from = copied = match + old.size;
        if (from == text.size) break;
        if (old.size == 0) cria_jinja_next_character(text, &from); /* Matches between characters. */
    }
    if (out.size == 0 && copied == 0) return text;
    cria_jinja_add(run, &out, jinja_cut(text, copied, text.size));
    return jinja_built(&out);
}

jinja_text cria_jinja_escape_html(jinja_run *run, jinja_text text)
{
    static const char *const entities[128] = {
        ['&'] = "&amp;", ['<'] = "&lt;", ['>'] = "&gt;", ['"'] = "&#34;", ['\''] = "&#39;"};
    jinja_builder out = {0};
    for (size_t i = 0; i < text.size; i++) {
        const uint8_t byte = (uint8_t)text.data[i];
        if (byte < 128 && entities[byte])
            cria_jinja_add_flagged(run, &out, jinja_text_of(entities[byte]),
                                   jinja_flags_at(text, i));
        else cria_jinja_add(run, &out, jinja_cut(text, i, i + 1));
    }
    return jinja_built(&out);
}

/* Some small letters, such as ß, have no one capital; their case folding spells them out. */
static void add_upper(jinja_run *run, jinja_builder *out, int32_t code, uint8_t flags, bool title)
{
    int32_t parts[4] = {code};
    ssize_t count = 1;
    if (cria_jinja_is(code, JINJA_SMALL))
        count = utf8proc_decompose_char(code, parts, CRIA_COUNT(parts), UTF8PROC_CASEFOLD, NULL);
    if (count < 2 || count > (ssize_t)CRIA_COUNT(parts)) {
        cria_jinja_add_character(run, out, (title ? utf8proc_totitle : utf8proc_toupper)(code),
                                 flags);
        return;
    }
    for (ssize_t i = 0; i < count; i++)
        cria_jinja_add_character(run, out, title && i ? parts[i] : utf8proc_toupper(parts[i]),
                                 flags);
}

static void add_lower(jinja_run *run, jinja_builder *out, int32_t code, uint8_t flags,
                      bool ends_word)
{
    enum {
        DOTTED_CAPITAL_I = 0x130,
        DOT_ABOVE = 0x307,
        CAPITAL_SIGMA = 0x3a3,
        FINAL_SIGMA = 0x3c2
    };
    const bool final_sigma = code == CAPITAL_SIGMA && ends_word;
    cria_jinja_add_character(run, out, final_sigma ? FINAL_SIGMA : utf8proc_tolower(code), flags);
    if (code == DOTTED_CAPITAL_I) cria_jinja_add_character(run, out, DOT_ABOVE, flags);
}

/* `previous` is negative at the start. */
static bool wants_upper(jinja_case style, int32_t previous, int32_t code)
{
    switch (style) {
    case JINJA_LOWER: return false;
    case JINJA_UPPER: return true;
    case JINJA_CAPITALIZE: return previous < 0;
    case JINJA_SWAP_CASE: return cria_jinja_is(code, JINJA_SMALL);
    case JINJA_TITLE_METHOD: return previous < 0 || !cria_jinja_is(previous, JINJA_CASED);
    case JINJA_TITLE_FILTER: break;
    }
    return previous < 0 || cria_jinja_is_space(previous) ||
           (previous > 0 && previous < 0x80 && strchr("-({[<", previous));
}

jinja_text cria_jinja_change_case(jinja_run *run, jinja_text text, jinja_case style)
{
    const bool title = style == JINJA_CAPITALIZE || style == JINJA_TITLE_METHOD;
    jinja_builder out = {0};
    reserve(run, &out, text.size);
    cria_jinja_spend(run, text.size / 2);
    int32_t previous = -1;
    for (size_t at = 0; at < text.size;) {
        const uint8_t flags = jinja_flags_at(text, at);
        const int32_t code = cria_jinja_next_character(text, &at);
        size_t ahead = at;
        const bool ends_word =
            code >= 0x80 && previous >= 0 && cria_jinja_is(previous, JINJA_CASED) &&
            (at == text.size ||
             !cria_jinja_is(cria_jinja_next_character(text, &ahead), JINJA_CASED));
        if (wants_upper(style, previous, code)) add_upper(run, &out, code, flags, title);
        else add_lower(run, &out, code, flags, ends_word);
        previous = code;
    }
    return jinja_built(&out);
}
