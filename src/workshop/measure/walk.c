#include "workshop/measure/walk.h"

#include <string.h>

enum { LOGITS_SHARE = 4 }; /* Further batches' logits take at most 1/4 of the memory left. */

/* The first position of a chunk that wants logits. */
static int first_output(const cria_walk *walk)
{
    const int size = walk->corpus->chunk_size;
    return walk->wanted == CRIA_LOGITS_ALL ? 0 : walk->wanted == CRIA_LOGITS_NONE ? size : size / 2;
}

static const int32_t *chunk_at(const cria_walk *walk, int index)
{
    return walk->corpus->tokens + (size_t)index * (size_t)walk->corpus->chunk_size;
}

static cria_status allocate(cria_walk *walk, cria_error *err)
{
    const cria_context *context = walk->context;
    const int most = context->options.max_tokens;
    const size_t floats = (size_t)CRIA_MIN(most, walk->corpus->chunk_size - first_output(walk)) *
                          (size_t)context->model->vocabulary;
    const uint64_t spare = CRIA_MIN(cria_memory_available(), context->host_left);
    const uint64_t affordable = spare / LOGITS_SHARE / sizeof(float) / (floats + 1);
    const int count = 1 + (int)CRIA_MIN((uint64_t)context->backend->overlap, affordable);
    walk->batch = cria_alloc((size_t)most, sizeof *walk->batch);
    walk->lanes = cria_alloc((size_t)count, sizeof *walk->lanes);
    if (!walk->batch || !walk->lanes) return cria_fail_memory(err);
    for (; walk->n_lanes < count; walk->n_lanes++)
        if (!(walk->lanes[walk->n_lanes].logits = cria_alloc(floats, sizeof(float))))
            return cria_fail_memory(err);
    return CRIA_OK;
}

static cria_status start_batch(cria_walk *walk, cria_error *err)
{
    const cria_context *context = walk->context;
    const cria_token_roles *roles = cria_tokenizer_roles(context->model->tokenizer);
    if (!walk->sequence) CRIA_TRY(cria_sequence_new(&walk->sequence, context->cache, err));
    const int size = walk->corpus->chunk_size, begin = cria_sequence_fed(walk->sequence);
    const int end = CRIA_MIN(begin + context->options.max_tokens, size);
    memcpy(walk->batch, chunk_at(walk, walk->chunks_fed) + begin,
           (size_t)(end - begin) * sizeof *walk->batch);
    if (begin == 0 && !walk->verbatim && roles->add_bos) walk->batch[0] = roles->bos;

    struct cria_walk_lane *lane = &walk->lanes[walk->started % walk->n_lanes];
    lane->feed = (cria_feed){walk->sequence, walk->batch, end - begin,
                             .outputs = CRIA_MAX(end - CRIA_MAX(begin, first_output(walk)), 0)};
    const cria_batch outputs = {.logits = lane->logits, .observer = walk->observer};
    CRIA_TRY(cria_cache_submit(context->cache, &lane->feed, 1, &outputs, err));
    walk->started++;
    if (end < size) return CRIA_OK;
    walk->sequence = NULL;
    walk->chunks_fed++;
    return CRIA_OK;
}

/* A chunk's sequence is freed with its last batch. */
static cria_status finish_batch(cria_walk *walk, cria_error *err)
{
    const cria_feed *feed = &walk->lanes[walk->finished++ % walk->n_lanes].feed;
    const cria_status status = cria_cache_wait(walk->context->cache, feed, 1, err);
    const cria_feed *next = &walk->lanes[walk->finished % walk->n_lanes].feed;
    if (feed->sequence != (walk->finished < walk->started ? next->sequence : walk->sequence)) {
        cria_sequence_free(feed->sequence);
        walk->chunks_done++;
    }
    return status;
}

cria_status cria_walk_step(cria_walk *walk, cria_error *err)
{
    if (!walk->lanes) CRIA_TRY(allocate(walk, err));
    while (walk->started - walk->finished < walk->n_lanes &&
           walk->chunks_fed < walk->corpus->n_chunks) {
        const cria_status status = start_batch(walk, err);
        /* Batches that finish give memory back. */
        if (status == CRIA_NO_MEMORY && walk->started > walk->finished) break;
        CRIA_TRY(status);
    }

    const struct cria_walk_lane *lane = &walk->lanes[walk->finished % walk->n_lanes];
    const int32_t *chunk = chunk_at(walk, walk->chunks_done);
    const int size = walk->corpus->chunk_size;
    const int end = cria_sequence_length(lane->feed.sequence) + lane->feed.count;
    const int first = end - lane->feed.outputs, scored = CRIA_MAX(first, size / 2);
    walk->all_logits = lane->logits;
    walk->all_rows = lane->feed.outputs;
    walk->rows = CRIA_MAX(CRIA_MIN(end, size - 1) - scored, 0);
    if (walk->rows) {
        walk->logits =
            lane->logits + (size_t)(scored - first) * (size_t)walk->context->model->vocabulary;
        walk->truth = chunk + scored + 1;
    }
    return finish_batch(walk, err);
}

void cria_walk_end(cria_walk *walk)
{
    while (walk->finished < walk->started) finish_batch(walk, NULL);
    for (int i = 0; i < walk->n_lanes; i++) cria_free(walk->lanes[i].logits);
    cria_sequence_free(walk->sequence);
    cria_free(walk->lanes);
    cria_free(walk->batch);
    *walk = (cria_walk){0};
}
