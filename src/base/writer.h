/* Output files. They appear whole or not at all, and a mistyped name costs the user nothing. */
#pragma once

#include "base/file.h"

typedef struct cria_file_kind {
    const char *name;  /* For messages, as in "a NumPy file". */
    const char *magic; /* How such a file begins. */
    /* Optional, where several kinds begin alike. It may fail only for lack of memory or access. */
    cria_status (*recognize)(const char *path, bool *same, cria_error *err);
} cria_file_kind;

typedef struct cria_destination {
    const char *path;
    const cria_file_kind *kind; /* NULL in cria's own folders, where anything may be replaced. */
    bool must_be_new;           /* The user did not give this name, so no file may have it yet. */
    const char *const *inputs;  /* Optional, and ends in NULL: paths that it may not lead to. */
    bool private;               /* For the user's eyes only, and not worth a sync. */
} cria_destination;

/* Passes a free name, a pipe, a device such as /dev/null, and a writable file that is empty or of
 * the same kind. Creating and committing both call it. */
cria_status cria_destination_check(const cria_destination *to, cria_error *err);

/* Writes under a temporary name; the destination changes only when a commit succeeds. */
typedef struct cria_writer cria_writer;

cria_status cria_writer_create(cria_writer **out, const cria_destination *to, cria_error *err);
cria_status cria_writer_add(cria_writer *writer, const void *bytes, size_t size, cria_error *err);
/* Where the file is until its commit, for code that can only be given a path. */
cria_path cria_writer_path(const cria_writer *writer);
/* Optional: gets the bytes onto the disk, so that several files are whole before any appears. */
cria_status cria_writer_sync(cria_writer *writer, cria_error *err);
cria_status cria_writer_commit(cria_writer *writer, cria_error *err); /* Sync, then rename. */
void cria_writer_close(cria_writer *writer); /* Removes what was not committed. Accepts NULL. */

/* All of the above, for bytes that are at hand. */
cria_status cria_write_to(const cria_destination *to, const void *bytes, size_t size,
                          cria_error *err);
