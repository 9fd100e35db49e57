/* OpenAI's embeddings. */
#include <math.h>
#include <openssl/evp.h>

#include "base/macros.h"
#include "server/translate.h"

static json_t *choose_pooling(const server *s, const json_t *given)
{
    const char *stated = field_text(field(s->properties, "model"), "pooling");
    if (field(given, "pooling")) return json_incref(field(given, "pooling"));
    return json_string(s->options.pooling ? s->options.pooling : *stated ? stated : "last");
}

static cria_status translate(generation *g, json_t *bodies, cria_error *err)
{
    const server *s = g->x->server;
    const json_t *given = g->x->body;
    const json_int_t width = field_integer(field(s->properties, "model"), "embedding_length");
    const json_int_t wanted = field_integer(given, "dimensions");
    if (field(given, "dimensions") && (wanted < 1 || wanted > width))
        return cria_fail(err, CRIA_BAD_INPUT, "`dimensions` must be a whole number from 1 to %lld",
                         (long long)width);
    if (field(given, "encoding_format") && !field_is(given, "encoding_format", "float") &&
        !field_is(given, "encoding_format", "base64"))
        return cria_fail(err, CRIA_BAD_INPUT, "`encoding_format` must be float or base64");
    CRIA_TRY(add_prompts(g, bodies, "input", err));
    json_t *pooling = choose_pooling(s, given);
    for (size_t i = 0; i < json_array_size(bodies); i++)
        json_object_set(json_array_get(bodies, i), "pooling", pooling);
    json_decref(pooling);
    return pooling ? CRIA_OK : cria_fail_memory(err);
}

static void normalise(float *values, size_t count)
{
    double squares = 0;
    for (size_t i = 0; i < count; i++) squares += (double)values[i] * values[i];
    for (size_t i = 0; squares > 0 && i < count; i++)
        values[i] = (float)(values[i] / sqrt(squares));
}

static void write_base64(cria_buffer *out, const unsigned char *bytes, size_t size)
{
    enum { GROUPS = 256 }; /* Of three bytes, each written as four letters. */
    unsigned char letters[4 * GROUPS + 1];
    cria_buffer_add_byte(out, '"');
    for (size_t at = 0, step = (size_t)3 * GROUPS; at < size; at += step)
        cria_buffer_add(
            out, letters,
            (size_t)EVP_EncodeBlock(letters, bytes + at, (int)CRIA_MIN(size - at, step)));
    cria_buffer_add_byte(out, '"');
}

static void write_vector(generation *g, cria_buffer *embedding)
{
    float *values = (float *)embedding->data;
    const size_t wanted = (size_t)field_integer(g->x->body, "dimensions");
    const size_t width = embedding->size / sizeof *values;
    const size_t count = wanted ? CRIA_MIN(wanted, width) : width;
    cria_buffer *out = &g->x->out;
    if (count < width) normalise(values, count);
    if (field_is(g->x->body, "encoding_format", "base64")) {
        write_base64(out, (const unsigned char *)values, count * sizeof *values);
        return;
    }
    for (size_t i = 0; i < count; i++) cria_buffer_printf(out, "%c%.9g", i ? ',' : '[', values[i]);
    cria_buffer_add_byte(out, ']');
}

/* Written piece by piece, for millions of numbers would be heavy as JSON values. */
static void answer(generation *g)
{
    const cria_event totals = generation_totals(g);
    cria_buffer *out = &g->x->out;
    cria_buffer_add_string(out, "{\"object\":\"list\",\"data\":[");
    for (choice *c = g->choices; c < g->choices + g->n_choices; c++) {
        cria_buffer_printf(out, "%s{\"object\":\"embedding\",\"index\":%d,\"embedding\":",
                           c->index ? "," : "", c->index);
        write_vector(g, &c->embedding);
        cria_buffer_add_byte(out, '}');
    }
    cria_buffer_add_string(out, "],");
    exchange_write_members(g->x, json_pack("{sO s{si si}}", "model", g->x->server->model_id,
                                           "usage", "prompt_tokens", totals.prompt_tokens,
                                           "total_tokens", totals.prompt_tokens));
    cria_buffer_add_byte(out, '}');
}

const dialect embeddings_dialect = {.translate = translate, .answer = answer};
