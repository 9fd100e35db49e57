/* From what the user named to a GGUF file on this machine. */
#pragma once

#include "cli/flags/options.h"

/* `model` is -m's value and `repo` is -hf's; either may be NULL, and both NULL mean the default
 * model. Downloads and converts as needed, with progress on stderr. */
cria_status cli_locate_model(const char **path, const char *model, const char *repo,
                             cria_error *err);

/* The same for the values of -m and -hf, and opens it. */
cria_status cli_open_model(cria_model **out, const cli_args *args, cria_error *err);
