#include <openssl/rand.h>

#include "base/macros.h"
#include "server/generation/generation.h"

void send_data(generation *g, json_t *data)
{
    cria_buffer_add_string(&g->x->out, "data: ");
    exchange_write(g->x, data);
    cria_buffer_add_string(&g->x->out, "\n\n");
    g->events_sent++;
}

void send_named(generation *g, json_t *data)
{
    cria_buffer_printf(&g->x->out, "event: %s\n", field_text(data, "type"));
    send_data(g, data);
}

json_t *part_text(const part *p)
{
    return json_stringn(cria_buffer_text(&p->text).data, p->text.size);
}

json_t *joined_text(const choice *c, cria_event_kind kind)
{
    cria_buffer all = {0};
    for (const part *p = c->parts; p < c->parts + c->n_parts; p++)
        if (p->kind == kind) cria_buffer_add(&all, p->text.data, p->text.size);
    return take_string(&all);
}

void make_id(char id[ID_SIZE])
{
    static const char letters[] = "abcdefghijklmnopqrstuvwxyz234567";
    unsigned char random[ID_SIZE] = {0};
    RAND_bytes(random, sizeof random);
    for (int i = 0; i < ID_SIZE - 1; i++) id[i] = letters[random[i] % 32];
    id[ID_SIZE - 1] = '\0';
}

cria_status tokenize(json_t **out, const server *s, cria_text text, unsigned flags, cria_error *err)
{
    int32_t *ids;
    size_t count;
    CRIA_TRY(cria_tokenize(s->model, text.data, text.size, flags, &ids, &count, err));
    *out = json_array();
    for (size_t i = 0; i < count; i++) json_array_append_new(*out, json_integer(ids[i]));
    cria_free(ids);
    return *out && json_array_size(*out) == count ? CRIA_OK : cria_fail_memory(err);
}

json_t *take_tokens(choice *c)
{
    json_t *tokens = c->tokens;
    c->tokens = json_array();
    return tokens;
}

json_t *token_text(const generation *g, int32_t id)
{
    size_t size = 0;
    const char *bytes = cria_token_bytes(g->x->server->model, id, &size);
    return cria_json_string((cria_text){bytes, size});
}

json_t *token_bytes(const server *s, int32_t id)
{
    size_t size = 0;
    const char *bytes = cria_token_bytes(s->model, id, &size);
    json_t *list = json_array();
    for (size_t i = 0; i < size; i++)
        json_array_append_new(list, json_integer((unsigned char)bytes[i]));
    return list;
}

static json_t *describe_token(const generation *g, cria_logprob t)
{
    return json_pack("{si so so sf}", "id", t.token, "token", token_text(g, t.token), "bytes",
                     token_bytes(g->x->server, t.token), "logprob", (double)t.logprob);
}

json_t *token_logprobs(const generation *g, const cria_event *event)
{
    json_t *token = describe_token(g, event->chosen), *top = json_array();
    for (size_t i = 0; i < event->count; i++)
        json_array_append_new(top, describe_token(g, event->top[i]));
    json_object_set_new(token, "top_logprobs", top);
    return token;
}

cria_event generation_totals(const generation *g)
{
    cria_event sum = {0};
    for (int i = 0; i < g->n_choices; i++) {
        const cria_event *own = &g->choices[i].totals;
        sum.generated_tokens += own->generated_tokens;
        sum.reasoning_tokens += own->reasoning_tokens;
        sum.drafted_tokens += own->drafted_tokens;
        sum.accepted_tokens += own->accepted_tokens;
        sum.generation_seconds = CRIA_MAX(sum.generation_seconds, own->generation_seconds);
        if (i % g->per_prompt) continue;
        sum.prompt_tokens += own->prompt_tokens;
        sum.cached_tokens += own->cached_tokens;
        sum.computed_tokens += own->computed_tokens;
        sum.prompt_seconds = CRIA_MAX(sum.prompt_seconds, own->prompt_seconds);
    }
    return sum;
}

static double ratio(double a, double b)
{
    return a > 0 && b > 0 ? a / b : 0;
}

// clang-format off
json_t *timings_of(const cria_event *totals)
{
    const double prompt = totals->prompt_seconds, generating = totals->generation_seconds;
    const int steps = totals->generated_tokens - 1; /* The first token comes with the prompt. */
    return json_pack("{si si sf sf sf si sf sf sf si si}",
        "cache_n", totals->cached_tokens,
        "prompt_n", totals->computed_tokens,
        "prompt_ms", 1e3 * prompt,
        "prompt_per_token_ms", 1e3 * ratio(prompt, totals->computed_tokens),
        "prompt_per_second", ratio(totals->computed_tokens, prompt),
        "predicted_n", totals->generated_tokens,
        "predicted_ms", 1e3 * generating,
        "predicted_per_token_ms", 1e3 * ratio(generating, steps),
        "predicted_per_second", ratio(steps, generating),
        "draft_n", totals->drafted_tokens,
        "draft_n_accepted", totals->accepted_tokens);
}
// clang-format on
