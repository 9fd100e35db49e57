/* Reads JSON as models write it, and writes strict JSON. Valid JSON is copied byte for byte. Also
 * accepted are single quotes, Gemma's <|"|> quotes, bare keys and words, Python's True, False and
 * None, raw control characters and unknown escapes in strings, trailing commas, and brackets that
 * are left open at the cursor's `ending`. */
#pragma once

#include "chat/syntax/cursor.h"

#define CRIA_GEMMA_QUOTE "<|\"|>"

/* Each reads one thing, which starts at the cursor. After a failure `out` holds a fragment. */
bool cria_loose_value(cria_cursor *in, cria_buffer *out);
bool cria_loose_object(cria_cursor *in, cria_buffer *out); /* Or after white space. */

/* Appends the text of a quoted string, or of a bare key, without its quotes and escapes. */
bool cria_loose_text(cria_cursor *in, cria_buffer *out);

bool cria_loose_sees_quote(cria_cursor *in);

/* Appends the JSON for a number, boolean or null, or returns false if `word` is none of these. */
bool cria_loose_scalar(cria_text word, cria_buffer *out);

void cria_loose_add_string(cria_buffer *out, cria_text text); /* With quotes and escapes. */
