/* OpenAI's plain completions. */
#include "server/dialect/shared.h"

static cria_status translate(generation *g, json_t *bodies, cria_error *err)
{
    const json_t *given = g->x->body, *logprobs = cria_field(given, "logprobs");
    const json_t *prompt = cria_field(given, "prompt"), *suffix = cria_field(given, "suffix");
    bool echoes = false;
    CRIA_TRY(cria_field_bool(given, "echo", &echoes, err));
    if (suffix && !json_is_string(suffix))
        return cria_fail(err, CRIA_BAD_INPUT, "`suffix` must be text");
    if (echoes && ((logprobs && !json_is_false(logprobs)) || suffix))
        return cria_fail(err, CRIA_BAD_INPUT,
                         "`echo` cannot go with `logprobs` or `suffix`; leave one out");
    if (!json_string_length(suffix)) return add_prompts(g, bodies, "prompt", err);
    if (!json_is_string(prompt))
        return cria_fail(err, CRIA_BAD_INPUT, "beside a `suffix`, `prompt` must be one text");
    return add_infill(g, bodies, &(infill){.prefix = prompt, .suffix = suffix}, err);
}

static json_int_t count_characters(cria_text text)
{
    json_int_t count = 0;
    for (size_t i = 0; i < text.size; i++) count += (text.data[i] & 0xC0) != 0x80;
    return count;
}

static json_t *token(generation *g, choice *c, const cria_event *event)
{
    const json_t *wanted = cria_field(g->x->body, "logprobs");
    if (!wanted || json_is_false(wanted)) return NULL;
    json_t *top = json_object();
    for (size_t i = 0; i < event->count; i++) {
        json_t *text = token_text(g, event->top[i].token);
        const cria_text key = text_of(text);
        if (!json_object_getn(top, key.data, key.size)) /* Parts of characters all read U+FFFD. */
            json_object_setn_new(top, key.data, key.size, json_real(event->top[i].logprob));
        json_decref(text);
    }
    cria_text bytes;
    bytes.data = cria_token_bytes(g->x->server->model, event->chosen.token, &bytes.size);
    const json_int_t offset = c->characters;
    c->characters += count_characters(bytes);
    return json_pack("{so sf so sI}", "tokens", token_text(g, event->chosen.token),
                     "token_logprobs", (double)event->chosen.logprob, "top_logprobs", top,
                     "text_offset", offset);
}

/* This API has a list for each property of the tokens. */
static json_t *take_logprobs(choice *c)
{
    json_t *tokens = take_tokens(c), *lists = json_array_size(tokens) ? json_object() : NULL;
    for (size_t i = 0; i < json_array_size(tokens); i++) {
        const char *key;
        json_t *value;
        json_object_foreach(json_array_get(tokens, i), key, value)
        {
            json_array_append(i ? cria_field(lists, key) : set_list(lists, key), value);
        }
    }
    json_decref(tokens);
    return lists;
}

/* Consumes `text`. */
static json_t *describe_choice(choice *c, json_t *text)
{
    return json_pack("{si so so? ss?}", "index", c->index, "text", text, "logprobs",
                     take_logprobs(c), "finish_reason", openai_finish(c));
}

static cria_text echoed(const generation *g, const choice *c)
{
    cria_text prompt = {"", 0};
    if (field_true(g->x->body, "echo")) prompt.data = cria_request_prompt(c->request, &prompt.size);
    return prompt;
}

static void answer(generation *g)
{
    json_t *choices = json_array();
    for (choice *c = g->choices; c < g->choices + g->n_choices; c++) {
        json_t *content = joined_text(c, CRIA_EVENT_CONTENT);
        const cria_text before = echoed(g, c), after = text_of(content);
        json_t *text = json_pack("s%+%", before.data, before.size, after.data, after.size);
        json_array_append_new(choices, describe_choice(c, text));
        json_decref(content);
    }
    openai_answer(g, choices);
}

static void begin(generation *g)
{
    for (choice *c = g->choices; c < g->choices + g->n_choices; c++) {
        const cria_text prompt = echoed(g, c);
        if (prompt.size) openai_send(g, describe_choice(c, json_stringn(prompt.data, prompt.size)));
    }
}

static void delta(generation *g, const part *p, json_t *text)
{
    openai_send(g, describe_choice(p->choice, json_incref(text)));
}

static void end_choice(generation *g, choice *c)
{
    openai_send(g, describe_choice(c, json_string("")));
}

const dialect completions_dialect = {
    .translate = translate,
    .takes_n = true,
    .token = token,
    .answer = answer,
    .begin = begin,
    .delta = delta,
    .end_choice = end_choice,
    .end = openai_end,
};
