#include "engine/request/settings.h"

#include <limits.h>
#include <math.h>
#include <openssl/sha.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/fields.h"
#include "base/limits.h"
#include "base/os/clock.h"

/* Bounds that keep every adjusted logit finite. */
#define MOST 1e3
#define LEAST_REPEAT_PENALTY 1e-3
#define MOST_BIAS 1e9

/* The settings that a file may recommend, under general.sampling, and llama.cpp's defaults. */
static const struct recommendation {
    const char *key, *field; /* A sampler that we lack has no field, and is off by default. */
    double fallback, least, most;
} recommendations[] = {
    {"temp", "temperature", 0.8, 0, MOST},
    {"top_k", "top_k", 40, -1, INT_MAX},
    {"top_p", "top_p", 0.95, 0, 1},
    {"min_p", "min_p", 0.05, 0, 1},
    {"penalty_repeat", "repeat_penalty", 1, LEAST_REPEAT_PENALTY, MOST},
    {"penalty_last_n", "repeat_last_n", 64, -1, INT_MAX},
    {"penalty_present", "presence_penalty", 0, -MOST, MOST},
    {"penalty_freq", "frequency_penalty", 0, -MOST, MOST},
    {"mirostat"},
    {"xtc_probability"},
    {"sequence"},
};

/* Rounding gives the 0.6 that an f32 stands for. */
static double recommended(const cria_model *model, const struct recommendation *a,
                          const char **unfollowed)
{
    char name[64];
    snprintf(name, sizeof name, "general.sampling.%s", a->key);
    const double value = cria_gguf_float(model->gguf, name, NAN);
    if (value >= a->least && value <= a->most) return round(value * 1e6) / 1e6;
    if (cria_gguf_find_key(model->gguf, name)) *unfollowed = a->key;
    return a->fallback;
}

json_t *cria_settings_defaults(const cria_model *model, const char **unfollowed)
{
    json_t *fields = json_pack("{si si}", "seed", -1, "max_tokens", -1);
    bool ok = fields;
    *unfollowed = NULL;
    for (const struct recommendation *a = recommendations;
         ok && a < recommendations + CRIA_COUNT(recommendations); a++) {
        const double value = recommended(model, a, unfollowed);
        ok = !a->field || json_object_set_new(fields, a->field,
                                              a->most == INT_MAX ? json_integer((int)value)
                                                                 : json_real(value)) == 0;
    }
    if (!ok) json_decref(fields);
    return ok ? fields : NULL;
}

static cria_status read_seed(uint64_t *seed, const json_t *body, cria_error *err)
{
    static atomic_uint_fast64_t serial;
    const json_t *value = cria_field(body, "seed");
    if (value && !json_is_integer(value))
        return cria_fail(err, CRIA_BAD_INPUT, "`seed` must be a whole number, or -1 for any");
    const json_int_t given = value ? json_integer_value(value) : -1;
    /* llama.cpp's clients also send -1 as an unsigned 32-bit number. */
    if (given != -1 && given != UINT32_MAX) *seed = (uint64_t)given;
    else *seed = (uint64_t)(cria_clock() * 1e9) + (atomic_fetch_add(&serial, 1) << 48);
    return CRIA_OK;
}

/* llama.cpp's list of the samplers that run. Those that we lack are idle, or are refused by their
 * own fields; but `infill` has none, and leaves little but the likeliest token. */
