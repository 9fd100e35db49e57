/* llama.cpp's backslash escapes. */
#pragma once

#include "cli/flags/options.h"

/* Replaces \n, \r, \t, \', \", \\ and \xNN with the bytes that they stand for. */
void cli_unescape(cria_buffer *text);

/* The value of -p or -r. Unlike llama-cli's, a chat's text is expanded only on request, so that
 * source code arrives as it was written. */
cria_text cli_typed_text(const cli_args *args, const char *text);
