/* A folder of checksummed files, each named by its key, and a thread that writes them. There is no
 * index and no lock: a file appears whole or not at all, and any may vanish at any time, so
 * processes can share the folder. One thread at a time may call these. */
#pragma once

#include "base/error.h"

typedef struct cria_key {
    uint8_t bytes[32];
} cria_key;

typedef struct cria_block_files_options {
    uint64_t limit; /* Bytes. Beyond it, the files used longest ago go. */
    /* Both are called from either thread. */
    void (*notice)(void *context, const char *line);
    void (*written)(void *context); /* The buffer is no longer busy. */
    void *context;
} cria_block_files_options;

typedef struct cria_block_files cria_block_files;

/* No file will hold more than `largest` bytes. Close *out even after a failure. */
cria_status cria_block_files_open(cria_block_files **out, const char *folder,
                                  const cria_block_files_options *options, size_t largest,
                                  cria_error *err);
/* Finishes the write under way. Accepts NULL. */
void cria_block_files_close(cria_block_files *files);

bool cria_block_files_has(cria_block_files *files, const cria_key *key);
/* The same, and counts as a use. */
bool cria_block_files_touch(cria_block_files *files, const cria_key *key);
void cria_block_files_remove(cria_block_files *files, const cria_key *key);

/* There is one buffer, which a write keeps busy. Asking for it waits for that write. */
bool cria_block_files_busy(cria_block_files *files);
void *cria_block_files_buffer(cria_block_files *files);

/* Starts writing the buffer's first `size` bytes. A failure gives only a notice. */
void cria_block_files_write(cria_block_files *files, const cria_key *key, size_t size);

/* The buffer, filled with a file's `size` bytes, or NULL. A bad file is removed, with a notice. */
const void *cria_block_files_read(cria_block_files *files, const cria_key *key, size_t size);
