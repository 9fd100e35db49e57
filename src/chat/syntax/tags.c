/* Arguments between tags. Values have no escapes, and models drop closing tags, so what ends a
 * value is judged by what follows it, and by the tool's schema. */
#include "chat/syntax/syntax.h"

enum { MAX_LOOKAHEADS = 16 }; /* Tags out of place that are looked into. Each reads far ahead. */

typedef struct reader {
    cria_cursor *in;
    cria_call *call;
    const cria_tags *tags;
    cria_argument argument;
} reader;

static bool sees_call_end(const reader *r)
{
    return cria_cursor_sees(r->in, r->call->syntax->end) ||
           cria_cursor_sees(r->in, r->call->syntax->close);
}

static bool sees_what_follows_call(const reader *r)
{
    return cria_cursor_at_end(r->in) || cria_cursor_sees(r->in, r->call->syntax->open) ||
           cria_cursor_sees(r->in, r->tags->call_open);
}

/* A closing tag counts only before the next argument or the end of the call. */
static bool take_closer(const reader *r)
{
    if (!cria_cursor_take(r->in, r->tags->value_close)) return false;
    cria_cursor_skip_space(r->in);
    return cria_cursor_sees(r->in, r->tags->key_open) || sees_call_end(r) ||
           sees_what_follows_call(r);
}

static bool take_key(const reader *r, cria_argument *out)
{
    *out = (cria_argument){.spelling = CRIA_SPELT_BARE};
    if (!cria_cursor_take(r->in, r->tags->key_open) || !r->tags->read_key(r->in, out)) return false;
    out->key = cria_trim_blanks(out->key);
    return true;
}

/* Moves to the first closing tag that has no opening one after here, and so is the open value's. */
static bool seek_spare_closer(const reader *r)
{
    for (size_t open = 0; open < MAX_LOOKAHEADS && cria_cursor_seek(r->in, "<"); r->in->at++) {
        if (cria_cursor_sees(r->in, r->tags->key_open)) open++;
        else if (cria_cursor_sees(r->in, r->tags->value_close) && open-- == 0) return true;
    }
    return false;
}

/* Whether what follows a value would be inside a sentence or a quotation on its last line. */
static bool ends_in_sentence(cria_text value)
{
    bool code = false, quoted = false, words = false;
    for (size_t i = value.size; i-- > 0 && value.data[i] != '\n';) {
        code ^= value.data[i] == '`';
        quoted ^= value.data[i] == '"';
        words |= !cria_is_blank(value.data[i]);
    }
    return code || quoted || (words && value.data[value.size - 1] == ' ');
}

/* Whether an argument that the call lacks begins here, and does not come again. */
static bool take_other_argument(const reader *r)
{
    cria_argument other, later;
    if (!take_key(r, &other) || cria_same_text(other.key, r->argument.key) ||
        !cria_call_lacks(r->call, other.key))
        return false;
    while (cria_cursor_seek(r->in, "<") && !sees_call_end(r)) {
        if (!cria_cursor_sees(r->in, r->tags->key_open)) r->in->at++;
        else if (take_key(r, &later) && cria_same_text(later.key, other.key)) return false;
    }
    return true;
}

/* Whether the call ends here: another follows, or nothing more that could be part of this one. */
static bool take_call_end(const reader *r)
{
    const cria_call_syntax *syntax = r->call->syntax;
    cria_cursor_take(r->in, syntax->end);
    const bool closed = cria_cursor_expect(r->in, syntax->close);
    if (cria_cursor_expect(r->in, syntax->open) && closed) return true;
    return cria_cursor_expect(r->in, r->tags->call_open) ||
           !cria_cursor_seek(r->in, r->tags->value_close);
}

static bool keep_value(reader *r, cria_text value, bool framed)
{
    value.size -= framed && value.size > 0 && value.data[value.size - 1] == '\n';
    r->argument.value = value;
    cria_call_add(r->call, &r->argument);
    return true;
}

static bool read_value(reader *r)
{
    cria_cursor *in = r->in;
    if (r->tags->framed) cria_cursor_take(in, "\n");
    int lookaheads = cria_call_is_constrained(r->call) ? MAX_LOOKAHEADS : 0;
    for (const size_t begin = in->at; cria_cursor_seek(in, "<");) {
        const cria_text value = cria_cursor_since(in, begin);
        const size_t tag = in->at;
        const bool at_key = cria_cursor_sees(in, r->tags->key_open);
        if (cria_cursor_sees(in, r->tags->value_close)) {
            for (int repeats = 0; repeats < 2; repeats++)
                if (take_closer(r)) return keep_value(r, value, r->tags->framed);
        } else if (lookaheads < MAX_LOOKAHEADS &&
                   (at_key || sees_call_end(r) || cria_cursor_sees(in, r->call->syntax->open))) {
            if (seek_spare_closer(r)) continue;
            lookaheads++;
            in->at = tag;
            const bool dropped =
                at_key ? !ends_in_sentence(value) && take_other_argument(r) : take_call_end(r);
            in->at = tag;
            if (dropped) return keep_value(r, value, true);
        }
        in->at = tag + 1;
    }
    return false;
}

bool cria_read_tagged_arguments(cria_cursor *in, cria_call *call, const cria_tags *tags)
{
    reader r = {in, call, tags};
    while (cria_cursor_awaits(in, tags->key_open)) {
        cria_cursor_skip_space(in);
        if (!take_key(&r, &r.argument) || !read_value(&r)) return false;
    }
    if (!cria_cursor_expect(in, call->syntax->end) && !sees_call_end(&r)) {
        if (!call->listed.size || !sees_what_follows_call(&r)) return false;
        in->repaired = true;
    }
    return cria_call_end(call);
}
