#include "base/buffer.h"

#include <stdio.h>
#include <string.h>

#include "base/memory.h"

cria_text cria_text_of(const char *string)
{
    return (cria_text){string, string ? strlen(string) : 0};
}

bool cria_text_is(cria_text text, const char *string)
{
    return text.size == strlen(string) && (!text.size || memcmp(text.data, string, text.size) == 0);
}

bool cria_text_ends_with(cria_text text, const char *string)
{
    const size_t size = strlen(string);
    return text.size >= size && memcmp(text.data + text.size - size, string, size) == 0;
}

bool cria_text_has_nul(cria_text text)
{
    return text.size && memchr(text.data, 0, text.size);
}

/* Makes room for `extra` bytes and a NUL. */
static bool reserve(cria_buffer *buffer, size_t extra)
{
    size_t need;
    if (buffer->failed || __builtin_add_overflow(buffer->size + 1, extra, &need) ||
        !cria_grow(&buffer->data, &buffer->capacity, need, 1))
        buffer->failed = true;
    return !buffer->failed;
}

void cria_buffer_add(cria_buffer *buffer, const void *bytes, size_t size)
{
    /* The bytes may be the buffer's own, which growing moves. */
    const size_t own_offset = (uintptr_t)bytes - (uintptr_t)buffer->data;
    if (!reserve(buffer, size)) return;
    if (own_offset < buffer->size) bytes = buffer->data + own_offset;
    if (size) memcpy(buffer->data + buffer->size, bytes, size);
    buffer->size += size;
    buffer->data[buffer->size] = 0;
}

void cria_buffer_add_string(cria_buffer *buffer, const char *string)
{
    cria_buffer_add(buffer, string, strlen(string));
}

void cria_buffer_add_byte(cria_buffer *buffer, char byte)
{
    cria_buffer_add(buffer, &byte, 1);
}

void cria_buffer_vprintf(cria_buffer *buffer, const char *format, va_list arguments)
{
    va_list again;
    va_copy(again, arguments);
    const int size = vsnprintf(NULL, 0, format, arguments);
    if (size < 0) buffer->failed = true;
    if (reserve(buffer, (size_t)size))
        buffer->size +=
            (size_t)vsnprintf(buffer->data + buffer->size, (size_t)size + 1, format, again);
    va_end(again);
}

void cria_buffer_printf(cria_buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    cria_buffer_vprintf(buffer, format, arguments);
    va_end(arguments);
}

void cria_buffer_truncate(cria_buffer *buffer, size_t size)
{
    if (size >= buffer->size) return;
    buffer->size = size;
    buffer->data[size] = 0;
}

void cria_buffer_remove_front(cria_buffer *buffer, size_t size)
{
    if (size) memmove(buffer->data, buffer->data + size, buffer->size - size);
    cria_buffer_truncate(buffer, buffer->size - size);
}

cria_text cria_buffer_text(const cria_buffer *buffer)
{
    return buffer->size && !buffer->failed ? (cria_text){buffer->data, buffer->size}
                                           : cria_text_of("");
}

void cria_buffer_free(cria_buffer *buffer)
{
    cria_free(buffer->data);
    *buffer = (cria_buffer){0};
}
