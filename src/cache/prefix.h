/* The prefix tree: sequences that nobody feeds, kept so that later prompts resume from them. An
 * entry's parent is the longest entry that begins it. One thread at a time. */
#pragma once

#include "cache/sequence.h"

typedef struct cria_prefixes cria_prefixes;

cria_status cria_prefixes_open(cria_prefixes **out, cria_cache *cache, cria_error *err);
void cria_prefixes_close(cria_prefixes *tree); /* Accepts NULL. */
int cria_prefixes_count(const cria_prefixes *tree);

typedef struct cria_prefix_hit {
    const cria_sequence *sequence; /* Valid until the tree changes. NULL if `length` is 0. */
    int length;                    /* The longest prefix whose state can be had. */
    int matched;                   /* The longest prefix that any entry has. */
    bool diverged;                 /* An entry goes on from `matched` with another token. */
} cria_prefix_hit;

/* Counts as a use of what it finds. */
cria_prefix_hit cria_prefixes_find(cria_prefixes *tree, cria_history history);

/* Makes a sequence that holds as much of the history as can be had, if only its salt. `found`,
 * which may be NULL, gets what cria_prefixes_find gave. */
cria_status cria_prefixes_resume(cria_sequence **out, cria_prefix_hit *found, cria_prefixes *tree,
                                 cria_history history, cria_error *err);

/* Takes over `sequence`, which may be NULL. Whatever would add nothing is freed. */
void cria_prefixes_keep(cria_prefixes *tree, cria_sequence *sequence);

/* Frees the entry that was used longest ago. Returns false if there is none. */
bool cria_prefixes_evict(cria_prefixes *tree);

/* Of the entries whose *progress is at least `least`, the one used longest ago, or last; or NULL.
 * That number is for whoever saves entries to disk, and every use of an entry sets it to 0. */
const cria_sequence *cria_prefixes_pick(cria_prefixes *tree, int least, bool newest,
                                        int **progress);

/* Frees every entry that begins the history. */
void cria_prefixes_discard(cria_prefixes *tree, cria_history history);
