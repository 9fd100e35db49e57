/* Sequences: token ids, and the state that a back end computed from them. Everything here works on
 * declared state, so it is the same for every model. One thread at a time per cache. */
#pragma once

#include "backend/backend.h"
#include "cache/history.h"

typedef struct cria_cache cria_cache; /* Counts references to one back end's blocks. */
typedef struct cria_sequence cria_sequence;

/* No operation takes the blocks' total beyond `budget` bytes; it fails with CRIA_NO_MEMORY,
 * changing no sequence. `options` are those that `backend` was opened with. */
cria_status cria_cache_open(cria_cache **out, cria_backend *backend, const cria_plan *plan,
                            const cria_backend_options *options, uint64_t budget, cria_error *err);
void cria_cache_close(cria_cache *cache); /* Free its sequences first. Accepts NULL. */
uint64_t cria_cache_used(const cria_cache *cache);
uint64_t cria_cache_budget(const cria_cache *cache);

/* The most bytes that a sequence which shares nothing holds on its way to `length` tokens. */
uint64_t cria_cache_footprint(const cria_cache *cache, int length);
/* The longest length, up to the context, whose footprint fits in `room`; or 0. */
int cria_cache_longest(const cria_cache *cache, uint64_t room);

/* Whether every sequence reaches all of its prefixes, so that snapshots are of no use. */
bool cria_cache_rewinds(const cria_cache *cache);

/* One sequence's share of a batch. */
typedef struct cria_feed {
    cria_sequence *sequence;
    const int32_t *tokens;
    int count;
    int outputs;    /* How many of the last tokens want logits. */
    bool tentative; /* The tokens count only once committed. At most CRIA_TENTATIVE_TOKENS. */
    cria_sequence **snapshot; /* If set, receives a fork as of the first `snapshot_at` tokens. */
    int snapshot_at;
    cria_sequence **fork; /* If set, receives one as of them all. */
} cria_feed;

/* Runs one batch of at most max_tokens. `outputs` gives the logits, hidden and cancel fields. On
 * CRIA_CONTEXT_FULL, CRIA_NO_MEMORY, CRIA_BAD_INPUT and CRIA_CANCELLED no sequence has changed;
 * any other failure, and any that loses the device, empties those whose fixed state was being
 * overwritten. A feed drops tentative tokens that were not committed. */
cria_status cria_cache_run(cria_cache *cache, const cria_feed *feeds, int n_feeds,
                           const cria_batch *outputs, cria_error *err);

/* The same in two halves, between which as many further batches may be submitted as the back end
 * allows. A wait is due for each that succeeds, oldest first, with the same feeds.
 *
 * Tokens under way count, and forks of them may be used, only after their wait. Until then their
 * sequence may not be freed or exported, but unless they are tentative it may be fed more. A wait
 * that fails, or a truncation, drops all that it has under way; feed it no more before their waits.
 */
cria_status cria_cache_submit(cria_cache *cache, const cria_feed *feeds, int n_feeds,
                              const cria_batch *outputs, cria_error *err);
cria_status cria_cache_wait(cria_cache *cache, const cria_feed *feeds, int n_feeds,
                            cria_error *err);

/* It has no salt. Forks and snapshots inherit theirs. */
cria_status cria_sequence_new(cria_sequence **out, cria_cache *cache, cria_error *err);
void cria_sequence_free(cria_sequence *sequence); /* Accepts NULL. */
int cria_sequence_length(const cria_sequence *sequence);
int cria_sequence_fed(const cria_sequence *sequence); /* That, and the tokens under way. */
cria_history cria_sequence_history(const cria_sequence *sequence);

/* Keeps the first `count` tokens of the tentative feed that came last. */
void cria_sequence_commit(cria_sequence *sequence, int count);
/* Frees the memory kept for the next tentative feed, when none awaits a commit. Returns whether
 * there was any. */
bool cria_sequence_drop_log(cria_sequence *sequence);

/* Whether the state after the first `length` tokens can still be had. It cannot once fixed state
 * has moved past it, or a window's pages were freed: keep a fork from that time instead. */
bool cria_sequence_reaches(const cria_sequence *sequence, int length);

/* Both need a length that the sequence reaches. A fork shares pages until either side writes; a
 * snapshot is a fork that nobody feeds. */
void cria_sequence_truncate(cria_sequence *sequence, int length);
cria_status cria_sequence_fork(cria_sequence **out, const cria_sequence *from, int length,
                               cria_error *err);

/* Appends the sequence, with all but its salt, as bytes that a like cache can import. */
cria_status cria_sequence_export(const cria_sequence *sequence, cria_buffer *out, cria_error *err);
cria_status cria_sequence_import(cria_sequence **out, cria_cache *cache, cria_text bytes,
                                 cria_salt salt, cria_error *err);

/* An export is this, the 32-bit token ids, each table's pages in order, the fixed state, and the
 * XXH3 hash of all that. Numbers are little-endian. */
typedef struct cria_export_header {
    char magic[8];
    uint32_t version;
    int32_t length;
    uint64_t layout;
    int32_t first_page[CRIA_PAGE_TABLES];
} cria_export_header;

/* Checks an export as far as that needs no cache that could import it. */
cria_status cria_export_read(cria_export_header *head, cria_text bytes, cria_error *err);

static inline cria_status cria_refuse_saved(cria_error *err, const char *reason)
{
    return cria_fail(err, CRIA_BAD_INPUT, "the saved state %s; run its prompt again", reason);
}
