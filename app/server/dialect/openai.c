/* What OpenAI's chat completions and plain completions share. */
#include "server/dialect/shared.h"

// clang-format off
static json_t *describe_usage(const generation *g)
{
    const cria_event totals = generation_totals(g);
    return json_pack("{si si si s{si} s{si}}",
        "prompt_tokens", totals.prompt_tokens,
        "completion_tokens", totals.generated_tokens,
        "total_tokens", totals.prompt_tokens + totals.generated_tokens,
        "prompt_tokens_details", "cached_tokens", totals.cached_tokens,
        "completion_tokens_details", "reasoning_tokens", totals.reasoning_tokens);
}

/* Whatever comes once every choice has ended has the timings. */
static json_t *envelope(const generation *g, json_t *choices, bool with_usage)
{
    const bool is_chat = g->dialect == &chat_dialect;
    const cria_event totals = g->finished ? generation_totals(g) : (cria_event){0};
    return json_pack("{so ss sI sO so so* so*}",
        "id", json_sprintf("%scmpl-%s", is_chat ? "chat" : "", g->id),
        "object", !is_chat ? "text_completion"
                  : g->streams ? "chat.completion.chunk" : "chat.completion",
        "created", g->created,
        "model", g->x->server->model_id,
        "choices", choices,
        "timings", g->finished ? timings_of(&totals) : NULL,
        "usage", with_usage ? describe_usage(g) : NULL);
}
// clang-format on

const char *openai_finish(const choice *c)
{
    if (c->totals.kind != CRIA_EVENT_DONE) return NULL;
    if (c->totals.finish == CRIA_FINISH_LENGTH) return "length";
    return c->n_calls ? "tool_calls" : "stop";
}

void openai_answer(generation *g, json_t *choices)
{
    exchange_write(g->x, envelope(g, choices, true));
}

void openai_send(generation *g, json_t *one_choice)
{
    send_data(g, envelope(g, json_pack("[o]", one_choice), false));
}

void openai_end(generation *g)
{
    if (g->sends_usage) send_data(g, envelope(g, json_array(), true));
    cria_buffer_add_string(&g->x->out, "data: [DONE]\n\n");
}
