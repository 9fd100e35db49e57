/* Memory from the system, and what its malloc offers beyond C's. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Zeroed, page-aligned memory straight from the system, resident only once touched. With `huge`
 * it is aligned for huge pages and asks for them. */
void *cria_pages_alloc(size_t size, bool huge);
void cria_pages_free(void *pointer, size_t size);

/* What the machine, or its container, can still give us, reclaimable page cache included. */
uint64_t cria_memory_available(void);

/* What a block from malloc takes of the heap. */
size_t cria_heap_block_size(void *block);

/* Makes threads share a few heaps, in the whole process: for a program with many short-lived ones.
 */
void cria_heap_share(void);
