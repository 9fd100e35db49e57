#include "base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/meter.h"

enum { ARENA_ALIGNMENT = 16, FIRST_CHUNK = 4 << 10, LAST_CHUNK = 1 << 20 };

struct cria_arena_chunk {
    struct cria_arena_chunk *next;
    size_t used, size;
    _Alignas(ARENA_ALIGNMENT) char bytes[];
};

/* Keeping sizes under PTRDIFF_MAX lets callers add a header or round up without overflow. */
static bool multiply(size_t count, size_t size, size_t *bytes)
{
    return !__builtin_mul_overflow(count, size, bytes) && *bytes <= PTRDIFF_MAX;
}

void *cria_alloc(size_t count, size_t size)
{
    size_t bytes;
    if (!multiply(count, size, &bytes) || !cria_meter_allows(cria_thread_meter, bytes)) return NULL;
    void *block = calloc(1, CRIA_MAX(bytes, 1));
    cria_meter_count(cria_thread_meter, block, 1);
    return block;
}

void cria_free(void *pointer)
{
    cria_meter_count(cria_thread_meter, pointer, -1);
    free(pointer);
}

char *cria_strndup(const char *text, size_t size)
{
    char *copy = size < SIZE_MAX ? cria_alloc(size + 1, 1) : NULL;
    if (copy && size) memcpy(copy, text, size);
    return copy;
}

bool cria_grow(void *array, size_t *capacity, size_t need, size_t item_size)
{
    if (need <= *capacity) return true;
    const size_t count = CRIA_MAX(need, *capacity + *capacity / 2 + 8);
    size_t bytes;
    if (!multiply(count, item_size, &bytes) ||
        !cria_meter_allows(cria_thread_meter, bytes - *capacity * item_size))
        return false;

    char *old;
    memcpy(&old, array, sizeof old);
    cria_meter_count(cria_thread_meter, old, -1);
    char *items = realloc(old, CRIA_MAX(bytes, 1));
    cria_meter_count(cria_thread_meter, items ? items : old, 1);
    if (!items) return false;
    memset(items + *capacity * item_size, 0, (count - *capacity) * item_size);
    memcpy(array, &items, sizeof items);
    *capacity = count;
    return true;
}

static struct cria_arena_chunk *add_chunk(cria_arena *arena, size_t need)
{
    const size_t usual = CRIA_MIN(CRIA_MAX(arena->total, FIRST_CHUNK), LAST_CHUNK);
    const size_t size = CRIA_MAX(need, usual);
    struct cria_arena_chunk *chunk = cria_alloc(1, sizeof *chunk + size);
    if (!chunk) return NULL;
    chunk->size = size;

    /* A chunk made for one large request goes second, so that the first keeps filling. */
    struct cria_arena_chunk **link =
        need >= usual && arena->chunks ? &arena->chunks->next : &arena->chunks;
    chunk->next = *link;
    *link = chunk;
    return chunk;
}

void *cria_arena_alloc(cria_arena *arena, size_t count, size_t size)
{
    size_t bytes;
    if (!multiply(count, size, &bytes)) return NULL;
    bytes = CRIA_ROUND_UP(CRIA_MAX(bytes, 1), ARENA_ALIGNMENT);

    struct cria_arena_chunk *chunk = arena->chunks;
    if (!chunk || chunk->size - chunk->used < bytes) chunk = add_chunk(arena, bytes);
    if (!chunk) return NULL;
    chunk->used += bytes;
    arena->total += bytes;
    return chunk->bytes + chunk->used - bytes;
}

char *cria_arena_strndup(cria_arena *arena, const char *text, size_t size)
{
    char *copy = size < SIZE_MAX ? cria_arena_alloc(arena, size + 1, 1) : NULL;
    if (copy && size) memcpy(copy, text, size);
    return copy;
}

char *cria_arena_printf(cria_arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = size < 0 ? NULL : cria_arena_alloc(arena, (size_t)size + 1, 1);
    if (!text) return NULL;

    va_start(arguments, format);
    vsnprintf(text, (size_t)size + 1, format, arguments);
    va_end(arguments);
    return text;
}

void cria_arena_free(cria_arena *arena)
{
    for (struct cria_arena_chunk *chunk = arena->chunks, *next; chunk; chunk = next) {
        next = chunk->next;
        cria_free(chunk);
    }
    *arena = (cria_arena){0};
}
