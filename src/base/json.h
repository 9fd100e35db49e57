/* Reading JSON with jansson. Any value may be at the top, and strings may hold NUL. The caller
 * releases *out with json_decref; on failure it is NULL and the status is CRIA_BAD_INPUT.
 *
 * Two things that JSON allows and jansson refuses are mended. An integer beyond 64 bits, such as
 * transformers' model_max_length, becomes a real. Half a surrogate pair, which JavaScript leaves
 * when it cuts a string inside an emoji, becomes U+FFFD. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* `name` is what an error calls the text, such as "the request". */
cria_status cria_json_parse(json_t **out, cria_text text, const char *name, cria_error *err);

/* json_loadb, with nothing mended. It tells CRIA_NO_MEMORY, which jansson mostly reports as bad
 * syntax, from CRIA_BAD_INPUT. `problem` may be NULL. */
cria_status cria_json_decode(json_t **out, cria_text text, size_t flags, json_error_t *problem);

/* Makes jansson's allocations count on meters, in the whole process: for a program to call. */
void cria_json_use_meters(void);

/* A shallow copy, or NULL. json_copy leaves out the members for which it finds no memory. */
json_t *cria_json_copy(const json_t *value);

/* Reads a file or pipe as cria_read_text does, and may fail as it does. */
cria_status cria_json_load(json_t **out, const char *path, cria_error *err);

/* A string of any bytes, with U+FFFD for those that are not UTF-8. NULL if memory ran out. */
json_t *cria_json_string(cria_text text);

/* `data` is NULL if it is not a string. */
static inline cria_text cria_json_text(const json_t *string)
{
    return (cria_text){json_string_value(string), json_string_length(string)};
}
