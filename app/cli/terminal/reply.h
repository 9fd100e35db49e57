/* Shows one reply as it comes. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* Starts as {0}. */
typedef struct cli_reply {
    cria_buffer reasoning, content;
    cria_finish finish;
    int tokens;
} cli_reply;

/* Runs a request: its content to stdout, its reasoning and a closing line of speeds to stderr.
 * Where Ctrl-C is caught, it stops the reply, and a second one before that ends the program. */
cria_status cli_reply_run(cria_engine *engine, const json_t *body, cli_reply *reply,
                          cria_error *err);
void cli_reply_free(cli_reply *reply);
