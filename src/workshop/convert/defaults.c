#include "workshop/convert/defaults.h"

#include "base/fields.h"
#include "format/folder.h"

#include <math.h>
#include <string.h>

#define GENERATION "generation_config.json"

static const struct {
    const char *name, *key;
    double least, most;
} settings[] = {
    {"temperature", "general.sampling.temp", 0, 1000},
    {"top_p", "general.sampling.top_p", 0, 1},
    {"min_p", "general.sampling.min_p", 0, 1},
    {"repetition_penalty", "general.sampling.penalty_repeat", 0.001, 1000},
    {"presence_penalty", "general.sampling.penalty_present", -2, 2},
    {"frequency_penalty", "general.sampling.penalty_freq", -2, 2},
};

/* Ways to choose tokens that cria lacks, with the values that turn them off. */
static const struct {
    const char *name;
    double off;
} lacking[] = {
    {"bad_words_ids", NAN},
    {"begin_suppress_tokens", NAN},
    {"dola_layers", NAN},
    {"encoder_no_repeat_ngram_size", 0},
    {"encoder_repetition_penalty", 1},
    {"epsilon_cutoff", 0},
    {"eta_cutoff", 0},
    {"exponential_decay_length_penalty", NAN},
    {"force_words_ids", NAN},
    {"forced_bos_token_id", NAN},
    {"forced_eos_token_id", NAN},
    {"guidance_scale", 1},
    {"min_length", 0},
    {"min_new_tokens", 0},
    {"no_repeat_ngram_size", 0},
    {"num_beams", 1},
    {"penalty_alpha", 0},
    {"sequence_bias", NAN},
    {"stop_strings", NAN},
    {"token_healing", 0},
    {"top_h", NAN},
    {"typical_p", 1},
    {"watermarking_config", NAN},
};

/* Leaves *out alone if the setting is absent or null. */
static cria_status read_number(double *out, const json_t *config, const char *name, double least,
                               double most, cria_error *err)
{
    if (cria_field_number(config, name, least, most, out, NULL) == CRIA_OK) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_MODEL,
                     GENERATION " should give %s as a number from %.10g to %.10g; "
                                "correct it or remove it",
                     name, least, most);
}

cria_status cria_convert_sampling(cria_gguf_writer *writer, const json_t *config, cria_error *err)
{
    if (config && !json_is_object(config))
        return cria_fail(err, CRIA_BAD_MODEL,
                         GENERATION " should hold an object; correct it or remove it");
    for (size_t i = 0; i < CRIA_COUNT(lacking); i++)
        if (!cria_json_is_off(json_object_get(config, lacking[i].name), lacking[i].off))
            return cria_fail(err, CRIA_BAD_MODEL,
                             GENERATION " sets %s, which cria cannot make a model's default; "
                                        "remove it to run the model without it",
                             lacking[i].name);
    for (size_t i = 0; i < CRIA_COUNT(settings); i++) {
        double value = NAN;
        CRIA_TRY(read_number(&value, config, settings[i].name, settings[i].least, settings[i].most,
                             err));
        if (!isnan(value)) cria_gguf_put_f32(writer, settings[i].key, (float)value);
    }
    double top_k = NAN;
    CRIA_TRY(read_number(&top_k, config, "top_k", -1, INT32_MAX, err));
    if (!isnan(top_k))
        cria_gguf_put_scalar(writer, "general.sampling.top_k", CRIA_GGUF_I32,
                             &(int32_t){(int32_t)fmax(top_k, 0)});

    const json_t *samples = cria_field(config, "do_sample");
    if (json_is_false(samples)) cria_gguf_put_f32(writer, "general.sampling.temp", 0);
    if (!samples || json_is_boolean(samples)) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_MODEL,
                     GENERATION " should give do_sample as true or false; correct it or remove it");
}

/* Older files have a flag for each mode, and join the results of all that are set. */
static const char *pooling_mode(const json_t *config)
{
    const char *mode = json_string_value(json_object_get(config, "pooling_mode")), *name;
    const json_t *value;
    json_object_foreach((json_t *)config, name, value)
    {
        if (json_is_true(value) && strncmp(name, "pooling_mode_", 13) == 0)
            mode = mode ? "several modes" : name + 13;
    }
    return mode ? mode : "nothing";
}

static cria_status declare_pooling(cria_importer *importer, const char *folder, const char *path,
                                   cria_error *err)
{
    enum { MEAN = 1, LAST = 3 };
    const cria_path name = cria_path_printf("%s/config.json", path);
    json_t *config;
    CRIA_TRY(cria_folder_json(&config, folder, name.text, err));
    const char *mode = pooling_mode(config);
    if (strcmp(mode, "mean") == 0 || strcmp(mode, "mean_tokens") == 0)
        cria_import_u32(importer, "pooling_type", MEAN);
    else if (strcmp(mode, "lasttoken") == 0) cria_import_u32(importer, "pooling_type", LAST);
    else
        cria_import_fail(importer,
                         "%s pools by %.64s, which cria lacks; use a model that pools by the mean "
                         "or the last token",
                         name.text, mode);
    json_decref(config);
    return importer->status == CRIA_OK
               ? CRIA_OK
               : cria_fail(err, importer->status, "%s", importer->error.message);
}

static cria_status declare_module(cria_importer *importer, const char *folder, const json_t *module,
                                  cria_error *err)
{
    const char *type = cria_json_string_at(module, "type"), *dot = strrchr(type, '.');
    const char *kind = dot ? dot + 1 : type;
    if (strcmp(kind, "Pooling") == 0)
        return declare_pooling(importer, folder, cria_json_string_at(module, "path"), err);
    if (strcmp(kind, "Transformer") == 0 || strcmp(kind, "Normalize") == 0) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_MODEL,
                     "modules.json passes embeddings through a %.64s module, which cria lacks; use "
                     "another model",
                     kind);
}

cria_status cria_convert_pooling(cria_importer *importer, const char *folder, cria_error *err)
{
    json_t *modules;
    CRIA_TRY(cria_folder_optional(&modules, folder, "modules.json", err));
    cria_status status = CRIA_OK;
    for (size_t i = 0; status == CRIA_OK && i < json_array_size(modules); i++)
        status = declare_module(importer, folder, json_array_get(modules, i), err);
    json_decref(modules);
    return status;
}
