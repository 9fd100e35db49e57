/* Strings and lists that last until the program ends, for what is worked out from its flags and its
 * environment. For the main thread. If memory runs out, the program says so and exits with 1. */
#pragma once

#include "base/buffer.h"

void *cli_alloc(size_t count, size_t size); /* Zeroed. */
char *cli_copy(cria_text text);
cria_text cli_keep(cria_buffer *buffer); /* Frees the buffer. */
const char *cli_format(const char *format, ...) CRIA_PRINTF(1);
const char *cli_trim(const char *text, const char *unwanted);

/* What lies between the separators, even if that is nothing, and then NULL. */
char **cli_items(const char *list, const char *separators);
