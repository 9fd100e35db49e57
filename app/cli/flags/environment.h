/* What the environment says. */
#pragma once

#include "cli/flags/options.h"

/* The first of these variables, with spaces between them, that is set and not empty; or NULL. */
const char *cli_variable(const char *names);

/* The program's folders among the user's, or NULL if the user has none. */
const char *cli_cache_folder(const char *rest); /* With `rest` after it. */
const char *cli_state_folder(void);

/* Each of llama-server's variables stands for a flag, and fares as that flag does. Puts their flags
 * before those of the command line, which win. */
void cli_add_environment(cli_args *args);
