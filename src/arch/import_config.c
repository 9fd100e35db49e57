/* Reads config.json. */
#include "arch/importer.h"

#include <limits.h>
#include <string.h>

/* Follows the `size` bytes of a dotted path. */
static const json_t *follow(const json_t *value, const char *path, size_t size)
{
    for (size_t at = 0, length; value && at < size; at += length + 1) {
        length = strcspn(path + at, ".|");
        value = json_object_getn(value, path + at, length);
    }
    return json_is_null(value) ? NULL : value;
}

static const json_t *find_in(const json_t *object, const char *key)
{
    for (;;) {
        const size_t size = strcspn(key, "|");
        const json_t *value = follow(object, key, size);
        if (value || key[size] == '\0') return value;
        key += size + 1;
    }
}

const json_t *cria_config_find(const cria_importer *importer, const char *key)
{
    const json_t *value = find_in(importer->text_config, key);
    return value ? value : find_in(importer->config, key);
}

static void refuse(cria_importer *importer, const char *key, const char *nature)
{
    cria_import_fail(importer, "config.json should give %.*s as %s; restore the model's own file",
                     (int)strcspn(key, "|"), key, nature);
}

static double number_or(cria_importer *importer, const char *key, const json_t *value,
                        double fallback)
{
    if (json_is_number(value)) return json_number_value(value);
    if (value && !json_is_null(value)) refuse(importer, key, "a number");
    return fallback;
}

static int integer_or(cria_importer *importer, const char *key, const json_t *value, int fallback)
{
    const double number = number_or(importer, key, value, fallback);
    if (number >= INT_MIN && number <= INT_MAX && number == (int)number) return (int)number;
    refuse(importer, key, "a 32-bit integer");
    return fallback;
}

int cria_config_int_or(cria_importer *importer, const char *key, int fallback)
{
    return integer_or(importer, key, cria_config_find(importer, key), fallback);
}

int cria_config_int(cria_importer *importer, const char *key)
{
    const int value = cria_config_int_or(importer, key, 0);
    if (value < 1) refuse(importer, key, "a positive integer");
    return CRIA_MAX(value, 1);
}

double cria_config_float_or(cria_importer *importer, const char *key, double fallback)
{
    return number_or(importer, key, cria_config_find(importer, key), fallback);
}

double cria_config_float(cria_importer *importer, const char *key)
{
    if (!cria_config_find(importer, key)) refuse(importer, key, "a number");
    return cria_config_float_or(importer, key, 1);
}

bool cria_config_bool_or(cria_importer *importer, const char *key, bool fallback)
{
    const json_t *value = cria_config_find(importer, key);
    if (json_is_boolean(value)) return json_is_true(value);
    if (value) refuse(importer, key, "true or false");
    return fallback;
}

const char *cria_config_string_or(cria_importer *importer, const char *key, const char *fallback)
{
    const json_t *value = cria_config_find(importer, key);
    if (json_is_string(value)) return json_string_value(value);
    if (value) refuse(importer, key, "a string");
    return fallback;
}

void cria_config_expect(cria_importer *importer, const char *key, const char *value)
{
    const char *found = cria_config_string_or(importer, key, value);
    if (strcmp(found, value) != 0)
        cria_import_fail(importer,
                         "config.json sets %s to \"%.64s\", but cria runs this family only "
                         "with \"%s\"",
                         key, found, value);
}

static const json_t *find_item(const cria_importer *importer, const char *key, int index)
{
    const json_t *value = cria_config_find(importer, key);
    return json_is_array(value) ? json_array_get(value, (size_t)index) : value;
}

double cria_config_float_at(cria_importer *importer, const char *key, int index, double fallback)
{
    return number_or(importer, key, find_item(importer, key, index), fallback);
}

bool cria_config_is_at(cria_importer *importer, const char *key, int index, const char *value)
{
    const char *item = json_string_value(find_item(importer, key, index));
    return item && strcmp(item, value) == 0;
}

static double member_or(cria_importer *importer, const json_t *object, const char *key,
                        double fallback)
{
    return number_or(importer, key, find_in(object, key), fallback);
}

cria_rope_config cria_config_rope(cria_importer *importer, const char *layer_type)
{
    const json_t *json = cria_config_find(importer, "rope_scaling|rope_parameters");
    if (layer_type && json_is_object(json_object_get(json, layer_type)))
        json = json_object_get(json, layer_type);
    const char *type = json_string_value(find_in(json, "rope_type|type"));
    const char *context_key = "original_max_position_embeddings";
    const int context =
        cria_config_int_or(importer, "original_max_position_embeddings|max_position_embeddings", 0);
    /* A base beside rope_scaling, as when YaRN is added by hand to a newer file, still counts. */
    const double base =
        cria_config_float_at(importer, "rope_parameters.rope_theta|rope_theta", 0, 0);
    const double partial = cria_config_float_or(
        importer, "rope_parameters.partial_rotary_factor|partial_rotary_factor", 1);
    cria_rope_config rope = {
        .type = type ? type : "default",
        .base = member_or(importer, json, "rope_theta", base),
        .factor = member_or(importer, json, "factor", 1),
        .partial = member_or(importer, json, "partial_rotary_factor", partial),
        .original_context = integer_or(importer, context_key, find_in(json, context_key), context),
        .low_frequency = member_or(importer, json, "low_freq_factor", 1),
        .high_frequency = member_or(importer, json, "high_freq_factor", 4),
        .beta_fast = member_or(importer, json, "beta_fast", 32),
        .beta_slow = member_or(importer, json, "beta_slow", 1),
        .json = json,
    };
    if (rope.base < 0) refuse(importer, "rope_theta", "a positive number");
    if (rope.factor <= 0) refuse(importer, "the rope scaling's factor", "a positive number");
    if (rope.partial < 0 || rope.partial > 1) {
        refuse(importer, "partial_rotary_factor", "a number from 0 to 1");
        rope.partial = 1;
    }
    return rope;
}
