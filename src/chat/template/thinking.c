/* Turns a model's thinking on or off, and finds reasoning that is written into a reply's text. */
#include <string.h>

#include "chat/template/template.h"

/* Whether a text ends with a marker, but for white space. */
static bool ends_with(const cria_buffer *buffer, const char *marker)
{
    return cria_text_ends_with(cria_trim_blanks((cria_text){buffer->data, buffer->size}), marker);
}

/* A client that does not know of reasoning sends it back at the start of a reply's content. Gives
 * what follows the opening marker if there is one, and in *closed the size with the closing one. */
static cria_text leading_thought(const cria_rendering *r, const cria_message *m, size_t *closed)
{
    const cria_reasoning_syntax *thoughts = r->variant->thoughts;
    *closed = 0;
    if (!thoughts || m->role != CRIA_ASSISTANT || !m->content.first || m->reasoning.first)
        return (cria_text){0};
    const cria_text text = m->content.first->text;
    const size_t blank = strspn(text.data, " \n"), open = blank + strlen(thoughts->open);
    if (strncmp(text.data + blank, thoughts->open, open - blank) != 0) return (cria_text){0};
    const char *close = strstr(text.data, thoughts->close);
    if (close) *closed = (size_t)(close - text.data) + strlen(thoughts->close);
    return (cria_text){text.data + open, text.size - open};
}

cria_text cria_thinking_skip(const cria_rendering *r, const cria_message *m,
                             const cria_piece *piece)
{
    size_t closed = 0;
    if (piece == m->content.first) leading_thought(r, m, &closed);
    return (cria_text){piece->text.data + closed, piece->text.size - closed};
}

/* Takes the nearest level that the template does not refuse, the higher on a tie. */
static void set_effort(cria_rendering *r, const char *effort)
{
    static const char *const levels[] = {"none", "minimal", "low", "medium",
                                         "high", "xhigh",   "max"};
    enum { LOW = 2, HIGH = 4, LEVELS = CRIA_COUNT(levels) };
    int asked = 0;
    while (asked < LEVELS && strcmp(levels[asked], effort) != 0) asked++;
    /* Harmony's template prints any level, but its models know three. */
    const bool harmony = cria_is_harmony(r->variant->syntax);
    const int least = harmony ? LOW : asked > 0, most = harmony ? HIGH : LEVELS - 1;
    for (int i = 0; asked < LEVELS && i < 2 * LEVELS; i++) {
        const int level = asked + (i % 2 ? (i + 1) / 2 : -i / 2); /* 0, +1, -1, +2, ... */
        if (level < least || level > most) continue;
        cria_rendering_set(r, "reasoning_effort", json_string(levels[level]));
        if (cria_rendering_try(r, NULL)) return;
    }
    cria_rendering_set(r, "reasoning_effort", json_string(effort));
}

void cria_thinking_set(cria_rendering *r, bool thinks, const char *effort)
{
    const cria_abilities *can = &r->variant->can;
    cria_rendering_set(r, "enable_thinking", json_boolean(thinks));
    if (can->thinking_switch) cria_rendering_set(r, can->thinking_switch, json_boolean(thinks));
    if (effort && (!*effort || strcmp(effort, "auto") == 0 || strcmp(effort, "default") == 0))
        effort = NULL;
    if (!thinks && !can->thinking_switch) effort = can->least_effort ? can->least_effort : "none";
    if (thinks && !effort && can->needs_effort) effort = "high";
    if (effort) set_effort(r, effort);
}

cria_text cria_thinking_begun(cria_rendering *r, const cria_message *reply)
{
    if (!cria_is_harmony(r->variant->syntax) && !r->variant->thoughts) return (cria_text){0};
    cria_piece whole = {.text = cria_content_text(r->c, reply->content)};
    if (!whole.text.size && !cria_content_is_empty(reply->reasoning))
        return cria_content_text(r->c, reply->reasoning);
    size_t closed;
    const cria_message joined = {reply->role, .content = {&whole, &whole}, reply->reasoning};
    return leading_thought(r, &joined, &closed);
}

/* Moves the first `size` bytes of a text to the output. */
static void pass_on(cria_rendering *r, cria_text *text, size_t size, bool literal)
{
    cria_rendering_append(r, (cria_text){text->data, size}, literal);
    *text = (cria_text){text->data + size, text->size - size};
}

void cria_thinking_reopen(cria_rendering *r, const cria_message *reply, cria_text thought)
{
    const cria_reasoning_syntax *thoughts = r->variant->thoughts;
    if (cria_is_harmony(r->variant->syntax)) {
        cria_rendering_append(r, cria_text_of(CRIA_HARMONY_ANALYSIS), false);
    } else if (!ends_with(&r->text, thoughts->open)) {
        cria_rendering_append(r, cria_text_of(thoughts->open), false);
        cria_rendering_append(r, (cria_text){"\n", thoughts->forced_close[0] == '\n'}, false);
    }
    if (!r->c->failed && r->text.data[r->text.size - 1] == '\n' && thought.data[0] == '\n')
        thought = (cria_text){thought.data + 1, thought.size - 1};
    const char *close = reply->reasoning.first ? NULL : strstr(thought.data, thoughts->close);
    if (close) {
        const size_t size = strlen(thoughts->close);
        pass_on(r, &thought, (size_t)(close - thought.data), true);
        pass_on(r, &thought, size + strspn(close + size, " \n"), false);
    }
    cria_rendering_append(r, thought, true);
}

void cria_thinking_close(cria_rendering *r)
{
    const cria_reasoning_syntax *thoughts = r->variant->thoughts;
    if (thoughts && ends_with(&r->text, thoughts->open))
        cria_rendering_append(r, cria_text_of(thoughts->forced_close), false);
}
