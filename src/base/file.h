/* Reading and writing files. */
#pragma once

#include "base/buffer.h"
#include "base/os/file.h"

/* An open file, also mapped whole and read-only. An empty file has a NULL `data`. One with no
 * `path` is only bytes in memory, which belong to whoever made it. */
typedef struct cria_file {
    char *path;
    const uint8_t *data;
    uint64_t size;
    cria_handle handle;
    /* For cria_file_watch: its times, and a hash of a few stretches, when it was opened. */
    bool watched;
    int64_t written;
    _Atomic int64_t changed; /* Moves on with changes that prove harmless. */
    uint64_t samples;
} cria_file;

cria_status cria_file_open(cria_file *out, const char *path, cria_error *err);
void cria_file_close(cria_file *file); /* Accepts a zeroed one. */

/* Copies bytes without touching the mapping, so that they do not become resident. Thread-safe. */
cria_status cria_file_read(const cria_file *file, uint64_t offset, void *out, size_t size,
                           cria_error *err);

/* From now on, reads and checks fail once the file's bytes have changed. Renaming it, deleting it
 * or changing its permissions does no harm. */
cria_status cria_file_watch(cria_file *file, cria_error *err);
cria_status cria_file_check(const cria_file *file, cria_error *err);

/* Asks the system to start reading a range that will be needed soon. */
void cria_file_prefetch(const cria_file *file, uint64_t offset, size_t size);

/* Appends all of a file or pipe. */
cria_status cria_read_bytes(cria_buffer *out, const char *path, cria_error *err);

/* The same for a text, into an empty buffer and without its byte-order mark. If that says UTF-16 or
 * UTF-32, it is converted. Other bytes are kept, unchecked. A NUL gives CRIA_BAD_INPUT. */
cria_status cria_read_text(cria_buffer *out, const char *path, cria_error *err);

/* Replaces a file in one of cria's own folders, whole or not at all. Outputs go through
 * base/writer.h. */
cria_status cria_write_file(const char *path, const void *bytes, size_t size, cria_error *err);

/* Adds to a file's end, creating it if need be. What was added survives a killed process. */
cria_status cria_file_append(const char *path, const void *bytes, size_t size, cria_error *err);

cria_path cria_path_printf(const char *format, ...) CRIA_PRINTF(1);

/* All that comes before cria_path_name, or else "./". It ends in a separator. */
cria_path cria_path_folder(const char *path);

cria_path_info cria_file_inspect(const cria_file *file); /* Even if its path now leads elsewhere. */

static inline bool cria_same_file(cria_path_info a, cria_path_info b)
{
    return a.exists && b.exists && a.device == b.device && a.inode == b.inode;
}
