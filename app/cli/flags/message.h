/* The messages that `cria run` is given by its flags and its standard input. They are UTF-8. */
#pragma once

#include "cli/flags/options.h"

/* Whether standard input is a person who types messages, rather than part of the first one. */
bool cli_is_interactive(const cli_args *args);

/* Whatever was given of -f, piped input and -p, in that order. */
cria_status cli_read_prompt(cria_buffer *message, const cli_args *args, cria_error *err);

/* Whatever was given of -sysf and -sys. */
cria_status cli_read_system(cria_buffer *message, const cli_args *args, cria_error *err);
