/* Shows one reply as it comes. */
#pragma once

#include "base/buffer.h"

/* Starts as {0}. */
typedef struct cli_reply {
    cria_buffer reasoning, content;
    cria_finish finish;
    int tokens;
} cli_reply;

/* Follows a started request: its content goes to stdout, its reasoning and a closing line of speeds
 * to stderr. Where Ctrl-C is caught, it stops the reply. */
cria_status cli_reply_show(cria_request *request, cli_reply *reply, cria_error *err);
void cli_reply_free(cli_reply *reply);
