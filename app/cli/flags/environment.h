/* llama-server's environment variables. Each stands for a flag, and fares as that flag does. */
#pragma once

#include "cli/flags/options.h"

/* Puts their flags before those of the command line, which win. */
void cli_add_environment(cli_args *args);
