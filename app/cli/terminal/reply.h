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

/* From now on Ctrl-C stops a reply, or the typing of a message, rather than the program. A second
 * one before the reply has stopped ends the program. */
void cli_catch_interrupts(void);

/* Runs a request: its content to stdout, its reasoning and a closing line of speeds to stderr. */
cria_status cli_stream(cria_engine *engine, const json_t *body, cli_reply *reply, cria_error *err);
void cli_reply_free(cli_reply *reply);
