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

    const char *path;
    CRIA_TRY(cli_hub_pull(&path, name, mode, err));
    cli_show_text(stdout, cria_text_of(path));
    putchar('\n');
    return CRIA_OK;
}
