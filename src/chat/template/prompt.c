/* From a conversation to a prompt: the steps, in their order. */
#include "chat/template/template.h"

static void escape_tags(cria_rendering *r, cria_message *m)
{
    for (cria_piece *piece = m->content.first; piece; piece = piece->next)
        piece->text =
            cria_mark_tags(r, piece->text, piece->text.size - cria_thinking_skip(r, m, piece).size);
    for (cria_piece *piece = m->reasoning.first; piece; piece = piece->next)
        piece->text = cria_mark_tags(r, piece->text, 0);
}

/* Marks where the last message ends. *size is that of its answer so far, if it is a reply. */
static cria_status mark_end(cria_rendering *r, size_t *size, cria_error *err)
{
    cria_conversation *c = r->c;
    cria_message *last = &c->messages[c->count - 1];
    if (last->n_calls || !last->content.last)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "`continue_final_message` needs a last message with text and no call");
    cria_piece *piece = last->content.last;
    if (last->role == CRIA_ASSISTANT) *size = cria_content_text(c, last->content).size;
    piece->text = cria_mark_after(r, piece->text, CRIA_MARK_CUT);
    return CRIA_OK;
}

/* To continue a reply that is empty, or begins with reasoning, is to open one and add that. */
static cria_text take_reasoning(cria_rendering *r, const cria_message *last)
{
    cria_conversation *c = r->c;
    if (!c->continues_reply || last->role != CRIA_ASSISTANT || last->n_calls) return (cria_text){0};
    const cria_text thought = cria_thinking_begun(r, last);
    if (!thought.data && !cria_content_is_empty(last->content)) return thought;
    c->count--;
    c->continues_reply = false;
    c->opens_reply = true;
    cria_rendering_set(r, "add_generation_prompt", json_true());
    return thought;
}

static cria_status run(cria_rendering *r, cria_error *err)
{
    cria_conversation *c = r->c;
    const cria_abilities *can = &r->variant->can;
    const bool lists = c->listed && can->tools;
    if (c->documents && json_array_size(c->documents)) {
        if (!can->documents)
            return cria_fail(err, CRIA_BAD_INPUT,
                             "the chat template shows no `documents`; put their text in a message");
        cria_rendering_set(r, "documents", json_incref(c->documents));
    }
    if (lists) cria_rendering_set(r, "tools", cria_schemas_fit(r, false));
    if (lists && !cria_rendering_try(r, NULL))
        cria_rendering_set(r, "tools", cria_schemas_fit(r, true));
    cria_messages_give_ids(c, can);
    cria_repair_messages(r, c->listed && !lists ? cria_tools_as_text(r) : (cria_content){0});
    return cria_rendering_run(r, err);
}

static cria_status make(cria_prompt *out, cria_rendering *r, const cria_prompt_options *options,
                        cria_error *err)
{
    cria_conversation *c = r->c;
    const cria_message *last = &c->messages[c->count - 1];
    const cria_text thought = take_reasoning(r, last);
    const bool thinks = options->thinks || thought.data;
    size_t answer = thought.size;
    cria_rendering_add_defaults(r);
    cria_thinking_set(r, thinks, options->effort);
    if (c->continues_reply) CRIA_TRY(mark_end(r, &answer, err));
    for (size_t i = 0; i < c->count && !options->parse_markers; i++)
        escape_tags(r, &c->messages[i]);
    CRIA_TRY(run(r, err));
    if (!options->parse_markers) CRIA_TRY(cria_check_shown(r, err));

    if (thought.data) cria_thinking_reopen(r, last, thought);
    else if (!thinks && !c->continues_reply) cria_thinking_close(r);
    out->may_think = !thinks && !r->variant->can.thinking_switch;
    CRIA_TRY(cria_rendering_finish(r, out, err));
    const cria_range *tail = out->n_literal ? &out->literal[out->n_literal - 1] : NULL;
    if (tail && tail->end == out->text.size) out->begun = CRIA_MIN(answer, tail->end - tail->begin);
    return CRIA_OK;
}

cria_status cria_prompt_make(cria_prompt *out, const cria_template *chat, cria_conversation *c,
                             const cria_prompt_options *options, cria_error *err)
{
    *out = (cria_prompt){0};
    cria_rendering r;
    cria_status status =
        cria_rendering_open(&r, &chat->variants[c->tools != NULL], c, options->variables, err);
    if (status == CRIA_OK) status = make(out, &r, options, err);
    if (status != CRIA_OK) cria_prompt_free(out);
    cria_rendering_free(&r);
    return status;
}
