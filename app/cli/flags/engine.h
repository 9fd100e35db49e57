/* From flags to a running engine, for the commands that generate text. */
#pragma once

#include <jansson.h>

#include "cli/flags/options.h"
#include "engine/options.h"

typedef struct cli_engine {
    cria_model *model;
    cria_engine *engine;
} cli_engine;

/* Finds and loads the model, and makes the sampling flags the defaults of its requests. Warnings go
 * to stderr, and with `verbose` the rest of the log too. Close it even after a failure. */
cria_status cli_engine_open(cli_engine *out, const cli_args *args, bool verbose, cria_error *err);
void cli_engine_close(cli_engine *engine);

/* Turns -md or -hfd into the path of a GGUF file. */
cria_status cli_find_draft_model(cria_engine_options *options, const cli_args *args,
                                 cria_error *err);

/* The template that the flags give in place of the model's, as a string, or else NULL. */
cria_status cli_chat_template(json_t **out, const cli_args *args, cria_error *err);