static cria_status read_samplers(cria_sampling *out, const json_t *list, cria_error *err)
{
    enum { PENALTIES, TOP_K, TOP_P, MIN_P, TEMPERATURE, INFILL };
    static const char *const names[] = {"penalties",   "top_k", "top_p",     "min_p", "temperature",
                                        "infill",      "dry",   "xtc",       "typ_p", "typical_p",
                                        "top_n_sigma", "tfs_z", "adaptive_p"};
    bool runs[CRIA_COUNT(names)] = {0}, valid = json_is_array(list);
    for (size_t i = 0, next = 0; valid && i < json_array_size(list); i++) {
        const cria_text name = cria_json_text(json_array_get(list, i));
        size_t kind = 0;
        while (kind < CRIA_COUNT(names) && !cria_text_is(name, names[kind])) kind++;
        valid = kind >= next && kind < CRIA_COUNT(names);
        if (valid) runs[kind] = true;
        if (kind <= INFILL) next = kind + 1;
    }
    if (list && !valid)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "`samplers` must list some of penalties, top_k, top_p, min_p, temperature "
                         "and infill, in that order");
    if (!json_array_size(list)) return CRIA_OK;
    if (!runs[PENALTIES]) out->repeat_last_n = 0;
    if (!runs[TOP_K]) out->top_k = 0;
    if (!runs[TOP_P]) out->top_p = 1;
    if (!runs[MIN_P]) out->min_p = 0;
    if (!runs[TEMPERATURE]) out->temperature = 1;
    if (runs[INFILL]) out->temperature = 0;
    return CRIA_OK;
}

static cria_status read_sampling(cria_sampling *out, const json_t *body, cria_error *err)
{
    CRIA_TRY(cria_field_number(body, "temperature", -MOST, MOST, &out->temperature, err));
    CRIA_TRY(cria_field_int(body, "top_k", -1, INT_MAX, &out->top_k, err));
    CRIA_TRY(cria_field_number(body, "top_p", 0, 1, &out->top_p, err));
    CRIA_TRY(cria_field_number(body, "min_p", 0, 1, &out->min_p, err));
    CRIA_TRY(cria_field_int(body, "repeat_last_n", -1, INT_MAX, &out->repeat_last_n, err));
    CRIA_TRY(cria_field_number(body, "repeat_penalty", LEAST_REPEAT_PENALTY, MOST,
                               &out->repeat_penalty, err));
    CRIA_TRY(cria_field_number(body, "presence_penalty", -MOST, MOST, &out->presence_penalty, err));
    CRIA_TRY(
        cria_field_number(body, "frequency_penalty", -MOST, MOST, &out->frequency_penalty, err));
    CRIA_TRY(read_samplers(out, cria_field(body, "samplers"), err));
    return read_seed(&out->seed, body, err);
}

typedef struct bias_list {
    cria_sampling *sampling;
    size_t capacity;
    const cria_model *model;
} bias_list;

/* `amount` is a number, or false to ban the token. */
static cria_status add_bias(bias_list *list, long long token, const json_t *amount, cria_error *err)
{
    cria_sampling *sampling = list->sampling;
    if (token < 0 || token >= list->model->vocabulary)
        return cria_fail(err, CRIA_BAD_INPUT, "`logit_bias` names token %lld; use ids 0 to %d",
                         token, list->model->vocabulary - 1);
    if (!json_is_number(amount) && !json_is_false(amount))
        return cria_fail(err, CRIA_BAD_INPUT, "a `logit_bias` must be a number, or false to ban");
    if (!cria_grow(&sampling->biases, &list->capacity, sampling->n_biases + 1, sizeof(cria_bias)))
        return cria_fail_memory(err);
    const double value = fmax(fmin(json_number_value(amount), MOST_BIAS), -MOST_BIAS);
    sampling->biases[sampling->n_biases++] =
        (cria_bias){(int32_t)token, json_is_false(amount) ? -INFINITY : (float)value};
    return CRIA_OK;
}

static cria_status add_text_bias(bias_list *list, cria_text text, const json_t *amount,
                                 cria_error *err)
{
    cria_tokens tokens = {0};
    const cria_encoding how = {.parse_special = true};
    cria_status status = cria_tokenizer_encode(list->model->tokenizer, text, &how, &tokens, err);
    for (size_t i = 0; status == CRIA_OK && i < tokens.count; i++)
        status = add_bias(list, tokens.ids[i], amount, err);
    cria_free(tokens.ids);
    return status;
}

