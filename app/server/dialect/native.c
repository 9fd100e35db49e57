/* llama-server's own /completion and /infill. */
#include <float.h>
#include <limits.h>
#include <string.h>

#include "base/macros.h"
#include "server/dialect/shared.h"

static cria_status read_own_fields(const generation *g, json_t *bodies, cria_error *err)
{
    bool returns_tokens;
    double time_limit;
    int indent;
    CRIA_TRY(cria_field_int(g->x->body, "n_indent", 0, INT_MAX, &indent, err));
    CRIA_TRY(cria_field_bool(g->x->body, "return_tokens", &returns_tokens, err));
    CRIA_TRY(cria_field_number(g->x->body, "t_max_predict_ms", -1, DBL_MAX, &time_limit, err));
    for (size_t i = 0; i < json_array_size(bodies); i++) {
        set_field(json_array_get(bodies, i), "top_logprobs", cria_field(g->x->body, "n_probs"));
        json_object_del(json_array_get(bodies, i), "n_indent");
    }
    return CRIA_OK;
}

static cria_status translate(generation *g, json_t *bodies, cria_error *err)
{
    CRIA_TRY(add_prompts(g, bodies, "prompt", err));
    return read_own_fields(g, bodies, err);
}

static cria_status translate_infill(generation *g, json_t *bodies, cria_error *err)
{
    const json_t *given = g->x->body;
    const infill texts = {cria_field(given, "input_prefix"), cria_field(given, "prompt"),
                          cria_field(given, "input_suffix"), cria_field(given, "input_extra")};
    if (!json_is_string(texts.prefix) || !json_is_string(texts.suffix))
        return cria_fail(err, CRIA_BAD_INPUT, "`input_prefix` and `input_suffix` must be text");
    if (texts.line && !json_is_string(texts.line))
        return cria_fail(err, CRIA_BAD_INPUT, "`prompt` must be text");
    bool valid = !texts.files || json_is_array(texts.files);
    for (size_t i = 0; i < json_array_size(texts.files); i++)
        valid &= json_is_string(cria_field(json_array_get(texts.files, i), "text"));
    if (!valid)
        return cria_fail(err, CRIA_BAD_INPUT, "`input_extra` must list objects with a `text`");
    CRIA_TRY(add_infill(g, bodies, &texts, err));
    return read_own_fields(g, bodies, err);
}

/* An editor wants at least a line, and beyond that only what comes in time. */
static bool is_out_of_time(const generation *g, const choice *c)
{
    const double limit = json_number_value(cria_field(g->x->body, "t_max_predict_ms"));
    return limit > 0 && 1e3 * c->totals.generation_seconds > limit && c->n_parts &&
           memchr(c->parts->text.data, '\n', c->parts->text.size);
}

/* Nor does it want to leave its block. Gives the size of all that has come since the indentation
 * of the first line that has less than `n_indent`. */
static size_t outdented(const generation *g, choice *c)
{
    const size_t least = (size_t)field_integer(g->x->body, "n_indent");
    if (!least || !c->n_parts) return 0;
    const cria_buffer *text = &c->parts->text;
    for (; c->scanned < text->size; c->scanned++) {
        if (text->data[c->scanned] != '\n') continue;
        const size_t indent = strspn(text->data + c->scanned + 1, " \t");
        if (indent < least) return text->size - (c->scanned + 1 + indent);
    }
    return 0;
}

/* A new string, of a text that ends the reply so far. */
static json_t *within_block(const generation *g, choice *c, const json_t *text)
{
    const cria_text all = text_of(text);
    return json_stringn(all.data, all.size - CRIA_MIN(all.size, outdented(g, c)));
}

static json_t *token(generation *g, choice *c, const cria_event *event)
{
    if (is_out_of_time(g, c) || outdented(g, c)) cria_request_cancel(c->request);
    if (event->count) return token_logprobs(g, event);
    return json_pack("{si}", "id", event->chosen.token);
}

// clang-format off
/* Consumes `content`. */
static json_t *describe_piece(const generation *g, choice *c, json_t *content)
{
    json_t *tokens = take_tokens(c), *ids = json_array();
    if (g->streams || field_true(g->x->body, "return_tokens"))
        for (size_t i = 0; i < json_array_size(tokens); i++)
            json_array_append(ids, cria_field(json_array_get(tokens, i), "id"));
    json_t *piece = json_pack("{si so so sb si si sO*}",
        "index", c->index,
        "content", content,
        "tokens", ids,
        "stop", c->totals.kind == CRIA_EVENT_DONE,
        "tokens_predicted", c->totals.generated_tokens,
        "tokens_evaluated", c->totals.prompt_tokens,
        "completion_probabilities", field_integer(g->x->body, "n_probs") ? tokens : NULL);
    json_decref(tokens);
    return piece;
}

static json_t *describe_end(const generation *g, choice *c, json_t *content)
{
    const cria_event *totals = &c->totals;
    const bool limited = totals->finish == CRIA_FINISH_LENGTH || outdented(g, c);
    json_t *end = describe_piece(g, c, content);
    json_object_update_new(end, json_pack("{sO ss ss% si sb so}",
        "model", g->x->server->model_id,
        "stop_type", limited ? "limit" : totals->finish == CRIA_FINISH_STOP ? "word" : "eos",
        "stopping_word", totals->text, totals->size,
        "tokens_cached", totals->cached_tokens,
        "truncated", fills_context(g, c),
        "timings", timings_of(totals)));
    return end;
}
// clang-format on

static void answer(generation *g)
{
    json_t *results = json_array();
    for (choice *c = g->choices; c < g->choices + g->n_choices; c++) {
        json_t *text = joined_text(c, CRIA_EVENT_CONTENT);
        json_array_append_new(results, describe_end(g, c, within_block(g, c, text)));
        json_decref(text);
    }
    exchange_write(g->x, json_incref(g->n_choices == 1 ? json_array_get(results, 0) : results));
    json_decref(results);
}

static void delta(generation *g, const part *p, json_t *text)
{
    send_data(g, describe_piece(g, p->choice, within_block(g, p->choice, text)));
}

static void end_choice(generation *g, choice *c)
{
    send_data(g, describe_end(g, c, json_string("")));
}

#define HOOKS                                                                                      \
    .takes_n = true, .token = token, .answer = answer, .delta = delta, .end_choice = end_choice

const dialect native_dialect = {.translate = translate, HOOKS};
const dialect infill_dialect = {.translate = translate_infill, HOOKS};
