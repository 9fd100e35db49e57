/* From config.json's rotary settings to GGUF's. */
#include "arch/import/importer.h"

#include "base/limits.h"
#include "base/maths.h"
#include "format/folder.h"

#include <math.h>
#include <string.h>

static void refuse_member(cria_importer *importer, const char *name)
{
    cria_import_fail(importer,
                     "config.json gives rope the setting %.64s, which cria lacks for this family, "
                     "and ignoring it could give wrong answers; update cria, or use another model",
                     name);
}

static bool is_known(const char *name, const json_t *value)
{
    static const char names[] =
        "rope_type|type|rope_theta|factor|partial_rotary_factor|original_max_position_embeddings|"
        "low_freq_factor|high_freq_factor|beta_fast|beta_slow|truncate|attention_factor|"
        "attn_factor|mscale|mscale_all_dim|"
        "mrope_section|mrope_interleaved|finetuned"; /* These change nothing for text. */
    return cria_is_among(name, names) || json_is_null(value) ||
           (strcmp(name, "extrapolation_factor") == 0 && cria_json_is_off(value, 1));
}

/* rope_scaling outranks rope_parameters, unless it is empty. */
static const json_t *find_settings(cria_importer *importer, const char *layer_type)
{
    const char *key = cria_json_is_off(cria_config_find(importer, "rope_scaling"), 0)
                          ? "rope_parameters"
                          : "rope_scaling";
    const json_t *json = cria_config_find(importer, key), *value;
    if (layer_type && json_is_object(json_object_get(json, layer_type)))
        json = json_object_get(json, layer_type);
    if (json && !json_is_object(json)) cria_config_refuse(importer, key, "an object");
    const char *name;
    json_object_foreach((json_t *)json, name, value)
    {
        if (!is_known(name, value)) refuse_member(importer, name);
    }
    return json;
}

/* A member that is absent or null gives `fallback`. If that is 0, the member is required. */
static double positive(cria_importer *importer, const json_t *json, const char *key,
                       double fallback)
{
    const double value = cria_config_number(importer, key, json_object_get(json, key), fallback);
    if (value > 0) return value;
    cria_config_refuse(importer, cria_import_name(importer, "the rope scaling's %s", key),
                       "a positive number");
    return 1;
}

static const char *read_type(cria_importer *importer, const json_t *json)
{
    const json_t *type = json_object_get(json, "rope_type");
    if (!type) type = json_object_get(json, "type");
    if (json_is_string(type)) return json_string_value(type);
    if (type || !cria_json_is_off(json_object_get(json, "factor"), 1))
        cria_config_refuse(importer, "rope_type", "a string");
    return "default";
}

/* A base beside rope_scaling, as when YaRN is added by hand to a newer file, still counts. */
static double read_base(cria_importer *importer, const json_t *json, const char *layer_type)
{
    const char *key = cria_import_name(
        importer, "rope_parameters.%s.rope_theta|rope_parameters.rope_theta|rope_theta",
        layer_type ? layer_type : "");
    const json_t *own = json_object_get(json, "rope_theta");
    if (!own && !cria_config_find(importer, key) && !cria_config_is_null(importer, key)) return 0;
    const double base = own ? json_number_value(own) : cria_config_float_at(importer, key, 0, 0);
    if (base <= 0) cria_config_refuse(importer, "rope_theta", "a positive number");
    return base;
}

static void read_partial(cria_importer *importer, cria_rope_config *rope)
{
    const char *key = "partial_rotary_factor";
    const json_t *value = json_object_get(rope->json, key);
    if (!value)
        value = cria_config_find(importer,
                                 "rope_parameters.partial_rotary_factor|partial_rotary_factor");
    rope->has_partial = value != NULL;
    rope->partial = cria_config_number(importer, key, value, 1);
    if (rope->partial >= 0 && rope->partial <= 1) return;
    cria_config_refuse(importer, key, "a number from 0 to 1");
    rope->partial = 1;
}

/* attention_factor is the whole magnitude. attn_factor, which is vLLM's, multiplies it. */
static void read_yarn(cria_importer *importer, cria_rope_config *rope)
{
    const json_t *json = rope->json, *truncate = json_object_get(json, "truncate");
    const double context = cria_config_int_or(importer, "max_position_embeddings", 0);
    const bool implied = json_is_null(json_object_get(json, "factor"));
    rope->factor =
        positive(importer, json, "factor", implied ? context / rope->original_context : 0);
    rope->beta_fast = positive(importer, json, "beta_fast", 32);
    rope->beta_slow = positive(importer, json, "beta_slow", 1);
    if (truncate && !json_is_boolean(truncate))
        cria_config_refuse(importer, "truncate", "true or false");
    rope->truncate = !json_is_false(truncate);
    rope->mscale = cria_config_number(importer, "mscale", json_object_get(json, "mscale"), 0);
    rope->mscale_all_dim =
        cria_config_number(importer, "mscale_all_dim", json_object_get(json, "mscale_all_dim"), 0);

    const double usual = 1 + 0.1 * cria_log(fmax(rope->factor, 1));
    const json_t *whole = json_object_get(json, "attention_factor");
    rope->magnitude = positive(importer, json, "attention_factor", usual) / usual *
                      positive(importer, json, "attn_factor", 1);
    if (rope->magnitude == 1 && !json_is_number(whole)) rope->magnitude = 0;
}

