/* All of the library's allocation goes through here. Failure and size overflow return NULL. */
#pragma once

#include "base/error.h"
#include "base/macros.h"
#include "base/os/memory.h"

/* Zeroed. A count of 0 still gives a pointer. */
void *cria_alloc(size_t count, size_t size);
void cria_free(void *pointer);
char *cria_strndup(const char *text, size_t size);

/* Makes room for `need` items in the array whose pointer is at `array` (a T **), growing it
 * geometrically. New items are zeroed. On failure the array is unchanged. */
bool cria_grow(void *array, size_t *capacity, size_t need, size_t item_size);

/* Many allocations with one lifetime. Starts as {0}. */
typedef struct cria_arena {
    struct cria_arena_chunk *chunks;
    size_t total; /* Bytes handed out. */
} cria_arena;

/* Zeroed and aligned to 16 bytes. */
void *cria_arena_alloc(cria_arena *arena, size_t count, size_t size);
char *cria_arena_strndup(cria_arena *arena, const char *text, size_t size);
char *cria_arena_printf(cria_arena *arena, const char *format, ...) CRIA_PRINTF(2);
void cria_arena_free(cria_arena *arena);
