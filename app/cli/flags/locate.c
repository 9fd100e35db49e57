#include "cli/flags/locate.h"

#include "base/file.h"
#include "cli/flags/hub.h"
#include "cli/flags/options.h"

static cria_status locate_path(const char *model, cria_buffer *path, cria_error *err)
{
    if (cria_path_inspect(model).is_folder) return cli_hub_convert(model, path, err);
    cria_buffer_add_string(path, model);
    return path->failed ? cria_fail_memory(err) : CRIA_OK;
}

cria_status cli_locate_model(const char *model, const char *repo, cria_buffer *path,
                             cria_error *err)
{
    if (model && repo) cli_usage_error("-m and -hf each name a model; give only one of them");
    if (model) return locate_path(model, path, err);

    cria_buffer pulled = {0};
    cria_status status =
        cli_hub_pull(repo ? repo : CLI_DEFAULT_MODEL, CRIA_HUB_REUSE, &pulled, err);
    if (status == CRIA_OK) status = locate_path(pulled.data, path, err);
    cria_buffer_free(&pulled);
    return status;
}

cria_status cli_open_model(cria_model **out, const char *path, const char *repo, cria_error *err)
{
    cria_buffer found = {0};
    cria_status status = cli_locate_model(path, repo, &found, err);
    if (status == CRIA_OK) status = cria_model_open(out, found.data, err);
    cria_buffer_free(&found);
    return status;
}
