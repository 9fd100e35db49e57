#include "engine/options.h"

#include <limits.h>
#include <math.h>
#include <string.h>

#include "base/limits.h"
#include "engine/draft/costs.h"
#include "place/decide/gpus.h"

#define AT(member) offsetof(cria_engine_options, member)
#define BACKEND(member) AT(place.backend.member)
#define OFFLOAD(member) AT(place.offload.member)

const cria_option cria_option_table[] = {
    {"threads", "-t", CRIA_OPTION_WHOLE, BACKEND(threads), {0, CRIA_MAX_THREADS}},
    {"batch", "-ub", CRIA_OPTION_WHOLE, BACKEND(max_tokens), .range = {0, CRIA_MAX_BATCH},
     .flag_range = {1, CRIA_MAX_BATCH}},
    {"context", "-c", CRIA_OPTION_WHOLE, BACKEND(max_context), {0, CRIA_MAX_CONTEXT}},
    {"memory", "--memory", CRIA_OPTION_BYTES, AT(memory), {0, 0x1p62}},
    {"cache_type_k", "-ctk", CRIA_OPTION_TYPE, BACKEND(key_type)},
    {"cache_type_v", "-ctv", CRIA_OPTION_TYPE, BACKEND(value_type)},
    {"isa", "--isa", CRIA_OPTION_STRING, BACKEND(isa)},
    {"repack", "--repack", CRIA_OPTION_NEGATED, BACKEND(in_place)},

    {"device", "-dev", CRIA_OPTION_STRING, OFFLOAD(devices)},
    {"gpu_layers", "-ngl", CRIA_OPTION_WHOLE, OFFLOAD(layers), .range = {0, INT_MAX},
     .given = OFFLOAD(has_layers)},
    {"cpu_moe", "--n-cpu-moe", CRIA_OPTION_WHOLE, OFFLOAD(cpu_experts), {0, INT_MAX}},
    {"override_tensor", "-ot", CRIA_OPTION_STRING, OFFLOAD(overrides)},
    {"split_mode", "-sm", CRIA_OPTION_SPLIT, AT(place.offload)},
    {"tensor_split", "-ts", CRIA_OPTION_STRING, OFFLOAD(shares)},
    {"main_gpu", "-mg", CRIA_OPTION_WHOLE, OFFLOAD(main_gpu), .range = {0, INT_MAX},
     .flag_range = {0, CRIA_MAX_DEVICES - 1}, .given = OFFLOAD(main_only)},
    {"arithmetic", "--arithmetic", CRIA_OPTION_EITHER, BACKEND(portable),
     .words = {"device", "portable"}},
    {"openvino_dir", "--openvino-dir", CRIA_OPTION_FOLDER, OFFLOAD(openvino_folder)},
    {"openvino_weights", "--openvino-weights", CRIA_OPTION_EITHER, BACKEND(requantize),
     .words = {"file", "4bit"}},
    {"kernel_dir", NULL, CRIA_OPTION_STRING, BACKEND(kernel_folder)},

    {"spec_type", "--spec-type", CRIA_OPTION_STRING, AT(spec_type)},
    {"draft_model", "-md", CRIA_OPTION_STRING, AT(draft_model)},
    {"draft_max", "--spec-draft-n-max", CRIA_OPTION_WHOLE, AT(draft_max), {0, INT_MAX}},
    {"draft_min", "--spec-draft-n-min", CRIA_OPTION_WHOLE, AT(draft_min), {0, INT_MAX}},
    {"draft_p_min", "--spec-draft-p-min", CRIA_OPTION_NUMBER, AT(draft_p_min), {0, 1}},

    {"cache_dir", "--cache-dir", CRIA_OPTION_FOLDER, AT(cache_dir)},
    {"cache_dir_size", "--cache-dir-size", CRIA_OPTION_BYTES, AT(cache_dir_size), {1, 0x1p62}},
    {"chat_template", NULL, CRIA_OPTION_TEMPLATE, AT(chat_template)},
    {"defaults", NULL, CRIA_OPTION_FIELDS, AT(defaults)},
    {NULL},
};

const cria_engine_options cria_default_options = {.draft_max = CRIA_MAX_DRAFT,
                                                  .cache_dir_size = (uint64_t)10 << 30};

