/* OpenAI's chat completions. The library reads this dialect's bodies as they are. */
#include "server/translate.h"

static cria_status translate(generation *g, json_t *bodies, cria_error *err)
{
    const json_t *messages = field(g->x->body, "messages");
    if (!json_array_size(messages))
        return cria_fail(err, CRIA_BAD_INPUT, "`messages` must be a list of at least one message");
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *content = field(json_array_get(messages, i), "content");
        for (size_t j = 0; j < json_array_size(content); j++)
            CRIA_TRY(refuse_media(json_array_get(content, j), err));
    }
    continue_last_reply(add_body(g, bodies));
    return CRIA_OK;
}

static json_t *token(generation *g, choice *c, const cria_event *event)
{
    (void)c;
    return event->count || field_true(g->x->body, "logprobs") ? token_logprobs(g, event) : NULL;
}

static json_t *envelope(const generation *g, json_t *choices)
{
    return openai_envelope(g, "chatcmpl-", g->streams ? "chat.completion.chunk" : "chat.completion",
                           choices);
}

/* Consumes `message`, which is the whole of one or a delta. */
static json_t *describe_choice(const generation *g, choice *c, json_t *message)
{
    json_t *logprobs =
        json_array_size(c->tokens) ? json_pack("{so}", "content", take_tokens(c)) : NULL;
    return json_pack("{si so so? ss?}", "index", c->index, g->streams ? "delta" : "message",
                     message, "logprobs", logprobs, "finish_reason", openai_finish(c));
}

static json_t *describe_call(const part *p)
{
    return json_pack("{so ss s{sO so}}", "id", prefixed_id("call_", p->id), "type", "function",
                     "function", "name", p->name, "arguments", part_text(p));
}

static json_t *describe_message(const choice *c)
{
    json_t *message =
        json_pack("{ss so}", "role", "assistant", "content", joined_text(c, CRIA_EVENT_CONTENT));
    json_t *reasoning = joined_text(c, CRIA_EVENT_REASONING);
    if (json_string_length(reasoning)) json_object_set(message, "reasoning_content", reasoning);
    json_decref(reasoning);
    if (!c->n_calls) return message;

    json_t *calls = json_array();
    for (const part *p = c->parts; p < c->parts + c->n_parts; p++)
        if (p->kind == CRIA_EVENT_CALL) json_array_append_new(calls, describe_call(p));
    json_object_set_new(message, "tool_calls", calls);
    if (!json_string_length(field(message, "content")))
        json_object_set_new(message, "content", json_null());
    return message;
}

static void answer(generation *g)
{
    json_t *choices = json_array();
    for (choice *c = g->choices; c < g->choices + g->n_choices; c++)
        json_array_append_new(choices, describe_choice(g, c, describe_message(c)));
    json_t *whole = envelope(g, choices);
    json_object_set_new(whole, "usage", openai_usage(g));
    exchange_write(g->x, whole);
}

static void send_delta(generation *g, choice *c, json_t *delta)
{
    send_data(g, envelope(g, json_pack("[o]", describe_choice(g, c, delta))));
}

static void begin(generation *g)
{
    for (choice *c = g->choices; c < g->choices + g->n_choices; c++)
        send_delta(g, c, json_pack("{ss sn}", "role", "assistant", "content"));
}

static void delta(generation *g, choice *c, const part *p, json_t *text)
{
    if (p->kind == CRIA_EVENT_CALL) {
        json_t *call = describe_call(p);
        json_object_set_new(call, "index", json_integer(c->n_calls - 1));
        send_delta(g, c, json_pack("{s[o]}", "tool_calls", call));
    } else {
        const char *key = p->kind == CRIA_EVENT_REASONING ? "reasoning_content" : "content";
        send_delta(g, c, json_pack("{sO}", key, text));
    }
}

static void end_choice(generation *g, choice *c)
{
    send_delta(g, c, json_object());
}

static void end(generation *g)
{
    openai_end(g, envelope(g, json_array()));
}

const dialect chat_dialect = {
    .translate = translate,
    .takes_n = true,
    .token = token,
    .answer = answer,
    .begin = begin,
    .delta = delta,
    .end_choice = end_choice,
    .end = end,
};
