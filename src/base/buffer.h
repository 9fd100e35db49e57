/* Byte strings: borrowed views and growing buffers. Both may hold NUL bytes. */
#pragma once

#include <stdarg.h>

#include "base/error.h"

typedef struct cria_text {
    const char *data;
    size_t size;
} cria_text;

cria_text cria_text_of(const char *string);
bool cria_text_is(cria_text text, const char *string);
bool cria_text_ends_with(cria_text text, const char *string);
bool cria_text_has_nul(cria_text text);

/* Starts as {0}. Once anything was added, `data` ends in a NUL that `size` does not count. Running
 * out of memory sets `failed` and makes later additions do nothing, so check once, at the end. */
typedef struct cria_buffer {
    char *data;
    size_t size, capacity;
    bool failed;
} cria_buffer;

void cria_buffer_add(cria_buffer *buffer, const void *bytes, size_t size);
void cria_buffer_add_string(cria_buffer *buffer, const char *string);
void cria_buffer_add_byte(cria_buffer *buffer, char byte);
void cria_buffer_printf(cria_buffer *buffer, const char *format, ...) CRIA_PRINTF(2);
void cria_buffer_vprintf(cria_buffer *buffer, const char *format, va_list arguments);
void cria_buffer_truncate(cria_buffer *buffer, size_t size);
void cria_buffer_remove_front(cria_buffer *buffer, size_t size);
cria_text cria_buffer_text(const cria_buffer *buffer); /* "" if it is empty, or has failed. */
void cria_buffer_free(cria_buffer *buffer);