/* One at the top outranks the rope's own, unless layers differ. */
static int read_original_context(cria_importer *importer, const json_t *json, bool layers_differ)
{
    const char *key = "original_max_position_embeddings";
    if (!layers_differ && cria_config_find(importer, key)) return cria_config_int(importer, key);
    if (!json_object_get(json, key)) return cria_config_int(importer, "max_position_embeddings");
    return (int)fmin(ceil(positive(importer, json, key, 0)), INT32_MAX);
}

cria_rope_config cria_config_rope(cria_importer *importer, const char *layer_type)
{
    const json_t *json = find_settings(importer, layer_type);
    cria_rope_config rope = {.type = read_type(importer, json), .json = json};
    rope.base = read_base(importer, json, layer_type);
    read_partial(importer, &rope);
    const bool yarn = strcmp(rope.type, "yarn") == 0, llama3 = strcmp(rope.type, "llama3") == 0;
    if (yarn || llama3)
        rope.original_context = read_original_context(importer, json, layer_type != NULL);
    if (yarn) read_yarn(importer, &rope);
    else
        rope.factor =
            positive(importer, json, "factor", llama3 || strcmp(rope.type, "linear") == 0 ? 0 : 1);
    if (llama3) {
        rope.low_frequency = positive(importer, json, "low_freq_factor", 0);
        rope.high_frequency = positive(importer, json, "high_freq_factor", 0);
    }
    return rope;
}

static double base_of(const cria_rope_config *rope)
{
    return rope->base > 0 ? rope->base : 10000;
}

float cria_llama3_divisor(const cria_rope_config *rope, int dims, int pair)
{
    const double wavelength = 2 * M_PI * cria_pow(base_of(rope), 2.0 * pair / dims);
    const double turns = rope->original_context / wavelength;
    if (turns >= rope->high_frequency) return 1;
    if (turns <= rope->low_frequency) return (float)rope->factor;
    const double kept =
        (turns - rope->low_frequency) / (rope->high_frequency - rope->low_frequency);
    return (float)(1 / (kept + (1 - kept) / rope->factor));
}

static void import_llama3(cria_importer *importer, const cria_rope_config *rope, int dims)
{
    const size_t pairs = (size_t)dims / 2;
    float *divisors = cria_import_alloc(importer, pairs, sizeof *divisors);
    if (!divisors) return;
    for (size_t i = 0; i < pairs; i++) divisors[i] = cria_llama3_divisor(rope, dims, (int)i);
    cria_import_add_vector(importer, "rope_freqs.weight", divisors, pairs);
}

void cria_import_rope(cria_importer *importer, const cria_rope_config *rope, int dims)
{
    cria_import_u32(importer, "rope.dimension_count", dims);
    cria_import_f32(importer, "rope.freq_base", base_of(rope));
    const bool yarn = strcmp(rope->type, "yarn") == 0;
    if (yarn || strcmp(rope->type, "linear") == 0) {
        cria_import_string(importer, "rope.scaling.type", rope->type);
        cria_import_f32(importer, "rope.scaling.factor", rope->factor);
    } else if (strcmp(rope->type, "llama3") == 0) {
        if (dims > 0 && dims <= CRIA_MAX_HEAD_SIZE) import_llama3(importer, rope, dims);
    } else if (strcmp(rope->type, "default") != 0 && strcmp(rope->type, "mrope") != 0) {
        cria_import_fail(importer,
                         "config.json asks for \"%s\" rope scaling, which cria lacks; "
                         "remove it to run the model at its original context",
                         rope->type);
    }
    if (!yarn) return;
    cria_import_u32(importer, "rope.scaling.original_context_length", rope->original_context);
    cria_import_f32(importer, "rope.scaling.yarn_beta_fast", rope->beta_fast);
    cria_import_f32(importer, "rope.scaling.yarn_beta_slow", rope->beta_slow);
    cria_import_bool(importer, "rope.scaling.yarn_truncate", rope->truncate);
    if (rope->magnitude != 0)
        cria_import_f32(importer, "rope.scaling.attn_factor", rope->magnitude);
    if (rope->mscale_all_dim != 0) refuse_member(importer, "mscale_all_dim");
}

void cria_import_whole_rope(cria_importer *importer, cria_rope_config rope, int head_size,
                            double base)
{
    if (rope.partial != 1) refuse_member(importer, "partial_rotary_factor");
    if (rope.base == 0) rope.base = base;
    cria_import_rope(importer, &rope, head_size);
}
