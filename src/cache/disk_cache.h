/* Sequences on disk. Being exact, a block of state is a function of the model and the history so
 * far, so each block is a file named by a hash of those, and is stored once however many sequences
 * hold it. See docs/contributors/formats.md. Only the cache's thread may call these. */
#pragma once

#include "cache/block_files.h"
#include "cache/sequence.h"

typedef struct cria_disk_cache cria_disk_cache;

/* Takes a buffer for one block out of the cache's budget, so open it before any sequence. */
cria_status cria_disk_cache_open(cria_disk_cache **out, cria_cache *cache, const cria_key *identity,
                                 const char *folder, const cria_block_files_options *options,
                                 cria_error *err);
void cria_disk_cache_close(cria_disk_cache *disk); /* Accepts NULL. */

enum { CRIA_SAVE_DEFERRED = -1, CRIA_SAVE_DONE = -2 };

/* Starts writing the next block of a sequence that the disk lacks, after waiting for it if it is
 * busy. *progress begins at 0 and ends as CRIA_SAVE_DONE. To spare the disk, writes count against a
 * quota that refills slowly. Once it is spent, a sequence that adds little is CRIA_SAVE_DEFERRED.
 */
void cria_disk_cache_save(cria_disk_cache *disk, const cria_sequence *sequence, int *progress);
bool cria_disk_cache_busy(cria_disk_cache *disk);
void cria_disk_cache_reset_quota(cria_disk_cache *disk);

/* Removes every block that depends on a prefix of the history. */
void cria_disk_cache_discard(cria_disk_cache *disk, cria_history history);

/* The length of its longest prefix on the disk, if that is well beyond `known`; or 0. */
int cria_disk_cache_find(cria_disk_cache *disk, cria_history history, int known);

/* Reads the state after it, but shares the pages that `like`, which may be NULL, has in common with
 * it. CRIA_IO means that a file was bad or gone, and a shorter prefix may do. */
cria_status cria_disk_cache_load(cria_sequence **out, cria_disk_cache *disk, cria_history history,
                                 const cria_sequence *like);
