#include "base/fields.h"

#include <limits.h>
#include <math.h>

json_t *cria_field(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

cria_status cria_field_bool(const json_t *object, const char *name, bool *out, cria_error *err)
{
    const json_t *value = cria_field(object, name);
    if (!value) return CRIA_OK;
    if (!json_is_boolean(value))
        return cria_fail(err, CRIA_BAD_INPUT, "`%s` must be true or false", name);
    *out = json_is_true(value);
    return CRIA_OK;
}

cria_status cria_field_text(const json_t *object, const char *name, cria_text *out, cria_error *err)
{
    const json_t *value = cria_field(object, name);
    if (!value) return CRIA_OK;
    if (!json_is_string(value))
        return cria_fail(err, CRIA_BAD_INPUT, "`%s` must be a string", name);
    *out = cria_json_text(value);
    return CRIA_OK;
}

cria_status cria_field_string(const json_t *object, const char *name, const char **out,
                              cria_error *err)
{
    cria_text text = {0};
    CRIA_TRY(cria_field_text(object, name, &text, err));
    if (text.data) *out = text.data;
    return CRIA_OK;
}

cria_status cria_field_objects(const json_t *object, const char *name, json_t **out,
                               cria_error *err)
{
    json_t *value = cria_field(object, name);
    if (!value) return CRIA_OK;
    if (!json_is_array(value))
        return cria_fail(err, CRIA_BAD_INPUT, "`%s` must be an array of objects", name);
    for (size_t i = 0; i < json_array_size(value); i++)
        if (!json_is_object(json_array_get(value, i)))
            return cria_fail(err, CRIA_BAD_INPUT, "`%s[%zu]` must be an object", name, i);
    *out = value;
    return CRIA_OK;
}

cria_status cria_field_number(const json_t *object, const char *name, double least, double most,
                              double *out, cria_error *err)
{
    const json_t *value = cria_field(object, name);
    if (!value) return CRIA_OK;
    const double number = json_number_value(value);
    if (!json_is_number(value) || number < least || number > most)
        return cria_fail(err, CRIA_BAD_INPUT, "`%s` must be a number from %g to %g", name, least,
                         most);
    *out = number;
    return CRIA_OK;
}

cria_status cria_field_int(const json_t *object, const char *name, int least, int most, int *out,
                           cria_error *err)
{
    const json_t *value = cria_field(object, name);
    if (!value) return CRIA_OK;
    const double number = fmin(json_number_value(value), INT_MAX);
    if (!json_is_number(value) || number != floor(number) || number < least || number > most)
        return cria_fail(err, CRIA_BAD_INPUT, "`%s` must be a whole number from %d to %d", name,
                         least, most);
    *out = (int)number;
    return CRIA_OK;
}
