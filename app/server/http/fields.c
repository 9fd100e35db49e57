#include <string.h>

#include "server/http/exchange.h"

const char *field_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(cria_field(object, key));
    return text ? text : "";
}

bool field_is(const json_t *object, const char *key, const char *text)
{
    return strcmp(field_text(object, key), text) == 0;
}

bool field_true(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

json_int_t field_integer(const json_t *object, const char *key)
{
    return json_integer_value(cria_field(object, key));
}

cria_text text_of(const json_t *string)
{
    return json_is_string(string) ? cria_json_text(string) : cria_text_of("");
}

void set_field(json_t *object, const char *key, json_t *value)
{
    if (value) json_object_set(object, key, value);
}

json_t *set_list(json_t *object, const char *key)
{
    json_t *list = json_array();
    return json_object_set_new(object, key, list) == 0 ? list : NULL;
}

json_t *take_string(cria_buffer *text)
{
    json_t *string = text->failed ? NULL : json_stringn(cria_buffer_text(text).data, text->size);
    cria_buffer_free(text);
    return string;
}
