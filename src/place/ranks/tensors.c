/* -sm tensor. All ranks run their shards of every batch at once, and stop at each gather. */
#include <stdio.h>
#include <string.h>

#include "place/ranks/internal.h"

static size_t columns_of(const cria_split_value *value, int rank)
{
    return (size_t)(value->bounds[rank + 1] - value->bounds[rank]);
}

static bool gather(cria_team *team, char *bytes, const size_t *offsets)
{
    (void)team;
    cria_link.gather(bytes, offsets);
    return true;
}

cria_status cria_tensors_open(cria_rank *r, const cria_place_options *options, uint64_t memory,
                              cria_error *err)
{
    const cria_job *job = &cria_the_job;
    const cria_shard *shard = &r->shard;
    r->max_tokens = options->backend.max_tokens;
    r->team = (cria_team){job->rank, job->ranks, .gather = gather};
    CRIA_TRY(
        cria_shard_make(&r->shard, r->plan, r->split.shares, job->ranks, job->rank, &r->team, err));
    double total = 0;
    for (int i = 0; i < job->ranks; i++) total += r->split.shares[i];
    snprintf(r->description, sizeof r->description, "%.0f%% of each layer, with %d gathers a batch",
             100 * r->split.shares[job->rank] / total, shard->n_gathers);

    /* Only the rows of logits that are asked for ever become resident. */
    const size_t column = (size_t)r->max_tokens * sizeof(float);
    size_t widest = 0;
    for (int i = 0; shard->logits.bounds && i < job->ranks; i++)
        widest = CRIA_MAX(widest, columns_of(&shard->logits, i));
    r->exchange_size = CRIA_MAX(widest, 1) * column;
    r->exchange = cria_pages_alloc(r->exchange_size, false);
    if (!r->exchange) return cria_fail_memory(err);
    return cria_rank_open_member(r, &r->member, &shard->plan, options, memory, err);
}

static size_t bytes_of(const cria_split_value *value, int rank, const cria_batch *batch)
{
    return cria_rows_needed(batch, CRIA_NEED_LOGITS) * (size_t)value->runs *
           columns_of(value, rank) * sizeof(float);
}

/* Puts one rank's columns in their places among all, and returns where they ended. */
static const char *scatter_columns(float *whole, const cria_split_value *value, int rank,
                                   const cria_batch *batch, const char *from)
{
    const size_t size = columns_of(value, rank) * sizeof(float);
    const char *end = from + bytes_of(value, rank, batch);
    for (whole += value->bounds[rank]; from < end; from += size) {
        memcpy(whole, from, size);
        whole += value->bounds[cria_the_job.ranks];
    }
    return end;
}

static void collect_logits(const cria_rank *r, const cria_batch *batch)
{
    const cria_job *job = &cria_the_job;
    const cria_split_value *logits = &r->shard.logits;
    if (!logits->bounds || !batch->logits || !cria_rows_needed(batch, CRIA_NEED_LOGITS)) return;
    if (job->rank > 0) cria_link.send(0, r->exchange, bytes_of(logits, job->rank, batch));
    for (int rank = 0; job->rank == 0 && rank < job->ranks; rank++) {
        if (rank > 0) cria_link.receive(rank, r->exchange, bytes_of(logits, rank, batch));
        scatter_columns(batch->logits, logits, rank, batch, r->exchange);
    }
}

/* A rank that stopped part way would leave the others waiting, so a failure ends the job. */
void cria_tensors_run(cria_rank *r, const cria_batch *batch)
{
    const cria_shard *shard = &r->shard;
    if (cria_the_job.rank == 0) {
        cria_add_batch(&r->message, batch, r->group.geometry.n_tables);
        cria_send_message(r);
    }
    cria_batch range = *batch;
    range.cancel = NULL;
    range.shortlists = NULL;
    if (batch->logits && shard->logits.bounds) range.logits = (float *)r->exchange;
    cria_error err;
    if (cria_member_run(&r->member, &range, &err) != CRIA_OK) cria_job_fail(err.message);
    collect_logits(r, batch);
}
