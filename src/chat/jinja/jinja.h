/* The Jinja language as transformers sets it up for chat templates: an immutable sandbox with
 * trim_blocks, lstrip_blocks and loop controls. Every byte of every string carries flags that say
 * where it came from. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

typedef struct cria_jinja cria_jinja; /* Immutable; threads may share it. */

enum {
    CRIA_JINJA_LITERAL = 1,     /* The byte came from a message, a tool or a document. */
    CRIA_JINJA_MESSAGE_END = 2, /* A loop over the messages moved on after this byte. */
};

typedef struct cria_jinja_cost {
    uint64_t steps, bytes; /* As the limits count them. */
} cria_jinja_cost;

/* Errors give CRIA_BAD_INPUT, and a message that starts with the line. */
cria_status cria_jinja_compile(cria_jinja **out, cria_text source, cria_error *err);
void cria_jinja_free(cria_jinja *program); /* Accepts NULL. */

/* Appends the output to `text`, and a byte of flags for each of its bytes to `flags`. `cost` may be
 * NULL. Among the `variables`, strings in `messages`, `tools` and `documents` are literal, but for
 * a role or type that is one plain word: templates build markers from those. */
cria_status cria_jinja_render(const cria_jinja *program, const json_t *variables, cria_buffer *text,
                              cria_buffer *flags, cria_jinja_cost *cost, cria_error *err);
