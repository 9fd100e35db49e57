#pragma once

#include "base/json.h"

/* Appends any value's compact text. `flags` are jansson's. A NULL value fails the buffer. */
void cria_json_write(cria_buffer *out, const json_t *value, size_t flags);
/* As models are used to: a space after each comma and colon, and numbers that read back exactly. */
void cria_json_write_exact(cria_buffer *out, const json_t *value);
