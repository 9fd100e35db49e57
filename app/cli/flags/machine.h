/* The flags that say how to use the machine. Like all flags, a bad one exits with status 2. */
#pragma once

#include "cli/flags/options.h"
#include "engine/options.h"
#include "place/context.h"

/* From the flags of cria_option_table, and those that qualify them. Where the command takes a list
 * of values, none is read. */
cria_engine_options cli_read_options(const cli_args *args);

/* Applies one item of such a list. The flag is spelled as in that table, or is -b. */
void cli_set_option(cria_engine_options *options, const char *flag, const char *text);

/* cria_context_open, and any notice that it has for the user. */
cria_status cli_context_open(cria_context *out, const cria_model *model,
                             const cria_engine_options *options, cria_error *err);
void cli_context_close(cria_context *context); /* Likewise. */
