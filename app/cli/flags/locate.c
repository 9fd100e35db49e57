#include "cli/flags/locate.h"

#include "base/file.h"
#include "cli/flags/hub.h"

cria_status cli_locate_model(const char **path, const char *model, const char *repo,
                             cria_error *err)
{
    if (model && repo) cli_usage_error("-m and -hf each name a model; give only one of them");
    *path = model;
    if (!model) CRIA_TRY(cli_hub_pull(path, repo ? repo : CLI_DEFAULT_MODEL, CRIA_HUB_REUSE, err));
    return cria_path_inspect(*path).is_folder ? cli_hub_convert(path, *path, err) : CRIA_OK;
}

cria_status cli_open_model(cria_model **out, const cli_args *args, cria_error *err)
{
    const char *path;
    CRIA_TRY(cli_locate_model(&path, cli_text(args, "-m"), cli_text(args, "-hf"), err));
    return cria_model_open(out, path, err);
}
