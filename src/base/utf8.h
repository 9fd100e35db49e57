/* UTF-8 as Unicode defines it: no overlong forms, no surrogates, nothing above U+10FFFF. */
#pragma once

#include "base/buffer.h"

/* Reads the character at the start of `text`. Returns its length, or 0 if there is no valid one. */
size_t cria_utf8_decode(const char *text, size_t size, uint32_t *point);

/* Appends a character; U+FFFD if `point` is not one. */
void cria_utf8_add(cria_buffer *out, uint32_t point);

bool cria_utf8_valid(const char *text, size_t size);

/* How many bytes at the end (0 to 3) begin a character that further bytes could complete. */
size_t cria_utf8_incomplete_tail(const char *text, size_t size);

/* Appends `text` with U+FFFD for each invalid sequence, as Python and browsers replace them. */
void cria_utf8_add_repaired(cria_buffer *out, const char *text, size_t size);
