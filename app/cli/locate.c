#include "cli/locate.h"

cria_status cli_locate_model(const char *model, const char *repo, cria_buffer *path,
                             cria_error *err)
{
    if (!model || repo) return cria_fail(err, CRIA_BAD_INPUT, "name a GGUF file with -m");
    cria_buffer_add_string(path, model);
    return path->failed ? cria_fail_memory(err) : CRIA_OK;
}
