/* Running a batch. Everything that can fail comes before the back end writes anything. */
#include "cache/internal.h"

#include <string.h>

static cria_status check_feed(cria_cache *cache, const cria_feed *feed, cria_error *err)
{
    if (feed->count < 1 || feed->outputs < 0 || feed->outputs > feed->count)
        return cria_fail(err, CRIA_BAD_INPUT, "%d tokens cannot give %d rows of logits",
                         feed->count, feed->outputs);
    if (feed->tentative && feed->count > CRIA_TENTATIVE_TOKENS)
        return cria_fail(err, CRIA_BAD_INPUT, "a draft of %d tokens is too long; the limit is %d",
                         feed->count, CRIA_TENTATIVE_TOKENS);
    if (((feed->snapshot || feed->fork) && feed->tentative) ||
        (feed->snapshot && (feed->snapshot_at < 0 || feed->snapshot_at > feed->count)))
        return cria_fail(err, CRIA_BAD_INPUT, "a snapshot must lie within tokens that are kept");
    if (feed->sequence->batch == cache->batch)
        return cria_fail(err, CRIA_BAD_INPUT, "a batch may feed each sequence only once");
    feed->sequence->batch = cache->batch;
    if (feed->count > cache->max_context - cria_sequence_fed(feed->sequence))
        return cria_fail(err, CRIA_CONTEXT_FULL,
                         "%lld tokens do not fit in a context of %d; shorten them or raise -c",
                         (long long)cria_sequence_fed(feed->sequence) + feed->count,
                         cache->max_context);
    return cria_cache_check_tokens(cache, feed->tokens, feed->count, err);
}

static cria_status check_feeds(cria_cache *cache, const cria_feed *feeds, int n_feeds,
                               cria_error *err)
{
    int total = 0;
    cache->batch++;
    for (int i = 0; i < n_feeds; i++) {
        CRIA_TRY(check_feed(cache, &feeds[i], err));
        total += feeds[i].count;
        if (total > cache->max_tokens)
            return cria_fail(err, CRIA_BAD_INPUT, "a batch holds at most %d tokens; split this one",
                             cache->max_tokens);
    }
    return CRIA_OK;
}

/* Such a fork gets its rows once they are written. */
static cria_status start_fork(cria_sequence **out, const cria_sequence *from, int length,
                              cria_error *err)
{
    CRIA_TRY(cria_sequence_new(out, from->cache, err));
    (*out)->salt = from->salt;
    return cria_sequence_reserve(*out, length, err);
}

static cria_status prepare_snapshot(cria_cache *cache, const cria_feed *feed, cria_span *span,
                                    cria_error *err)
{
    CRIA_TRY(start_fork(feed->snapshot, feed->sequence, span->position + feed->snapshot_at, err));
    cria_block *fixed = &(*feed->snapshot)->fixed;
    if (feed->snapshot_at == 0) {
        *fixed = cria_block_share(cache, feed->sequence->fixed);
        return CRIA_OK;
    }
    CRIA_TRY(cria_block_own(cache, CRIA_BLOCK_FIXED, fixed, err));
    span->snapshot = *fixed;
    span->snapshot_at = feed->snapshot_at;
    return CRIA_OK;
}

/* Gives the sequence sole use of every block that the feed will write. */
static cria_status prepare_span(cria_cache *cache, const cria_feed *feed, cria_span *span,
                                cria_error *err)
{
    cria_sequence *sequence = feed->sequence;
    const int start = cria_sequence_fed(sequence), end = start + feed->count;
    *span = (cria_span){feed->tokens, start, feed->count, feed->outputs};
    cria_sequence_set_length(sequence, sequence->length);
    if (feed->snapshot) CRIA_TRY(prepare_snapshot(cache, feed, span, err));

    CRIA_TRY(cria_sequence_reserve(sequence, end, err));
    memcpy(sequence->tokens + start, feed->tokens, (size_t)feed->count * sizeof *feed->tokens);
    for (int t = 0; t < cache->backend->geometry.n_tables; t++) {
        cria_page_table *table = &sequence->tables[t];
        table->end = cria_pages_for(end);
        for (int i = start / CRIA_PAGE_TOKENS; i < table->end; i++)
            CRIA_TRY(cria_block_own(cache, t, &table->pages[i], err));
        span->pages[t] = table->pages;
    }
    CRIA_TRY(cria_block_own(cache, CRIA_BLOCK_FIXED, &sequence->fixed, err));
    span->fixed = sequence->fixed;
    if (feed->tentative) {
        CRIA_TRY(cria_block_own(cache, CRIA_BLOCK_LOG, &sequence->log, err));
        span->log = sequence->log;
    }
    if (feed->fork) {
        CRIA_TRY(start_fork(feed->fork, sequence, end, err));
        (*feed->fork)->fixed = cria_block_share(cache, sequence->fixed);
    }
    return CRIA_OK;
}

