/* Large reads that go round the page cache, for data that would only push out something better. */
#pragma once

#include "base/file.h"

/* One thread's reader. Starts as {0}, with `room` set to page-aligned memory that holds the longest
 * read plus CRIA_DIRECT_SLACK bytes. */
typedef struct cria_direct {
    uint8_t *room;
    const cria_file *file; /* The last one read, */
    cria_handle handle;    /* reopened, or negative where the file system does not allow it. */
} cria_direct;

enum { CRIA_DIRECT_SLACK = 2 * 4096 };

/* Points *out at the bytes, which last until the next read. */
cria_status cria_direct_read(cria_direct *reader, const cria_file *file, uint64_t offset,
                             size_t size, const uint8_t **out, cria_error *err);
void cria_direct_close(cria_direct *reader);
