#pragma once

#include "base/json.h"

/* Appends any value's compact text. `flags` are jansson's. A NULL value fails the buffer. */
void cria_json_write(cria_buffer *out, const json_t *value, size_t flags);
/* With a space after each comma and colon, as models are used to. */
void cria_json_write_spaced(cria_buffer *out, const json_t *value, size_t flags);