/* OpenAI's {"id": bias} or llama.cpp's [[id, bias]]; text in place of an id means its tokens. */
static cria_status read_biases(bias_list *list, json_t *biases, cria_error *err)
{
    const char *key;
    size_t index;
    json_t *item;
    if (biases && !json_is_object(biases) && !json_is_array(biases))
        return cria_fail(err, CRIA_BAD_INPUT, "`logit_bias` must be an object or a list of pairs");
    json_object_foreach(biases, key, item)
    {
        char *end;
        const long long token = strtoll(key, &end, 10);
        if (*key && !*end) CRIA_TRY(add_bias(list, token, item, err));
        else CRIA_TRY(add_text_bias(list, cria_text_of(key), item, err));
    }
    json_array_foreach(biases, index, item)
    {
        const json_t *token = json_array_get(item, 0), *amount = json_array_get(item, 1);
        if (json_is_string(token))
            CRIA_TRY(add_text_bias(list, cria_json_text(token), amount, err));
        else if (json_is_integer(token))
            CRIA_TRY(add_bias(list, json_integer_value(token), amount, err));
        else return cria_fail(err, CRIA_BAD_INPUT, "`logit_bias` must list [token, bias] pairs");
    }
    return CRIA_OK;
}

static cria_status read_all_biases(cria_sampling *out, const json_t *body, const cria_model *model,
                                   cria_error *err)
{
    bias_list list = {.sampling = out, .model = model};
    bool ignore_eos = false;
    CRIA_TRY(cria_field_bool(body, "ignore_eos", &ignore_eos, err));
    for (int32_t id = 0; ignore_eos && id < model->vocabulary; id++)
        if (cria_tokenizer_is_stop(model->tokenizer, id))
            CRIA_TRY(add_bias(&list, id, json_false(), err));
    const cria_tokens *suppressed = &cria_tokenizer_roles(model->tokenizer)->suppressed;
    for (size_t i = 0; i < suppressed->count; i++)
        CRIA_TRY(add_bias(&list, suppressed->ids[i], json_false(), err));
    return read_biases(&list, cria_field(body, "logit_bias"), err);
}

static cria_status read_stops(cria_stops *out, const json_t *stop, cria_error *err)
{
    const size_t count = json_is_array(stop) ? json_array_size(stop) : stop != NULL;
    if (count > CRIA_MAX_STOPS)
        return cria_fail(err, CRIA_BAD_INPUT, "there are %zu stop strings; the limit is %d", count,
                         CRIA_MAX_STOPS);
    for (size_t i = 0; i < count; i++) {
        const json_t *string = json_is_array(stop) ? json_array_get(stop, i) : stop;
        if (!json_is_string(string))
            return cria_fail(err, CRIA_BAD_INPUT, "`stop` must be a string or a list of strings");
        if (json_string_length(string) > CRIA_MAX_STOP_BYTES)
            return cria_fail(err, CRIA_BAD_INPUT, "a stop string has %zu bytes; the limit is %d",
                             json_string_length(string), CRIA_MAX_STOP_BYTES);
        CRIA_TRY(cria_stops_add(out, cria_json_text(string), err));
    }
    return CRIA_OK;
}

static cria_status read_logprobs(cria_settings *out, const json_t *body, int vocabulary,
                                 cria_error *err)
{
    const int most = CRIA_MIN(vocabulary, CRIA_MAX_LOGPROBS);
    /* Chat completions send a boolean; plain completions send the number of alternatives. */
    out->logprobs = json_is_number(cria_field(body, "logprobs"));
    if (out->logprobs) CRIA_TRY(cria_field_int(body, "logprobs", 0, most, &out->top_logprobs, err));
    else CRIA_TRY(cria_field_bool(body, "logprobs", &out->logprobs, err));
    CRIA_TRY(cria_field_int(body, "top_logprobs", 0, most, &out->top_logprobs, err));
    if (out->top_logprobs) out->logprobs = true;
    return CRIA_OK;
}

