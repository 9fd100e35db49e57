/* The probes cannot try every conversation, so no prompt is let through unchecked. */
#include <ctype.h>

#include "base/fields.h"
#include "chat/template/template.h"

static bool is_letter(char c)
{
    return isalpha((uint8_t)c) || c == '_';
}

/* No template changes such a word, unless it is a switch like /no_think. */
static cria_text last_word(cria_text text)
{
    for (size_t end = text.size, begin; end; end = begin) {
        while (end && !is_letter(text.data[end - 1])) end--;
        for (begin = end; begin && is_letter(text.data[begin - 1]);) begin--;
        if (!begin || text.data[begin - 1] != '/')
            return (cria_text){text.data + begin, end - begin};
    }
    return (cria_text){0};
}

static bool shows_text(const cria_rendering *r, size_t *cursor, const cria_message *m)
{
    const cria_piece *last = m ? m->content.last : NULL;
    return !last || cria_rendering_shows(r, cursor, last_word(cria_thinking_skip(r, m, last)));
}

/* In the prompt's order, in which the search is quick. */
static bool shows_message(const cria_rendering *r, size_t *cursor, const cria_message *m)
{
    bool shown = m->is_paired || shows_text(r, cursor, m);
    size_t among_calls = *cursor;
    for (size_t i = 0; shown && i < m->n_calls; i++)
        shown = cria_rendering_shows(r, &among_calls, last_word(m->calls[i].name)) &&
                shows_text(r, cursor, m->calls[i].result);
    return shown;
}

static cria_status refuse(const char *list, size_t place, cria_error *err)
{
    return cria_fail(err, CRIA_BAD_INPUT,
                     "the chat template leaves out %s[%zu]; give another template with "
                     "--chat-template-file",
                     list, place);
}

cria_status cria_check_shown(const cria_rendering *r, cria_error *err)
{
    const cria_conversation *c = r->c;
    size_t cursor = 0;
    for (size_t i = 0; i < json_array_size(c->listed); i++) {
        const json_t *function = cria_field(json_array_get(c->listed, i), "function");
        if (!cria_rendering_shows(r, &cursor,
                                  last_word(cria_json_text(cria_field(function, "name")))))
            return refuse("tools", i, err);
    }
    for (size_t i = 0; i < c->count; i++) {
        if (i < 2) cursor = 0; /* Tools and the first instructions may be anywhere. */
        if (!shows_message(r, &cursor, &c->messages[i])) return refuse("messages", i, err);
    }
    return CRIA_OK;
}
