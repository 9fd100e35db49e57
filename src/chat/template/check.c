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

cria_status cria_check_shown(const cria_rendering *r, cria_error *err)
{
    static const char remedy[] = "give another template with --chat-template-file";
    const cria_conversation *c = r->c;
    size_t cursor = 0;
    for (size_t i = 0; i < json_array_size(c->listed); i++) {
        const json_t *name =
            cria_field(cria_field(json_array_get(c->listed, i), "function"), "name");
        if (!cria_rendering_shows(r, &cursor, last_word(cria_json_text(name))))
            return cria_fail(err, CRIA_BAD_INPUT, "the chat template leaves out tools[%zu]; %s", i,
                             remedy);
    }
    cursor = 0;
    for (const cria_message *m = c->messages; m < c->messages + c->count; m++) {
        const cria_piece *last = m->content.last;
        size_t own = cursor; /* Only the messages that never move lead the search on. */
        bool shown =
            !last || cria_rendering_shows(
                         r, m->role == CRIA_ASSISTANT || m->role == CRIA_USER ? &cursor : &own,
                         last_word(cria_thinking_skip(r, m, last)));
        for (size_t i = 0; shown && i < m->n_calls; i++)
            shown = cria_rendering_shows(r, &cursor, last_word(m->calls[i].name));
        if (!shown)
            return cria_fail(err, CRIA_BAD_INPUT, "the chat template leaves out messages[%zu]; %s",
                             (size_t)(m - c->messages), remedy);
    }
    return CRIA_OK;
}
