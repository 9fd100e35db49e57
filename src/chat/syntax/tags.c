/* Arguments between tags. Values have no escapes, and models drop closing tags, so what ends a
 * value is judged by what follows it, and by the tool's schema. */
#include "chat/syntax/syntax.h"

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

/* Whether an argument that the call lacks begins here. It does not, and the tag is part of the open
 * value, if it comes again, or is closed where no value could end. */
static bool take_other_argument(const reader *r)
{
    cria_cursor *in = r->in;
    cria_argument other, later;
    if (!take_key(r, &other) || cria_same_text(other.key, r->argument.key) ||
        !cria_call_lacks(r->call, other.key))
        return false;
    for (bool closed = false; cria_cursor_seek(in, "<") && !sees_call_end(r);) {
        if (!closed && cria_cursor_sees(in, r->tags->value_close)) {
            if (!(closed = take_closer(r))) return false;
        } else if (!cria_cursor_sees(in, r->tags->key_open)) {
            in->at++;
        } else if (take_key(r, &later) && cria_same_text(later.key, other.key)) {
            return false;
        }
    }
    return true;
}

/* Moves to the next closing tag, unless another argument or the end comes first. */
static bool seek_closer(const reader *r)
{
    for (; cria_cursor_seek(r->in, "<"); r->in->at++) {
        if (cria_cursor_sees(r->in, r->tags->value_close)) return true;
        if (cria_cursor_sees(r->in, r->tags->key_open)) break;
    }
    return false;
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
    const size_t begin = in->at;
    for (bool nested = false; cria_cursor_seek(in, "<");) {
        const cria_text value = cria_cursor_since(in, begin);
        const size_t tag = in->at;
        if (cria_cursor_sees(in, r->tags->value_close)) {
            /* Unless the value quotes an argument, a second closing tag is a stutter. */
            if (take_closer(r) || (!nested && take_closer(r)))
                return keep_value(r, value, r->tags->framed);
            in->at = tag + 1;
        } else if (!r->call->exact && cria_cursor_sees(in, r->tags->key_open)) {
            nested = !take_other_argument(r);
            in->at = tag + nested;
            if (!nested) return keep_value(r, value, true);
        } else if (r->call->exact || !sees_call_end(r)) {
            in->at++;
        } else if (!seek_closer(r)) {
            in->at = tag;
            return keep_value(r, value, true);
        }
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
        in->mended = true;
    }
    return cria_call_end(call);
}
