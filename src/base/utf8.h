/* UTF-8 as Unicode defines it: no overlong forms, no surrogates, nothing above U+10FFFF. */
#pragma once

#include "base/buffer.h"

/* Reads the character at the start of `text`. Returns its length, or 0 and U+FFFD if none is. */
size_t cria_utf8_decode(const char *text, size_t size, uint32_t *point);

/* Appends a character; U+FFFD if `point` is not one. */
void cria_utf8_add(cria_buffer *out, uint32_t point);

bool cria_utf8_valid(const char *text, size_t size);

/* CRIA_BAD_INPUT unless it is valid. `name` is what the error calls the text. */
cria_status cria_utf8_check(cria_text text, const char *name, cria_error *err);

/* How many bytes at the end (0 to 3) begin a character that further bytes could complete. */
size_t cria_utf8_incomplete_tail(const char *text, size_t size);

/* Appends `text` with U+FFFD for each invalid sequence, as Python and browsers replace them. */
void cria_utf8_add_repaired(cria_buffer *out, const char *text, size_t size);

/* False for what a terminal would act on, or show out of order: control characters, line and
 * paragraph separators, and the embeddings, overrides and isolates of bidirectional text. */
bool cria_utf8_printable(uint32_t point);

/* Makes a string fit for a terminal or a log, in place: one "?" for each invalid byte, and for each
 * character that is neither printable nor among the ASCII ones in `kept`. */
void cria_utf8_sanitize(char *text, const char *kept);

/* The text after its byte-order mark, if it has one. */
cria_text cria_utf8_unmarked(cria_text text);
