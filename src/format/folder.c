#include "format/folder.h"

static cria_buffer join(const char *folder, const char *name)
{
    cria_buffer path = {0};
    cria_buffer_printf(&path, "%s/%s", folder, name);
    return path;
}

cria_path_info cria_folder_inspect(const char *folder, const char *name)
{
    cria_buffer path = join(folder, name);
    const cria_path_info info = path.failed ? (cria_path_info){0} : cria_path_inspect(path.data);
    cria_buffer_free(&path);
    return info;
}

cria_status cria_folder_open(cria_file *out, const char *folder, const char *name, cria_error *err)
{
    cria_buffer path = join(folder, name);
    const cria_status status =
        path.failed ? cria_fail_memory(err) : cria_file_open(out, path.data, err);
    cria_buffer_free(&path);
    return status;
}

cria_status cria_folder_json(json_t **out, const char *folder, const char *name, cria_error *err)
{
    *out = NULL;
    cria_buffer path = join(folder, name);
    const cria_status status =
        path.failed ? cria_fail_memory(err) : cria_json_load(out, path.data, err);
    cria_buffer_free(&path);
    return status == CRIA_BAD_INPUT ? CRIA_BAD_MODEL : status;
}
