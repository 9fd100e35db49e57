/* The flags that say how to use the machine. Like all flags, a bad one exits with status 2. */
#pragma once

#include "cli/flags/options.h"
#include "place/context.h"

/* From -t, -ub, -b, -c, -ctk, -ctv, --isa, --no-repack and the GPU flags. What is not given stays
 * 0. */
cria_place_options cli_place_options(const cli_args *args);

/* Applies one of those, named by its spelling above: for commands that take lists of values. */
void cli_set_backend_option(cria_backend_options *options, const char *flag, const char *text);

/* cria_context_open, and any notice that it has for the user. */
cria_status cli_context_open(cria_context *out, const cria_model *model,
                             const cria_place_options *options, uint64_t memory, cria_error *err);

/* --memory in bytes, or 0. */
uint64_t cli_memory(const cli_args *args);

/* The bytes that a flag gives as 12G or 800M; 0 without the flag. */
uint64_t cli_size(const cli_args *args, const char *flag);
