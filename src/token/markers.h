/* Markers: the tokens, control or user-defined, that stand for structure rather than text. A NULL
 * tokenizer has none. */
#pragma once

#include "token/tokenizer.h"

bool cria_is_marker(const cria_tokenizer *tokenizer, int32_t id);

/* The longest marker whose name begins `text`, or -1. */
int32_t cria_marker_at(const cria_tokenizer *tokenizer, cria_text text);

/* Splits *text after the first marker that it names, which is returned. *before is what precedes
 * that name. If there is none, all is before, and the result is -1. */
int32_t cria_marker_next(const cria_tokenizer *tokenizer, cria_text *text, cria_text *before);

bool cria_names_marker(const cria_tokenizer *tokenizer, cria_text text);
