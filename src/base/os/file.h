/* Files and folders, for base/ to build on. Paths are UTF-8. Whatever fails sets errno. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Every system takes these two paths. */
#define CRIA_STANDARD_INPUT "/dev/stdin"
#define CRIA_NULL_DEVICE "/dev/null"

/* ---- Paths ---- */

/* A path held by value, so that making one cannot fail. One that was cut to fit is still too long
 * for the system, which then says so. */
typedef struct cria_path {
    char text[4096 + 1];
} cria_path;

/* What a path leads to, symbolic links followed. All zero if it cannot be inspected. */
typedef struct cria_path_info {
    bool exists, is_folder, is_regular;
    bool is_stream; /* A pipe, or a device such as a terminal. */
    unsigned permissions, owner;
    uint64_t size;
    uint64_t device, inode; /* Together, they tell whether two paths are one file. */
    /* In nanoseconds. A copy may restore `written`; no write, copy or rename spares `changed`. */
    int64_t written, changed;
} cria_path_info;

cria_path_info cria_path_inspect(const char *path);
bool cria_path_resolve(cria_path *out, const char *path); /* Absolute, and without links. */

/* The last part: all that follows the last separator. */
const char *cria_path_name(const char *path);

/* Bytes that we may still write there; UINT64_MAX if the system cannot tell. */
uint64_t cria_free_space(const char *folder);

void cria_file_remove(const char *path); /* If it can. */
bool cria_file_touch(const char *path);  /* Renews its times. Returns whether it exists. */

bool cria_os_is_link(const char *path);
bool cria_os_is_ours(cria_path_info info);
bool cria_os_is_writable(const char *path, cria_path_info info); /* And not marked read-only. */
bool cria_os_rename(const char *from, const char *to); /* Replaces `to`, even while that is open. */
bool cria_os_link(const char *target, const char *path);
bool cria_os_make_folder(const char *path);
bool cria_os_make_private(const char *folder, cria_path_info info);
bool cria_os_list(const char *folder, void (*visit)(void *context, const char *name),
                  void *context);

/* ---- Open files, which no child process inherits ---- */

typedef intptr_t cria_handle; /* Negative for a failure. */

typedef enum cria_open_mode {
    CRIA_OPEN_READ,
    CRIA_OPEN_READ_NO_WAIT, /* Does not wait for a named pipe to have a writer. */
    CRIA_OPEN_WRITE,        /* What exists, as it is. */
    CRIA_OPEN_APPEND,       /* These two create what is missing. */
    CRIA_OPEN_LOCK,
} cria_open_mode;

cria_handle cria_os_open(const char *path, cria_open_mode mode);
cria_handle cria_os_create(const char *path, bool private); /* Fails if it exists. */
void cria_os_close(cria_handle file);

cria_path_info cria_os_inspect(cria_handle file);
void cria_os_copy_permissions(cria_handle file, cria_path_info from);

/* These two return how many bytes came, 0 at the end, or -1. The second is thread-safe. */
int64_t cria_os_read(cria_handle file, void *out, size_t size);
int64_t cria_os_read_at(cria_handle file, uint64_t offset, void *out, size_t size);

const void *cria_os_map(cria_handle file, uint64_t size); /* Read-only, or NULL. */
void cria_os_unmap(const void *data, uint64_t size);

/* For writing. fclose closes the handle too, and so does a failure. */
FILE *cria_os_stream(cria_handle file);
bool cria_os_sync(cria_handle file);
bool cria_os_disk_was_full(void); /* Whether errno says so, or that a quota is used up. */

/* Exclusive, until the file is closed. Without `wait`, a busy one gives EWOULDBLOCK. */
bool cria_os_lock(cria_handle file, bool wait);

/* ---- What a system or a file system may lack: these may always fail, or do nothing ---- */

/* Takes a mapping's pages out of the process's memory. They come back if they are read. */
void cria_os_evict(const void *data, uint64_t size);

void cria_os_prefetch(cria_handle file, uint64_t offset, size_t size);

/* The same file, for reads that go round the page cache. They must be aligned to 4096 bytes. */
cria_handle cria_os_reopen_direct(cria_handle file);

/* A file to write, which vanishes when it is closed unless it was given a name in that folder. */
cria_handle cria_os_create_unnamed(const char *folder, bool private);
bool cria_os_give_name(cria_handle file, const char *path);
cria_path cria_os_path_to(cria_handle unnamed); /* Which this process can open meanwhile. */
