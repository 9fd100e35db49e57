/* Sequences on disk. Being exact, a block of state is a function of the model and the history so
 * far, so each block is a file named by a hash of those, and is stored once however many sequences
 * hold it. docs/disk-cache.md has the format. Only the cache's thread may call these. */
#pragma once

#include "cache/sequence.h"
#include "cache/spool.h"

typedef struct cria_store cria_store;

/* Takes a buffer for one block out of the cache's budget, so open it before any sequence. */
cria_status cria_store_open(cria_store **out, cria_cache *cache, const cria_key *identity,
                            const cria_spool_options *options, cria_error *err);
void cria_store_close(cria_store *store); /* Accepts NULL. */

enum { CRIA_PUT_OFF = -1, CRIA_STORED = -2 };

/* Starts writing the next block of a sequence that the disk lacks, after waiting for it if it is
 * busy. *progress begins at 0 and ends as CRIA_STORED. To spare the disk, writing runs on a credit
 * that grows slowly. Without any, a sequence that adds little is CRIA_PUT_OFF. */
void cria_store_save(cria_store *store, const cria_sequence *sequence, int *progress);
bool cria_store_busy(cria_store *store);
void cria_store_renew_credit(cria_store *store);

/* Removes every block that depends on a prefix of the history. */
void cria_store_discard(cria_store *store, cria_history history);

/* The length of its longest prefix on the disk, if that is well beyond `known`; or 0. */
int cria_store_find(cria_store *store, cria_history history, int known);

/* Reads the state after it, but shares the pages that `like`, which may be NULL, has in common with
 * it. CRIA_IO means that a file was bad or gone, and a shorter prefix may do. */
cria_status cria_store_load(cria_sequence **out, cria_store *store, cria_history history,
                            const cria_sequence *like);
