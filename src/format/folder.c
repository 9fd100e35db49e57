#include "format/folder.h"

#include "base/folder.h"

bool cria_folder_lacks(const char *folder, const char *name)
{
    return cria_path_is_absent(cria_path_printf("%s/%s", folder, name).text);
}

cria_status cria_folder_open(cria_file *out, const char *folder, const char *name, cria_error *err)
{
    return cria_file_open(out, cria_path_printf("%s/%s", folder, name).text, err);
}

cria_status cria_folder_json(json_t **out, const char *folder, const char *name, cria_error *err)
{
    const cria_status status =
        cria_json_load(out, cria_path_printf("%s/%s", folder, name).text, err);
    return status == CRIA_BAD_INPUT ? CRIA_BAD_MODEL : status;
}

cria_status cria_folder_optional(json_t **out, const char *folder, const char *name,
                                 cria_error *err)
{
    *out = NULL;
    return cria_folder_lacks(folder, name) ? CRIA_OK : cria_folder_json(out, folder, name, err);
}

const char *cria_json_string_at(const json_t *object, const char *key)
{
    const char *string = json_string_value(json_object_get(object, key));
    return string ? string : "";
}

bool cria_json_is_off(const json_t *value, double off)
{
    if (json_is_boolean(value)) return json_is_true(value) == off;
    if (json_is_number(value)) return json_number_value(value) == off;
    return !json_string_length(value) && !json_array_size(value) && !json_object_size(value);
}
