/* OpenAI's embeddings. */
#include <math.h>
#include <openssl/evp.h>

#include "base/macros.h"
#include "server/dialect/shared.h"

static json_t *choose_pooling(const server *s, const json_t *given)
{
    const char *stated = field_text(cria_field(s->properties, "model"), "pooling");
    if (cria_field(given, "pooling")) return json_incref(cria_field(given, "pooling"));
    return json_string(s->options.pooling ? s->options.pooling : *stated ? stated : "last");
}

/* Other servers' fields, each of which would change the vectors unless it has this value. */
static const struct unsupported {
    const char *name, *harmless, *remedy;
} unsupported[] = {
    {"add_special_tokens", "true", "send token ids"},
    {"truncate_prompt_tokens", "-1", "shorten the input"},
    {"output_dimension", "null", "use `dimensions`"},
    {"output_dtype", "\"float\"", "convert the floats"},
    {"embed_dtype", "\"float32\"", "convert the floats"},
};

static cria_status refuse_unsupported(const json_t *given, cria_error *err)
{
    for (const struct unsupported *f = unsupported; f < unsupported + CRIA_COUNT(unsupported);
         f++) {
        if (!cria_field(given, f->name)) continue;
        json_t *harmless;
        CRIA_TRY(cria_json_parse(&harmless, cria_text_of(f->harmless), f->name, err));
        const bool same = json_equal(cria_field(given, f->name), harmless);
        json_decref(harmless);
        if (!same)
            return cria_fail(err, CRIA_BAD_INPUT, "`%s` is not supported; %s", f->name, f->remedy);
    }
    return CRIA_OK;
}

/* llama-server's `embd_normalize` names a norm: 2 is the Euclidean one, and -1 none. */
static cria_status read_norm(bool *normalises, const json_t *given, cria_error *err)
{
    const json_int_t norm = field_integer(given, "embd_normalize");
    if (cria_field(given, "embd_normalize") && norm != 2 && norm != -1)
        return cria_fail(err, CRIA_BAD_INPUT, "`embd_normalize` must be 2, or -1 for none");
    *normalises = norm != -1;
    return cria_field_bool(given, "normalize", normalises, err);
}

static cria_status translate(generation *g, json_t *bodies, cria_error *err)
{
    const server *s = g->x->server;
    const json_t *given = g->x->body;
    const int width = (int)field_integer(cria_field(s->properties, "model"), "embedding_length");
    int dimensions = width;
    bool normalises;
    CRIA_TRY(refuse_unsupported(given, err));
    CRIA_TRY(read_norm(&normalises, given, err));
    CRIA_TRY(cria_field_int(given, "dimensions", 1, width, &dimensions, err));
    if (cria_field(given, "encoding_format") && !field_is(given, "encoding_format", "float") &&
        !field_is(given, "encoding_format", "base64"))
        return cria_fail(err, CRIA_BAD_INPUT, "`encoding_format` must be float or base64");
    CRIA_TRY(add_prompts(g, bodies, "input", err));

    json_t *settings = json_pack("{so sb si}", "pooling", choose_pooling(s, given), "normalize",
                                 normalises, "dimensions", dimensions);
    int failure = json_object_update_new(g->notes, settings);
    for (size_t i = 0; i < json_array_size(bodies); i++)
        failure |= json_object_update(json_array_get(bodies, i), g->notes);
    return failure ? cria_fail_memory(err) : CRIA_OK;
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
    const size_t width = embedding->size / sizeof *values;
    const size_t count = CRIA_MIN((size_t)field_integer(g->notes, "dimensions"), width);
    cria_buffer *out = &g->x->out;
    if (count < width && field_true(g->notes, "normalize")) normalise(values, count);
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
