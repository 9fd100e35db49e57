/* Prints text that came from a file, a model or the network, so that it cannot command a terminal.
 * What counts as printable is up to cria_utf8_printable. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "base/buffer.h"

enum { CLI_LONGEST_LINE = 2048 };

/* A line on stderr, after "cria: ". */
void cli_say(const char *format, ...) CRIA_PRINTF(1);

/* A name on stdout, on one line and padded to `width`. */
void cli_show_name(cria_text name, int width);

/* A result: the very bytes in a file or a pipe, but on a terminal with ^[ and the like for control
 * characters. */
void cli_show_text(FILE *to, cria_text text);

/* json_dumpf to stdout, with a \u escape for whatever else is not printable. */
void cli_show_json(const json_t *value, size_t flags);
