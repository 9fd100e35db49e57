/* By tensors, each member has some columns of the logits. The leader puts them in their places, or
 * merges the members' shortlists, which are a thousandth of the size. */
#include <math.h>
#include <string.h>

#include "place/group/seat.h"

static int columns_of(const cria_seat *seat, int rank)
{
    const int *bounds = seat->shard.logits.bounds;
    return bounds ? bounds[rank + 1] - bounds[rank] : 0;
}

size_t cria_logits_size(const cria_seat *seat, int rank, size_t rows)
{
    return rows * (size_t)columns_of(seat, rank) * sizeof(float);
}

/* Of the latest batch. */
static size_t count_rows(const cria_seat *seat)
{
    return seat->shard.logits.bounds ? cria_rows_needed(&seat->batch, CRIA_NEED_LOGITS) : 0;
}

/* How long the members' shortlists are to be, or 0 for whole rows. */
int cria_logits_shortlist(const cria_seat *seat, const cria_batch *batch)
{
    if (!batch->shortlists || cria_count_outputs(batch) > CRIA_SHORTLIST_ROWS) return 0;
    for (int rank = 0; rank < seat->link->team.ranks; rank++)
        if (columns_of(seat, rank) < batch->shortlists->size) return 0;
    return batch->shortlists->size;
}

void cria_logits_divert(cria_seat *seat, const cria_message *message)
{
    if (!seat->shard.logits.bounds) return;
    seat->batch.shortlists = cria_shortlists_ask(seat->lists, message->shortlist);
    if (seat->batch.logits) seat->batch.logits = (float *)seat->room;
}

static float standing(float logit)
{
    return isfinite(logit) ? logit : INFINITY;
}

/* Adds to a list that has `count` of its `size`. Equals must be offered in order of their ids. */
static void offer(cria_candidate *best, int count, int size, cria_candidate candidate)
{
    int at = count;
    for (; at > 0 && standing(candidate.logit) > standing(best[at - 1].logit); at--)
        if (at < size) best[at] = best[at - 1];
    if (at < size) best[at] = candidate;
}

cria_text cria_logits_of(const cria_seat *seat)
{
    const size_t rows = count_rows(seat);
    if (!rows || !seat->lists->size)
        return (cria_text){seat->room, cria_logits_size(seat, seat->stage, rows)};

    const int size = seat->lists->size, columns = columns_of(seat, seat->stage);
    const float *logit = (const float *)seat->room;
    for (size_t row = 0; !seat->lists->made && row < rows; row++)
        for (int i = 0; i < columns; i++)
            offer(seat->lists->best + row * (size_t)size, CRIA_MIN(i, size), size,
                  (cria_candidate){*logit++, i});
    return (cria_text){(char *)seat->lists->best, rows * (size_t)size * sizeof(cria_candidate)};
}

static void merge(cria_shortlists *to, const cria_candidate *from, size_t rows, int first_id)
{
    for (size_t row = 0; row < rows; row++)
        for (int i = 0; i < to->size; i++, from++)
            offer(to->best + row * (size_t)to->size, first_id ? to->size : i, to->size,
                  (cria_candidate){from->logit, first_id + from->token});
    to->made = true;
}

/* For the leader, in order of rank, so that its own are out of the way. False after a failure. */
bool cria_logits_collect(const cria_seat *seat, const cria_message *message, int rank)
{
    cria_link *link = seat->link;
    const size_t rows = count_rows(seat), width = cria_logits_size(seat, rank, 1);
    if (!rows) return true;
    const size_t size = message->shortlist
                            ? rows * (size_t)message->shortlist * sizeof(cria_candidate)
                            : rows * width;
    void *room = message->shortlist ? (void *)seat->lists->best : seat->room;
    const char *from =
        rank ? link->calls->receive(link, rank, room, size) : cria_logits_of(seat).data;
    if (!from) return false;

    const int *bounds = seat->shard.logits.bounds;
    if (message->shortlist)
        merge(message->batch.shortlists, (const cria_candidate *)from, rows, bounds[rank]);
    for (size_t row = 0; !message->shortlist && row < rows; row++)
        memcpy(message->batch.logits + row * (size_t)bounds[link->team.ranks] + bounds[rank],
               from + row * width, width);
    return true;
}
