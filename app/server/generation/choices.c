/* The library's requests behind one exchange. The first is opened, and the others are its copies,
 * so that nothing is parsed, rendered or compiled twice. */

#include "base/json_write.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/os/clock.h"
#include "server/generation/generation.h"

static cria_status generation_new(exchange *x, cria_error *err)
{
    generation *g = x->generation = cria_alloc(1, sizeof *g);
    if (!g) return cria_fail_memory(err);
    *g = (generation){
        .x = x, .dialect = x->route->dialect, .created = cria_unix_time(), .per_prompt = 1};
    make_id(g->id);
    return (g->notes = json_object()) ? CRIA_OK : cria_fail_memory(err);
}

static cria_status read_streaming(generation *g, const json_t *body, cria_error *err)
{
    const json_t *options = cria_field(body, "stream_options");
    CRIA_TRY(cria_field_bool(body, "stream", &g->streams, err));
    if (g->streams && !g->dialect->delta)
        return cria_fail(err, CRIA_BAD_INPUT, "this route cannot `stream`; leave it out");
    if (options && !json_is_object(options))
        return cria_fail(err, CRIA_BAD_INPUT, "`stream_options` must be an object");
    return cria_field_bool(options, "include_usage", &g->sends_usage, err);
}

/* `n_cmpl` is llama-server's name for `n`. */
static cria_status read_choice_count(generation *g, const json_t *body, cria_error *err)
{
    int n = 0, n_cmpl = 0;
    CRIA_TRY(cria_field_int(body, "n", 1, CRIA_MAX_CHOICES_EACH, &n, err));
    CRIA_TRY(cria_field_int(body, "n_cmpl", 1, CRIA_MAX_CHOICES_EACH, &n_cmpl, err));
    if (n && n_cmpl && n != n_cmpl)
        return cria_fail(err, CRIA_BAD_INPUT, "`n` and `n_cmpl` differ; give one");
    if (n || n_cmpl) g->per_prompt = n ? n : n_cmpl;
    if (g->per_prompt == 1 || g->dialect->takes_n) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT, "this route has no choices; leave `%s` out",
                     n ? "n" : "n_cmpl");
}

static cria_status open_first(choice *c, const exchange *x, json_t *body, bool runs,
                              cria_error *err)
{
    CRIA_TRY(guard_salt(x, body, err));
    json_t *own = json_pack("{sI sb}", "group", guard_new_group(x), "count_overflow", !runs);
    if (json_object_update_new(body, own) != 0) return cria_fail_memory(err);
    cria_buffer text = {0};
    cria_json_write(&text, body, 0);
    const cria_status status =
        text.failed ? cria_fail_memory(err)
                    : cria_request_open(&c->request, x->server->engine, text.data, text.size, err);
    cria_buffer_free(&text);
    return status;
}

static bool has_seed(const server *s, const json_t *body)
{
    const json_t *source = cria_field(body, "seed") ? body : cria_field(s->properties, "defaults");
    const json_int_t seed = field_integer(source, "seed");
    return seed != -1 && seed != UINT32_MAX;
}

/* Each prompt's choices count up from a given seed, as if it came alone. Without one, no two
 * choices share a seed. */
static cria_status open_further(choice *c, const generation *g, const json_t *body, cria_error *err)
{
    const int place = c->index % g->per_prompt;
    if (place) return cria_request_copy(&c->request, c[-place].request, (uint64_t)place, NULL, err);
    const uint64_t step = has_seed(g->x->server, body) ? 0 : (uint64_t)c->index;
    cria_buffer prompt = {0};
    cria_json_write(&prompt, cria_field(body, "prompt"), 0);
    const cria_status status =
        prompt.failed ? cria_fail_memory(err)
                      : cria_request_copy(&c->request, g->choices->request, step, prompt.data, err);
    cria_buffer_free(&prompt);
    return status;
}

static cria_status open_choices(generation *g, const json_t *bodies, bool runs, cria_error *err)
{
    const size_t each = (size_t)g->per_prompt, count = json_array_size(bodies) * each;
    if (count > CRIA_MAX_CHOICES)
        return cria_fail(err, CRIA_BAD_INPUT, "the request asks for %zu results; the limit is %d",
                         count, CRIA_MAX_CHOICES);
    if (!count || !(g->choices = cria_alloc(count, sizeof(choice)))) return cria_fail_memory(err);
    for (size_t i = 0, length; i < count; i++) {
        choice *c = &g->choices[i];
        json_t *body = json_array_get(bodies, i / each);
        c->index = g->n_choices++;
        if (!(c->tokens = json_array())) return cria_fail_memory(err);
        CRIA_TRY(i ? open_further(c, g, body, err) : open_first(c, g->x, body, runs, err));
        cria_request_tokens(c->request, &length);
        c->totals.prompt_tokens = (int)length;
        if (c->totals.prompt_tokens > g->x->server->context) break; /* It will be refused. */
    }
    return CRIA_OK;
}

static cria_status translate(generation *g, bool runs, cria_error *err)
{
    json_t *bodies = json_array();
    cria_status status = bodies ? g->dialect->translate(g, bodies, err) : cria_fail_memory(err);
    if (status == CRIA_OK) status = open_choices(g, bodies, runs, err);
    json_decref(bodies);
    return status;
}

cria_status generation_open(exchange *x, cria_error *err)
{
    CRIA_TRY(generation_new(x, err));
    return translate(x->generation, false, err);
}

static cria_status start_choice(exchange *x, const choice *c, cria_error *err)
{
    const cria_status status = cria_request_start(c->request, err);
    if (status == CRIA_CONTEXT_FULL) x->overflow = (size_t)c->totals.prompt_tokens;
    return status;
}

cria_status generation_start(exchange *x, cria_error *err)
{
    CRIA_TRY(generation_new(x, err));
    generation *g = x->generation;
    CRIA_TRY(read_streaming(g, x->body, err));
    CRIA_TRY(read_choice_count(g, x->body, err));
    g->queued = true;
    if (x->server->queued++ >= CRIA_MAX_QUEUE)
        return cria_fail(err, CRIA_NO_MEMORY, "%d requests are under way; try again shortly",
                         CRIA_MAX_QUEUE);
    CRIA_TRY(translate(g, true, err));
    for (int i = 0; i < g->n_choices; i++) CRIA_TRY(start_choice(x, &g->choices[i], err));
    return CRIA_OK;
}

void generation_close(exchange *x)
{
    generation *g = x->generation;
    if (!g) return;
    if (g->queued) x->server->queued--;
    for (int i = 0; i < g->n_choices; i++) {
        choice *c = &g->choices[i];
        cria_request_close(c->request);
        for (size_t p = 0; p < c->n_parts; p++) {
            cria_buffer_free(&c->parts[p].text);
            json_decref(c->parts[p].name);
        }
        cria_free(c->parts);
        json_decref(c->tokens);
        cria_buffer_free(&c->embedding);
    }
    json_decref(g->notes);
    cria_free(g->choices);
    cria_free(g);
    x->generation = NULL;
}
