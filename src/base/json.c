#include "base/json.h"

#include "base/file.h"

cria_status cria_json_parse(json_t **out, cria_text text, const char *name, cria_error *err)
{
    *out = NULL;
    if (!text.size) return cria_fail(err, CRIA_BAD_INPUT, "%s is empty; it must hold JSON", name);

    json_error_t problem;
    *out = json_loadb(text.data, text.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, &problem);
    if (*out) return CRIA_OK;
    if (json_error_code(&problem) == json_error_out_of_memory) return cria_fail_memory(err);
    return cria_fail(err, CRIA_BAD_INPUT, "%s is not valid JSON: %s; fix line %d, column %d", name,
                     problem.text, problem.line, problem.column);
}

cria_status cria_json_load(json_t **out, const char *path, cria_error *err)
{
    *out = NULL;
    cria_buffer text = {0};
    cria_status status = cria_read_text(&text, path, err);
    if (status == CRIA_OK)
        status = cria_json_parse(out, (cria_text){text.data, text.size}, path, err);
    cria_buffer_free(&text);
    return status;
}
