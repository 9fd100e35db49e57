/* A folder of checksummed files, each named by its key, and a thread that writes them. There is no
 * index and no lock: a file appears whole or not at all, and any may vanish at any time, so
 * processes can share the folder. One thread at a time may call these. */
#pragma once

#include "base/error.h"

typedef struct cria_key {
    uint8_t bytes[32];
} cria_key;

typedef struct cria_spool_options {
    const char *folder;
    uint64_t limit; /* Bytes. Beyond it, the files used longest ago go. */
    /* Both are called from either thread. */
    void (*notice)(void *context, const char *line);
    void (*written)(void *context); /* The spool is no longer busy. */
    void *context;
} cria_spool_options;

typedef struct cria_spool cria_spool;

/* No file will hold more than `largest` bytes. */
cria_status cria_spool_open(cria_spool **out, const cria_spool_options *options, size_t largest,
                            cria_error *err);
void cria_spool_close(cria_spool *spool); /* Finishes the write under way. Accepts NULL. */

bool cria_spool_has(cria_spool *spool, const cria_key *key);
bool cria_spool_touch(cria_spool *spool, const cria_key *key); /* The same, and counts as a use. */
void cria_spool_remove(cria_spool *spool, const cria_key *key);

/* There is one buffer, which a write keeps busy. Asking for it waits for that write. */
bool cria_spool_busy(cria_spool *spool);
void *cria_spool_buffer(cria_spool *spool);

/* Starts writing the buffer's first `size` bytes. A failure gives only a notice. */
void cria_spool_write(cria_spool *spool, const cria_key *key, size_t size);

/* The buffer, filled with a file's `size` bytes, or NULL. A bad file is removed, with a notice. */
const void *cria_spool_read(cria_spool *spool, const cria_key *key, size_t size);
