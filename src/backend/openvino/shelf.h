/* The files that graphs leave in the kernels' folder, which processes may share. Each is some bytes
 * and then their hash. */
#pragma once

#include <xxhash.h>

#include "base/writer.h"

typedef struct ov_shelf {
    const char *folder; /* NULL if nothing is kept. */
    uint64_t in_use;    /* Bytes of this model's files so far, which are never the ones to go. */
    cria_error trouble; /* Why a file could not be kept. */
} ov_shelf;

/* A file's bytes without the hash. They outlast its removal. */
typedef struct ov_mapping {
    const void *data;
    size_t size;
} ov_mapping;

cria_path cria_ov_shelf_path(const ov_shelf *shelf, XXH128_hash_t key);

/* False unless the file is there, whole, and the user's own. */
bool cria_ov_shelf_find(ov_shelf *shelf, XXH128_hash_t key, ov_mapping *out);
void cria_ov_unmap(ov_mapping mapping); /* Accepts a zeroed one. */

/* Makes room for about `size` bytes. The caller writes them, seals and commits the file, and closes
 * the writer. */
cria_status cria_ov_shelf_begin(ov_shelf *shelf, XXH128_hash_t key, uint64_t size,
                                cria_writer **out);
cria_status cria_ov_shelf_seal(ov_shelf *shelf, XXH128_hash_t key, cria_writer *writer,
                               ov_mapping *out);