static cria_status store_number(void *member, cria_option_kind kind, const double range[2],
                                double number, cria_error *err)
{
    const bool whole = kind == CRIA_OPTION_WHOLE;
    if (!(number >= range[0] && number <= range[1]) || (whole && number != floor(number)))
        return cria_fail(err, CRIA_BAD_INPUT, "a %snumber from %.10g to %.10g",
                         whole ? "whole " : "", range[0], range[1]);
    if (whole) *(int *)member = (int)number;
    else if (kind == CRIA_OPTION_BYTES) *(uint64_t *)member = (uint64_t)number;
    else *(double *)member = number;
    return CRIA_OK;
}

static cria_status expect(bool fits, const char *what, cria_error *err)
{
    return fits ? CRIA_OK : cria_fail(err, CRIA_BAD_INPUT, "%s", what);
}

static bool is_word(cria_option_value value, const char *word)
{
    return value.string && strcmp(value.string, word) == 0;
}

static cria_status store_split(cria_offload *how, cria_option_value value, cria_error *err)
{
    how->by_tensors = is_word(value, "tensor") || is_word(value, "row");
    how->main_only |= is_word(value, "none");
    return expect(how->by_tensors || is_word(value, "layer") || is_word(value, "none"),
                  "layer, tensor, row or none", err);
}

/* A failure says only what the option takes. */
static cria_status store(void *member, const cria_option *option, cria_option_value value,
                         cria_error *err)
{
    const double *range =
        value.from_flag && option->flag_range[1] ? option->flag_range : option->range;
    switch (option->kind) {
    case CRIA_OPTION_NEGATED:
        *(bool *)member = json_is_false(value.json);
        return expect(json_is_boolean(value.json), "true or false", err);
    case CRIA_OPTION_EITHER:
        *(bool *)member = is_word(value, option->words[1]);
        if (*(bool *)member || is_word(value, option->words[0])) return CRIA_OK;
        return cria_fail(err, CRIA_BAD_INPUT, "%s or %s", option->words[0], option->words[1]);
    case CRIA_OPTION_SPLIT: return store_split(member, value, err);
    case CRIA_OPTION_STRING:
        *(const char **)member = value.string;
        return expect(value.string, "a string", err);
    case CRIA_OPTION_FOLDER:
        *(const char **)member = value.string;
        return expect(value.string && *value.string, "a folder's name", err);
    case CRIA_OPTION_TYPE:
        *(const cria_type_info **)member = value.string ? cria_type_named(value.string) : NULL;
        return expect(*(const cria_type_info **)member, "a type such as f16 or f32", err);
    case CRIA_OPTION_TEMPLATE:
        *(json_t **)member = value.json;
        return expect(json_is_string(value.json), "a template's text", err);
    case CRIA_OPTION_FIELDS:
        *(json_t **)member = value.json;
        return expect(json_is_object(value.json), "an object of request fields", err);
    default: return store_number(member, option->kind, range, value.number, err);
    }
}

cria_status cria_option_set(cria_engine_options *options, const cria_option *option,
                            cria_option_value value, cria_error *err)
{
    if (option->given) *(bool *)((char *)options + option->given) = true;
    if (store((char *)options + option->offset, option, value, err) == CRIA_OK) return CRIA_OK;
    if (value.from_flag) cria_error_prefix(err, "%s takes ", option->flag);
    else cria_error_prefix(err, "`%s` must be ", option->key);
    return CRIA_BAD_INPUT;
}

cria_status cria_options_read(cria_engine_options *out, json_t *object, cria_error *err)
{
    *out = cria_default_options;
    if (!json_is_object(object))
        return cria_fail(err, CRIA_BAD_INPUT, "an engine's options must be a JSON object");
    const char *key;
    json_t *json;
    json_object_foreach(object, key, json)
    {
        const cria_option *option = cria_option_table;
        while (option->key && strcmp(key, option->key) != 0) option++;
        if (!option->key)
            return cria_fail(err, CRIA_BAD_INPUT, "an engine has no option `%s`; remove it", key);
        double number = json_is_number(json) ? json_number_value(json) : NAN;
        /* Callers write larger numbers to mean "no limit". */
        if (option->kind == CRIA_OPTION_WHOLE && number > INT_MAX) number = INT_MAX;
        const cria_option_value value = {number, json_string_value(json), json};
        if (!json_is_null(json)) CRIA_TRY(cria_option_set(out, option, value, err));
    }
    return CRIA_OK;
}
