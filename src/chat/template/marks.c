/* Putting marks into texts, and taking them out of a template's output. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "chat/template/template.h"

enum { LONGEST_TAG = 64, PLACE_DIGITS = 9 };

/* The size of the tag, such as </think> or [INST], that starts at `at`; or 0. */
static size_t tag_size(cria_text text, size_t at)
{
    const char *tag = text.data + at;
    const size_t most = CRIA_MIN(text.size - at, LONGEST_TAG);
    const bool square = *tag == '[' && most > 1 && (tag[1] == '/' || isupper((uint8_t)tag[1]));
    for (size_t size = 1; (*tag == '<' || square) && size < most && tag[size] != *tag; size++)
        if (tag[size] == (square ? ']' : '>')) return size + 1;
    return 0;
}

json_t *cria_marks_find_tags(cria_text source)
{
    json_t *tags = json_object();
    for (size_t at = 0; tags && at < source.size; at++) {
        const size_t size = tag_size(source, at);
        if (!size || json_object_setn_new(tags, source.data + at, size, json_true()) == 0) continue;
        json_decref(tags);
        return NULL;
    }
    return tags;
}

static void add(const cria_rendering *r, cria_buffer *to, cria_text text, cria_mark mark)
{
    cria_buffer_add(to, text.data, text.size);
    cria_buffer_printf(to, "%s%c", r->nonce, (char)mark);
}

cria_text cria_mark_after(cria_rendering *r, cria_text text, cria_mark mark)
{
    cria_buffer marked = {0};
    add(r, &marked, text, mark);
    if (mark == CRIA_MARK_CUT) cria_buffer_add_byte(&marked, ' '); /* Shows whether it trims. */
    return cria_conversation_text(r->c, &marked);
}

cria_text cria_mark_trusted(cria_rendering *r, const char *text)
{
    return cria_conversation_printf(r->c, "%s%c%s%s%c", r->nonce, CRIA_MARK_TRUST, text, r->nonce,
                                    CRIA_MARK_TRUST);
}

/* Templates cut messages at their own tags, or refuse those that hold one. */
cria_text cria_mark_tags(cria_rendering *r, cria_text text, size_t from)
{
    cria_buffer marked = {0};
    size_t copied = 0;
    for (size_t at = from; at < text.size; at++) {
        const size_t size = tag_size(text, at);
        if (!size || !json_object_getn(r->variant->program->tags, text.data + at, size)) continue;
        add(r, &marked, (cria_text){text.data + copied, at + 1 - copied}, CRIA_MARK_ESCAPE);
        copied = at + 1;
    }
    if (!copied) return text;
    cria_buffer_add(&marked, text.data + copied, text.size - copied);
    return cria_conversation_text(r->c, &marked);
}

cria_text cria_mark_insert(cria_rendering *r, const cria_tool_call *call, cria_text insert)
{
    const size_t place = (size_t)(call - r->c->calls);
    if (!r->inserts) r->inserts = cria_conversation_alloc(r->c, r->c->n_calls, sizeof *r->inserts);
    if (r->inserts) r->inserts[place] = insert;
    cria_buffer marked = {0};
    add(r, &marked, call->name, CRIA_MARK_INSERT);
    cria_buffer_printf(&marked, "%0*zu", PLACE_DIGITS, place);
    return cria_conversation_text(r->c, &marked);
}

/* Moves text and flags from an output with marks to one without. */
typedef struct resolver {
    cria_rendering *r;
    cria_buffer text, flags;
    size_t at;
    size_t next_call; /* Those before it have had their inserts. A name may be written twice. */
    bool trusts;
} resolver;

static void copy_until(resolver *from, size_t end)
{
    cria_rendering *r = from->r;
    for (size_t i = from->at; from->trusts && i < end; i++)
        from->flags.data[i] &= ~CRIA_JINJA_LITERAL;
    cria_buffer_add(&r->text, from->text.data + from->at, end - from->at);
    cria_buffer_add(&r->flags, from->flags.data + from->at, end - from->at);
    from->at = end;
}

static void add_unescaped(cria_rendering *r, cria_text text)
{
    const size_t size = strlen(r->nonce);
    for (const char *mark; (mark = memmem(text.data, text.size, r->nonce, size));) {
        const size_t before = (size_t)(mark - text.data);
        cria_rendering_append(r, (cria_text){text.data, before}, true);
        text = (cria_text){mark + size + 1, text.size - before - size - 1};
    }
    cria_rendering_append(r, text, true);
}

/* Goes back from a mark in a call's name to where the call opens. */
static void put_insert(resolver *from, size_t mark, const char *digits)
{
    cria_rendering *r = from->r;
    char number[PLACE_DIGITS + 1] = {0};
    const size_t place = strtoul(memcpy(number, digits, PLACE_DIGITS), NULL, 10);
    const cria_call_syntax *syntax = r->variant->syntax;
    if (!r->inserts || place < from->next_call || place >= r->c->n_calls) return;
    const bool on_own_lines = syntax->before && strcmp(syntax->before, CRIA_LINE_END) == 0;
    from->next_call = place + 1;
    for (size_t at = mark; at-- > from->at && !(from->flags.data[at] & CRIA_JINJA_MESSAGE_END);) {
        if (strncmp(from->text.data + at, syntax->open, strlen(syntax->open)) != 0 ||
            from->flags.data[at] & CRIA_JINJA_LITERAL)
            continue;
        copy_until(from, at);
        add_unescaped(r, r->inserts[place]);
        cria_rendering_append(r, (cria_text){"\n", on_own_lines}, false);
        return;
    }
}

/* Returns whether the text was cut. */
static bool resolve(resolver *from)
{
    cria_rendering *r = from->r;
    const size_t size = strlen(r->nonce);
    const char *text = from->text.data, *end = text + from->text.size;
    for (const char *mark;
         (mark = memmem(text + from->at, from->text.size - from->at, r->nonce, size)) &&
         mark + size < end;) {
        const char kind = mark[size], *after = mark + size + 1;
        if (kind == CRIA_MARK_INSERT && end - after >= PLACE_DIGITS) {
            put_insert(from, (size_t)(mark - text), after);
            after += PLACE_DIGITS;
        }
        copy_until(from, (size_t)(mark - text));
        from->at = (size_t)(after - text);
        from->trusts ^= kind == CRIA_MARK_TRUST;
        if (kind != CRIA_MARK_CUT) continue;
        size_t kept = r->text.size;
        while (*after != ' ' && kept > 0 && isspace((uint8_t)r->text.data[kept - 1])) kept--;
        cria_buffer_truncate(&r->text, kept);
        cria_buffer_truncate(&r->flags, kept);
        return true;
    }
    copy_until(from, from->text.size);
    return false;
}

cria_status cria_marks_resolve(cria_rendering *r, cria_error *err)
{
    resolver from = {.r = r, .text = r->text, .flags = r->flags};
    r->text = r->flags = (cria_buffer){0};
    r->was_cut = resolve(&from);
    cria_buffer_free(&from.text);
    cria_buffer_free(&from.flags);
    return r->text.failed || r->flags.failed ? cria_fail_memory(err) : CRIA_OK;
}

void cria_marks_remove(const cria_rendering *r, char *message)
{
    const size_t size = strlen(r->nonce);
    for (char *mark; (mark = strstr(message, r->nonce)) && mark[size];)
        memmove(mark, mark + size + 1, strlen(mark + size));
}
