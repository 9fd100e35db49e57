/* Writes messages as the JSON that a template reads, in the spelling that it takes. */
#include <ctype.h>

#include "chat/template/template.h"

enum { SHORT_ID = 9 }; /* Mistral's are nine letters or digits. */

static bool suits(cria_text id, const cria_abilities *can)
{
    size_t size = 0;
    while (size < id.size && isalnum((uint8_t)id.data[size])) size++;
    return can->ids == CRIA_ANY_IDS
               ? id.size > 0
               : can->ids == CRIA_SHORT_IDS && size == SHORT_ID && id.size == size;
}

void cria_messages_give_ids(cria_conversation *c, const cria_abilities *can)
{
    json_t *used = cria_conversation_keep(c, json_object());
    for (cria_message *m = c->messages; m < c->messages + c->count; m++) {
        if (m->role == CRIA_TOOL && !m->is_paired && !suits(m->call_id, can))
            m->call_id = cria_conversation_printf(c, "msg%06zu", (size_t)(m - c->messages));
        for (cria_tool_call *call = m->calls; call < m->calls + m->n_calls; call++) {
            const size_t place = (size_t)(call - c->calls);
            /* Kimi's models write a call's name only as a part of its id. */
            if (can->ids == CRIA_NAMED_IDS || can->ids == CRIA_NAMED_IDS_BY_TURN)
                call->id = cria_conversation_printf(
                    c, "functions.%s:%zu", call->name.data,
                    can->ids == CRIA_NAMED_IDS ? place : (size_t)(call - m->calls));
            else if (!suits(call->id, can) || json_object_getn(used, call->id.data, call->id.size))
                call->id = cria_conversation_printf(c, "cid%06zu", place);
            c->failed |= json_object_setn_new(used, call->id.data, call->id.size, json_true()) != 0;
            if (call->result) call->result->call_id = call->id;
        }
    }
}

static json_t *string_of(cria_text text)
{
    return json_stringn_nocheck(text.size ? text.data : "", text.size);
}

static json_t *part_of(cria_text text)
{
    return json_pack("{ss so}", "type", "text", "text", string_of(text));
}

static json_t *content_of(cria_rendering *r, const cria_message *m)
{
    const cria_abilities *can = &r->variant->can;
    if (m->content.is_list && can->parts[m->role]) {
        json_t *parts = json_array();
        for (const cria_piece *piece = m->content.first; piece; piece = piece->next)
            cria_conversation_append(r->c, parts, part_of(piece->text));
        return parts;
    }
    cria_text text = cria_content_text(r->c, m->content);
    if (!text.size && m->role == CRIA_ASSISTANT && !can->empty_replies) text = cria_text_of(" ");
    return can->needs_parts ? json_pack("[o]", part_of(text)) : string_of(text);
}

static json_t *arguments_of(cria_rendering *r, json_t *arguments)
{
    const cria_abilities *can = &r->variant->can;
    if (json_is_string(arguments) && can->raw_arguments) return json_incref(arguments);
    if (json_is_string(arguments))
        arguments = cria_conversation_keep(r->c, json_pack("{sO}", "arguments", arguments));
    return can->needs_string_arguments ? string_of(cria_conversation_dump(r->c, arguments))
                                       : json_incref(arguments);
}

static void set_calls(cria_rendering *r, json_t *out, const cria_message *m)
{
    const cria_abilities *can = &r->variant->can;
    const bool speaks = !cria_content_is_empty(m->content),
               is_insert = speaks && can->needs_inserts;
    if (speaks && !is_insert) cria_conversation_set(r->c, out, "content", content_of(r, m));
    else if (can->beside_calls == CRIA_EMPTY_CONTENT)
        cria_conversation_set(r->c, out, "content", json_string(""));
    else if (can->beside_calls == CRIA_NULL_CONTENT)
        cria_conversation_set(r->c, out, "content", json_null());

    json_t *calls = json_array();
    for (const cria_tool_call *call = m->calls; call < m->calls + m->n_calls; call++) {
        cria_text name = call->name;
        if (is_insert && call == m->calls)
            name = cria_mark_insert(r, call, cria_content_text(r->c, m->content));
        cria_conversation_append(r->c, calls,
                                 json_pack("{so ss s{so so}}", "id", string_of(call->id), "type",
                                           "function", "function", "name", string_of(name),
                                           "arguments", arguments_of(r, call->arguments)));
    }
    cria_conversation_set(r->c, out, "tool_calls", calls);
}

/* A template may know members that we do not. */
static void set_others(cria_rendering *r, json_t *out, const json_t *source)
{
    static const char *const known[] = {
        "role",          "content",           "name",     "tool_call_id", "tool_calls",
        "function_call", "reasoning_content", "thinking", "reasoning",    "refusal",
    };
    const char *key;
    json_t *value;
    json_object_foreach((json_t *)source, key, value)
    {
        size_t i = 0;
        while (i < CRIA_COUNT(known) && !cria_text_is(cria_text_of(key), known[i])) i++;
        if (i == CRIA_COUNT(known) && !json_is_null(value))
            cria_conversation_set(r->c, out, key, json_incref(value));
    }
}

static json_t *message_of(cria_rendering *r, const cria_message *m)
{
    json_t *out = json_pack("{ss}", "role", cria_role_names[m->role]);
    if (m->name.size) cria_conversation_set(r->c, out, "name", string_of(m->name));
    if (m->role == CRIA_TOOL)
        cria_conversation_set(r->c, out, "tool_call_id", string_of(m->call_id));
    if (m->n_calls) set_calls(r, out, m);
    else cria_conversation_set(r->c, out, "content", content_of(r, m));
    if (m->reasoning.first || (m->role == CRIA_ASSISTANT && r->variant->can.needs_reasoning)) {
        json_t *reasoning = string_of(cria_content_text(r->c, m->reasoning));
        cria_conversation_set(r->c, out, "reasoning_content", json_incref(reasoning));
        cria_conversation_set(r->c, out, "thinking", reasoning);
    }
    set_others(r, out, m->source);
    return out;
}

void cria_messages_set(cria_rendering *r, const cria_message *messages, size_t count)
{
    json_t *out = json_array();
    for (size_t i = 0; i < count && !r->c->failed; i++)
        cria_conversation_append(r->c, out, message_of(r, &messages[i]));
    cria_rendering_set(r, "messages", out);
}