static cria_status read_pooling(cria_settings *out, const json_t *body, cria_error *err)
{
    const char *pooling = NULL;
    CRIA_TRY(cria_field_string(body, "pooling", &pooling, err));
    if (!pooling) return CRIA_OK;
    if (strcmp(pooling, "last") == 0) out->pooling = CRIA_POOL_LAST;
    else if (strcmp(pooling, "mean") == 0) out->pooling = CRIA_POOL_MEAN;
    else return cria_fail(err, CRIA_BAD_INPUT, "`pooling` must be \"last\" or \"mean\"");
    return cria_field_bool(body, "normalize", &out->normalise, err);
}

/* A hash that nobody can make collide, for the salt keeps clients apart. */
static cria_status read_salt(cria_settings *out, const json_t *body, cria_error *err)
{
    cria_text salt = {0};
    CRIA_TRY(cria_field_text(body, "cache_salt", &salt, err));
    if (!salt.data) return CRIA_OK;
    unsigned char digest[SHA256_DIGEST_LENGTH];
    if (!SHA256((const unsigned char *)salt.data, salt.size, digest)) return cria_fail_memory(err);
    memcpy(&out->salt, digest, sizeof out->salt);
    return CRIA_OK;
}

cria_status cria_settings_read(cria_settings *out, const json_t *body, const cria_model *model,
                               cria_error *err)
{
    *out = (cria_settings){
        .sampling = {.repeat_penalty = 1, .top_p = 1, .temperature = 1},
        .max_tokens = -1,
        .reasoning_budget = -1,
        .thinks = true,
        .use_cache = true,
        .find_calls = !cria_text_is(cria_json_text(cria_field(body, "tool_choice")), "none"),
        .parallel_calls = true,
        .normalise = true,
    };
    CRIA_TRY(cria_settings_refuse_unsupported(body, err));
    CRIA_TRY(read_sampling(&out->sampling, body, err));
    CRIA_TRY(read_all_biases(&out->sampling, body, model, err));
    CRIA_TRY(cria_field_int(body, "max_tokens", -2, INT_MAX, &out->max_tokens, err));
    CRIA_TRY(cria_field_int(body, "reasoning_budget", -1, INT_MAX, &out->reasoning_budget, err));
    CRIA_TRY(read_stops(&out->stops, cria_field(body, "stop"), err));
    CRIA_TRY(read_logprobs(out, body, model->vocabulary, err));
    CRIA_TRY(read_pooling(out, body, err));
    CRIA_TRY(read_salt(out, body, err));
    CRIA_TRY(cria_field_bool(body, "enable_thinking", &out->thinks, err));
    CRIA_TRY(cria_field_bool(body, "cache_prompt", &out->use_cache, err));
    CRIA_TRY(cria_field_bool(body, "parse_markers", &out->parse_markers, err));
    return cria_field_bool(body, "parallel_tool_calls", &out->parallel_calls, err);
}

cria_status cria_settings_copy(cria_settings *out, const cria_settings *settings, uint64_t step,
                               cria_error *err)
{
    const cria_sampling *sampling = &settings->sampling;
    *out = *settings;
    out->stops = (cria_stops){0};
    out->sampling.seed += step;
    out->sampling.biases = cria_alloc(sampling->n_biases + 1, sizeof(cria_bias));
    if (!out->sampling.biases) return cria_fail_memory(err);
    for (size_t i = 0; i < sampling->n_biases; i++) out->sampling.biases[i] = sampling->biases[i];
    return cria_stops_copy(&out->stops, &settings->stops, err);
}

void cria_settings_free(cria_settings *settings)
{
    cria_free(settings->sampling.biases);
    cria_stops_free(&settings->stops);
}
