/* OpenAI's chat completions. The library reads this dialect's bodies as they are. */
#include <string.h>

#include "server/dialect/shared.h"

/* With the older `functions`, a reply makes one call, and gives it as `function_call`. */
static bool uses_functions(const generation *g)
{
    return json_array_size(cria_field(g->x->body, "functions")) &&
           !json_array_size(cria_field(g->x->body, "tools"));
}

static cria_status translate(generation *g, json_t *bodies, cria_error *err)
{
    const json_t *given = g->x->body,
                 *tools = cria_field(given, uses_functions(g) ? "functions" : "tools");
    if (!json_array_size(cria_field(given, "messages")))
        return cria_fail(err, CRIA_BAD_INPUT, "`messages` must be a list of at least one message");
    json_t *body = add_body(g, bodies),
           *functions = json_is_array(tools) ? set_list(body, "tools") : NULL;
    for (size_t i = 0; i < json_array_size(tools); i++)
        json_array_append_new(functions, chat_tool(g, json_array_get(tools, i)));
    if (uses_functions(g)) {
        set_field(body, "tool_choice", cria_field(given, "function_call"));
        set_field(body, "parallel_tool_calls", json_false());
        json_object_del(body, "functions");
        json_object_del(body, "function_call");
    }
    translate_tool_choice(body);
    continue_last_reply(body);
    return CRIA_OK;
}

static json_t *token(generation *g, choice *c, const cria_event *event)
{
    (void)c;
    return event->count || field_true(g->x->body, "logprobs") ? token_logprobs(g, event) : NULL;
}

/* Consumes `message`, which is the whole of one or a delta. */
static json_t *describe_choice(const generation *g, choice *c, json_t *message)
{
    json_t *logprobs =
        json_array_size(c->tokens) ? json_pack("{so}", "content", take_tokens(c)) : NULL;
    const char *finish = openai_finish(c);
    if (finish && uses_functions(g) && strcmp(finish, "tool_calls") == 0) finish = "function_call";
    return json_pack("{si so so? ss?}", "index", c->index, g->streams ? "delta" : "message",
                     message, "logprobs", logprobs, "finish_reason", finish);
}

/* Adds a call to a message, or to a delta. */
static void add_reply_call(const generation *g, json_t *message, const part *p)
{
    const char *type = is_custom(g, p) ? "custom" : "function";
    json_t *members = json_pack("{sO so}", "name", p->name, is_custom(g, p) ? "input" : "arguments",
                                call_text(g, p));
    if (uses_functions(g)) {
        json_object_set_new(message, "function_call", members);
        return;
    }
    if (!cria_field(message, "tool_calls")) set_list(message, "tool_calls");
    json_array_append_new(cria_field(message, "tool_calls"),
                          json_pack("{so ss so so*}", "id", json_sprintf("call_%s", p->id), "type",
                                    type, type, members, "index",
                                    g->streams ? json_integer(p->choice->n_calls - 1) : NULL));
}

static json_t *describe_message(const generation *g, const choice *c)
{
    json_t *message =
        json_pack("{ss so}", "role", "assistant", "content", joined_text(c, CRIA_EVENT_CONTENT));
    json_t *reasoning = joined_text(c, CRIA_EVENT_REASONING);
    if (json_string_length(reasoning)) json_object_set(message, "reasoning_content", reasoning);
    json_decref(reasoning);
    if (!c->n_calls) return message;

    for (const part *p = c->parts; p < c->parts + c->n_parts; p++)
        if (p->kind == CRIA_EVENT_CALL) add_reply_call(g, message, p);
    if (!json_string_length(cria_field(message, "content")))
        json_object_set_new(message, "content", json_null());
    return message;
}

static void answer(generation *g)
{
    json_t *choices = json_array();
    for (choice *c = g->choices; c < g->choices + g->n_choices; c++)
        json_array_append_new(choices, describe_choice(g, c, describe_message(g, c)));
    openai_answer(g, choices);
}

static void begin(generation *g)
{
    for (choice *c = g->choices; c < g->choices + g->n_choices; c++)
        openai_send(g, describe_choice(g, c, json_pack("{ss sn}", "role", "assistant", "content")));
}

static void delta(generation *g, const part *p, json_t *text)
{
    json_t *change = json_object();
    if (p->kind == CRIA_EVENT_CALL) add_reply_call(g, change, p);
    else set_field(change, p->kind == CRIA_EVENT_REASONING ? "reasoning_content" : "content", text);
    openai_send(g, describe_choice(g, p->choice, change));
}

static void end_choice(generation *g, choice *c)
{
    openai_send(g, describe_choice(g, c, json_object()));
}

const dialect chat_dialect = {
    .translate = translate,
    .takes_n = true,
    .token = token,
    .answer = answer,
    .begin = begin,
    .delta = delta,
    .end_choice = end_choice,
    .end = openai_end,
};
