/* cria pull: downloads or updates a model, and prints where it is. */
#include "cli/flags/hub.h"
#include "cli/flags/options.h"
#include "cli/terminal/show.h"

cria_status cli_pull(const cli_args *args, cria_error *err)
{
    const char *name = cli_text(args, "-hf");
    if (name && args->n_operands) cli_usage_error("name one repository, with or without -hf");
    if (!name) name = args->n_operands ? args->operands[0] : CLI_DEFAULT_MODEL;
    const cria_hub_mode mode = cli_has(args, "--verify") ? CRIA_HUB_VERIFY : CRIA_HUB_UPDATE;

    cria_buffer path = {0};
    const cria_status status = cli_hub_pull(name, mode, &path, err);
    if (status == CRIA_OK) {
        cli_show_text(stdout, (cria_text){path.data, path.size});
        putchar('\n');
    }
    cria_buffer_free(&path);
    return status;
}