static void drop_fork(cria_sequence **fork)
{
    if (!fork) return;
    cria_sequence_free(*fork);
    *fork = NULL;
}

static void abandon_feed(const cria_feed *feed)
{
    cria_sequence_set_length(feed->sequence, feed->sequence->length);
    drop_fork(feed->snapshot);
    drop_fork(feed->fork);
}

static void finish_feed(const cria_feed *feed)
{
    cria_sequence *sequence = feed->sequence;
    const int start = sequence->length;
    if (feed->snapshot)
        cria_sequence_share_rows(*feed->snapshot, sequence, start + feed->snapshot_at);
    if (feed->fork) cria_sequence_share_rows(*feed->fork, sequence, start + feed->count);
    sequence->under_way -= feed->count;
    if (feed->tentative) sequence->tentative = feed->count;
    else cria_sequence_set_length(sequence, start + feed->count);
}

/* A back end that failed part way has corrupted the fixed state, and with it the whole sequence. */
static cria_status note_failure(const cria_cache *cache, const cria_feed *feeds, int n_feeds,
                                cria_status status)
{
    for (int i = 0; i < n_feeds && status != CRIA_OK && status != CRIA_CANCELLED; i++) {
        if (!feeds[i].sequence->fixed || feeds[i].tentative) continue;
        cria_sequence_truncate(feeds[i].sequence, 0);
        /* A caller would find memory and feed the same tokens again, to emptied sequences. */
        if (status == CRIA_NO_MEMORY && !cache->backend->lost) status = CRIA_IO;
    }
    return status;
}

cria_status cria_cache_submit(cria_cache *cache, const cria_feed *feeds, int n_feeds,
                              const cria_batch *outputs, cria_error *err)
{
    for (int i = 0; i < n_feeds; i++) {
        if (feeds[i].snapshot) *feeds[i].snapshot = NULL;
        if (feeds[i].fork) *feeds[i].fork = NULL;
    }
    cria_status status = check_feeds(cache, feeds, n_feeds, err);
    if (status != CRIA_OK || n_feeds == 0) return status;

    for (int i = 0; status == CRIA_OK && i < n_feeds; i++)
        status = prepare_span(cache, &feeds[i], &cache->spans[i], err);
    if (status == CRIA_OK) {
        cria_batch batch = *outputs;
        batch.spans = cache->spans;
        batch.n_spans = n_feeds;
        status = cache->backend->calls->submit(cache->backend, &batch, err);
        status = note_failure(cache, feeds, n_feeds, status);
    }
    for (int i = 0; i < n_feeds; i++) {
        if (status == CRIA_OK) feeds[i].sequence->under_way += feeds[i].count;
        else abandon_feed(&feeds[i]);
    }
    return status;
}

cria_status cria_cache_wait(cria_cache *cache, const cria_feed *feeds, int n_feeds, cria_error *err)
{
    if (n_feeds == 0) return CRIA_OK;
    cria_status status = cria_backend_wait(cache->backend, err);
    /* This batch may have read the state of an earlier one that failed after its wait. */
    if (status == CRIA_OK && cache->backend->lost)
        status = cria_fail(err, CRIA_IO, "the GPU was lost with the state; start again");
    status = note_failure(cache, feeds, n_feeds, status);
    for (int i = 0; i < n_feeds; i++) {
        if (status != CRIA_OK) feeds[i].sequence->under_way = 0;
        if (feeds[i].sequence->under_way) finish_feed(&feeds[i]);
        else abandon_feed(&feeds[i]);
    }
    return status;
}

cria_status cria_cache_run(cria_cache *cache, const cria_feed *feeds, int n_feeds,
                           const cria_batch *outputs, cria_error *err)
{
    CRIA_TRY(cria_cache_submit(cache, feeds, n_feeds, outputs, err));
    return cria_cache_wait(cache, feeds, n_feeds, err);
}
