/* Reads config.json. */
#include "arch/import/importer.h"

#include "format/folder.h"

#include <limits.h>
#include <string.h>

/* Follows the `size` bytes of a dotted path. */
static const json_t *follow(const json_t *value, const char *path, size_t size)
{
    for (size_t at = 0, length; value && at < size; at += length + 1) {
        length = strcspn(path + at, ".|");
        value = json_object_getn(value, path + at, length);
    }
    return value;
}

/* The first spelling that is null, if `null`; or else the first that is not. */
static const json_t *find_in(const json_t *object, const char *key, bool null)
{
    for (;;) {
        const size_t size = strcspn(key, "|");
        const json_t *value = follow(object, key, size);
        if (value && json_is_null(value) == null) return value;
        if (key[size] == '\0') return NULL;
        key += size + 1;
    }
}

const json_t *cria_config_find(const cria_importer *importer, const char *key)
{
    const json_t *value = find_in(importer->text_config, key, false);
    return value ? value : find_in(importer->config, key, false);
}

bool cria_config_is_null(const cria_importer *importer, const char *key)
{
    return !cria_config_find(importer, key) &&
           (find_in(importer->text_config, key, true) || find_in(importer->config, key, true));
}

void cria_config_refuse(cria_importer *importer, const char *key, const char *expected)
{
    /* Names the spelling that the file uses, or else the first. */
    const char *name = key;
    for (const char *next = key; (next = strchr(next, '|'));)
        if (cria_config_find(importer, ++next) || cria_config_is_null(importer, next)) name = next;
    cria_import_fail(importer, "config.json should give %.*s as %s; restore the model's own file",
                     (int)strcspn(name, "|"), name, expected);
}

double cria_config_number(cria_importer *importer, const char *key, const json_t *value,
                          double fallback)
{
    if (json_is_number(value)) return json_number_value(value);
    if (value && !json_is_null(value)) cria_config_refuse(importer, key, "a number");
    return fallback;
}

int cria_config_int_or(cria_importer *importer, const char *key, int fallback)
{
    const double number =
        cria_config_number(importer, key, cria_config_find(importer, key), fallback);
    if (number >= INT_MIN && number <= INT_MAX && number == (int)number) return (int)number;
    cria_config_refuse(importer, key, "a 32-bit integer");
    return fallback;
}

int cria_config_int(cria_importer *importer, const char *key)
{
    const int value = cria_config_int_or(importer, key, 0);
    if (value < 1) cria_config_refuse(importer, key, "a positive integer");
    return CRIA_MAX(value, 1);
}

int cria_config_positive_or(cria_importer *importer, const char *key, int fallback)
{
    const bool given = cria_config_find(importer, key) || cria_config_is_null(importer, key);
    return given ? cria_config_int(importer, key) : fallback;
}

double cria_config_float_or(cria_importer *importer, const char *key, double fallback)
{
    if (fallback != 0 && cria_config_is_null(importer, key))
        cria_config_refuse(importer, key, "a number, not null");
    return cria_config_number(importer, key, cria_config_find(importer, key), fallback);
}

double cria_config_float(cria_importer *importer, const char *key)
{
    if (!cria_config_find(importer, key)) cria_config_refuse(importer, key, "a number");
    return cria_config_float_or(importer, key, 1);
}

bool cria_config_bool_or(cria_importer *importer, const char *key, bool fallback)
{
    const json_t *value = cria_config_find(importer, key);
    if (json_is_boolean(value)) return json_is_true(value);
    if (value || (fallback && cria_config_is_null(importer, key)))
        cria_config_refuse(importer, key, "true or false");
    return fallback;
}

const char *cria_config_string_or(cria_importer *importer, const char *key, const char *fallback)
{
    const json_t *value = cria_config_find(importer, key);
    if (json_is_string(value)) return json_string_value(value);
    if (value) cria_config_refuse(importer, key, "a string");
    return fallback;
}

static const json_t *find_item(const cria_importer *importer, const char *key, int index)
{
    const json_t *value = cria_config_find(importer, key);
    return json_is_array(value) ? json_array_get(value, (size_t)index) : value;
}

bool cria_is_among(const char *word, const char *values)
{
    for (size_t size; word; values += size + 1) {
        size = strcspn(values, "|");
        if (cria_text_is((cria_text){values, size}, word)) return true;
        if (!values[size]) break;
    }
    return false;
}

void cria_config_expect(cria_importer *importer, const char *key, const char *values)
{
    const json_t *value = cria_config_find(importer, key);
    const int count = json_is_array(value) ? importer->trunk : value != NULL;
    for (int i = 0; i < count && importer->status == CRIA_OK; i++) {
        const char *found = json_string_value(find_item(importer, key, i));
        if (!found)
            cria_config_refuse(importer, key,
                               json_is_array(value) ? "a string for each layer" : "a string");
        else if (!cria_is_among(found, values))
            cria_import_fail(importer,
                             "config.json sets %s to \"%.64s\", but cria runs this family only "
                             "with \"%s\"; use another model",
                             key, found, values);
    }
}

double cria_config_float_at(cria_importer *importer, const char *key, int index, double fallback)
{
    return cria_config_number(importer, key, find_item(importer, key, index), fallback);
}

bool cria_config_is_at(cria_importer *importer, const char *key, int index, const char *value)
{
    const char *item = json_string_value(find_item(importer, key, index));
    return item && strcmp(item, value) == 0;
}

void cria_config_forbid(cria_importer *importer, const char *key, double off)
{
    if (cria_json_is_off(cria_config_find(importer, key), off)) return;
    cria_import_fail(importer,
                     "config.json sets %s, which cria lacks for this family, and ignoring it "
                     "could give wrong answers; update cria, or use another model",
                     key);
}
