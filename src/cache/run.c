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
    if (feed->snapshot &&
        (feed->tentative || feed->snapshot_at < 0 || feed->snapshot_at > feed->count))
        return cria_fail(err, CRIA_BAD_INPUT, "a snapshot must lie within tokens that are kept");
    if (feed->sequence->batch == cache->batch)
        return cria_fail(err, CRIA_BAD_INPUT, "a batch may feed each sequence only once");
    feed->sequence->batch = cache->batch;
    if (feed->count > cache->max_context - feed->sequence->length)
        return cria_fail(err, CRIA_CONTEXT_FULL,
                         "%lld tokens do not fit in a context of %d; shorten them or raise -c",
                         (long long)feed->sequence->length + feed->count, cache->max_context);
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

/* The snapshot gets its fixed state from the back end, and its rows once they are written. */
static cria_status prepare_snapshot(cria_cache *cache, const cria_feed *feed, cria_span *span,
                                    cria_error *err)
{
    const cria_sequence *sequence = feed->sequence;
    if (feed->snapshot_at == 0)
        return cria_sequence_fork(feed->snapshot, sequence, sequence->length, err);
    CRIA_TRY(cria_sequence_new(feed->snapshot, cache, err));
    cria_sequence *snapshot = *feed->snapshot;
    snapshot->salt = sequence->salt;
    CRIA_TRY(cria_sequence_reserve(snapshot, sequence->length + feed->snapshot_at, err));
    CRIA_TRY(cria_block_own(cache, CRIA_BLOCK_FIXED, &snapshot->fixed, err));
    span->snapshot = snapshot->fixed;
    span->snapshot_at = feed->snapshot_at;
    return CRIA_OK;
}

/* Gives the sequence sole use of every block that the feed will write. */
static cria_status prepare_span(cria_cache *cache, const cria_feed *feed, cria_span *span,
                                cria_error *err)
{
    cria_sequence *sequence = feed->sequence;
    const int end = sequence->length + feed->count;
    *span = (cria_span){.tokens = feed->tokens,
                        .position = sequence->length,
                        .count = feed->count,
                        .outputs = feed->outputs};
    cria_sequence_set_length(sequence, sequence->length);
    if (feed->snapshot) CRIA_TRY(prepare_snapshot(cache, feed, span, err));

    CRIA_TRY(cria_sequence_reserve(sequence, end, err));
    memcpy(sequence->tokens + sequence->length, feed->tokens,
           (size_t)feed->count * sizeof *feed->tokens);
    for (int t = 0; t < cache->backend->geometry.n_tables; t++) {
        cria_page_table *table = &sequence->tables[t];
        table->end = cria_pages_for(end);
        for (int i = sequence->length / CRIA_PAGE_TOKENS; i < table->end; i++)
            CRIA_TRY(cria_block_own(cache, t, &table->pages[i], err));
        span->pages[t] = table->pages;
    }
    CRIA_TRY(cria_block_own(cache, CRIA_BLOCK_FIXED, &sequence->fixed, err));
    span->fixed = sequence->fixed;
    if (feed->tentative) {
        CRIA_TRY(cria_block_own(cache, CRIA_BLOCK_LOG, &sequence->log, err));
        span->log = sequence->log;
    }
    return CRIA_OK;
}

static void finish_feed(const cria_feed *feed)
{
    cria_sequence *sequence = feed->sequence;
    if (feed->snapshot && feed->snapshot_at > 0)
        cria_sequence_share_rows(*feed->snapshot, sequence, sequence->length + feed->snapshot_at);
    if (feed->tentative) sequence->tentative = feed->count;
    else cria_sequence_set_length(sequence, sequence->length + feed->count);
}

/* A back end that failed part way has corrupted the fixed state, and with it the whole sequence. */
static void abandon_feed(const cria_feed *feed, bool corrupted)
{
    cria_sequence *sequence = feed->sequence;
    const bool lost = corrupted && sequence->fixed && !feed->tentative;
    cria_sequence_set_length(sequence, lost ? 0 : sequence->length);
    if (!feed->snapshot) return;
    cria_sequence_free(*feed->snapshot);
    *feed->snapshot = NULL;
}

cria_status cria_cache_run(cria_cache *cache, const cria_feed *feeds, int n_feeds,
                           const cria_batch *outputs, cria_error *err)
{
    for (int i = 0; i < n_feeds; i++)
        if (feeds[i].snapshot) *feeds[i].snapshot = NULL;
    cria_status status = check_feeds(cache, feeds, n_feeds, err);
    if (status != CRIA_OK || n_feeds == 0) return status;

    for (int i = 0; status == CRIA_OK && i < n_feeds; i++)
        status = prepare_span(cache, &feeds[i], &cache->spans[i], err);
    bool corrupted = false;
    if (status == CRIA_OK) {
        cria_batch batch = *outputs;
        batch.spans = cache->spans;
        batch.n_spans = n_feeds;
        status = cria_backend_run(cache->backend, &batch, err);
        corrupted = status != CRIA_OK && status != CRIA_CANCELLED;
        /* A caller would find memory and feed the same tokens again, to emptied sequences. */
        if (status == CRIA_NO_MEMORY && !cache->backend->lost &&
            cria_overwrites_fixed_state(&batch))
            status = CRIA_IO;
    }
    for (int i = 0; i < n_feeds; i++) {
        if (status == CRIA_OK) finish_feed(&feeds[i]);
        else abandon_feed(&feeds[i], corrupted);
    }
    return status;
}
