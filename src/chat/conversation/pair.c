/* Pairs results with calls. Most templates show no ids, so a model knows a result by its place.
 *
 * A round is a run of the assistant's messages and all that follows until its next one. Within a
 * round, a result goes to the call with its id; without one, to the next call with its name; else
 * to the next call. A result that is left over stays where it is, and answers nothing. */

#include "chat/conversation/conversation.h"

typedef struct pairing {
    cria_conversation *c;
    size_t first, count; /* The round's calls are those from `first` to `count`. */
    json_t *ids,
        *names;      /* Each maps a text to a list of places among the calls, the latest first. */
    json_t *earlier; /* The name of the call with each id, in any round. */
} pairing;

static void index_call(pairing *p, json_t *index, cria_text key, size_t place)
{
    if (!key.size) return;
    if (!json_object_getn(index, key.data, key.size))
        json_object_setn_new(index, key.data, key.size, json_array());
    p->c->failed |= json_array_append_new(json_object_getn(index, key.data, key.size),
                                          json_integer((json_int_t)place)) != 0;
}

static void index_round(pairing *p)
{
    json_object_clear(p->ids);
    json_object_clear(p->names);
    for (size_t place = p->count; place-- > p->first;) {
        const cria_tool_call *call = &p->c->calls[place];
        index_call(p, p->ids, call->id, place);
        index_call(p, p->names, call->name, place);
    }
}

/* The first call under `key` that has no result yet, or NULL. */
static cria_tool_call *take(const pairing *p, const json_t *index, cria_text key)
{
    json_t *places = key.size ? json_object_getn(index, key.data, key.size) : NULL;
    for (size_t left = json_array_size(places); left--;) {
        cria_tool_call *call = &p->c->calls[json_integer_value(json_array_get(places, left))];
        json_array_remove(places, left);
        if (!call->result) return call;
    }
    return NULL;
}

static void pair(cria_tool_call *call, cria_message *result)
{
    if (!call) return;
    call->result = result;
    result->is_paired = true;
    result->name = call->name;
}

/* A result that is second, or late, has a known id. One whose id is unknown may be any call's. */
static cria_status pair_without_id(pairing *p, cria_message *result, size_t *open, cria_error *err)
{
    const cria_text id = result->call_id;
    const json_t *known = id.size ? json_object_getn(p->earlier, id.data, id.size) : NULL;
    while (*open < p->count && p->c->calls[*open].result) ++*open;
    if (known) result->name = cria_json_text(known);
    if (known || *open == p->count) return CRIA_OK;
    if (id.size && p->c->calls[*open].id.size && p->count - p->first > 1)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "the `tool_call_id` \"%.60s\" is none of the calls before it; give each "
                         "result the id of its call",
                         id.data);
    cria_tool_call *named = take(p, p->names, result->name);
    pair(named ? named : &p->c->calls[*open], result);
    return CRIA_OK;
}

static cria_status pair_round(pairing *p, cria_message *begin, cria_message *end, cria_error *err)
{
    index_round(p);
    for (cria_message *m = begin; m < end; m++)
        if (m->role == CRIA_TOOL) pair(take(p, p->ids, m->call_id), m);
    size_t open = p->first;
    for (cria_message *m = begin; m < end; m++)
        if (m->role == CRIA_TOOL && !m->is_paired) CRIA_TRY(pair_without_id(p, m, &open, err));
    return CRIA_OK;
}

static void add_call(pairing *p)
{
    const cria_tool_call *call = &p->c->calls[p->count++];
    if (call->id.size)
        p->c->failed |= json_object_setn_new(p->earlier, call->id.data, call->id.size,
                                             json_stringn(call->name.data, call->name.size)) != 0;
}

cria_status cria_conversation_pair(cria_conversation *c, cria_error *err)
{
    pairing p = {
        .c = c,
        .ids = cria_conversation_keep(c, json_object()),
        .names = cria_conversation_keep(c, json_object()),
        .earlier = cria_conversation_keep(c, json_object()),
    };
    if (c->failed) return cria_fail_memory(err);
    for (cria_message *m = c->messages, *end = m + c->count; m < end; p.first = p.count) {
        for (; m < end && m->role == CRIA_ASSISTANT; m++)
            for (size_t i = 0; i < m->n_calls; i++) add_call(&p);
        cria_message *answers = m;
        while (m < end && m->role != CRIA_ASSISTANT) m++;
        CRIA_TRY(pair_round(&p, answers, m, err));
    }
    return CRIA_OK;
}
