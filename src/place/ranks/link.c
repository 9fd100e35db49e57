/* MPI as a group's link. A failure ends the job, so nobody is left to hear of one. */
#include "place/ranks/internal.h"

static void send_bytes(cria_link *link, int to, const void *bytes, size_t size)
{
    (void)link;
    cria_mpi.send(to, bytes, size);
}

static void *receive(cria_link *link, int from, void *room, size_t size)
{
    (void)link;
    cria_mpi.receive(from, room, size);
    return room;
}

/* The buffer grows to the longest message so far, and then stays. */
static void *receive_any(cria_link *link, int from)
{
    cria_buffer *into = &((cria_rank *)link)->received;
    const size_t size = cria_mpi.await(from);
    if (size >= CRIA_MPI_PIECE) cria_job_fail("a batch's rows exceed 1 GiB; lower -ub");
    if (!cria_grow(&into->data, &into->capacity, size + 1, 1)) cria_job_fail("out of memory");
    return receive(link, from, into->data, size);
}

static bool gather(cria_team *team, char *bytes, const size_t *offsets)
{
    (void)team;
    cria_mpi.gather(bytes, offsets);
    return true;
}

static void fail(cria_link *link, cria_status status, const char *why)
{
    (void)link, (void)status;
    cria_job_fail(why);
}

static cria_status stop(cria_link *link, cria_error *err)
{
    char nothing;
    (void)err;
    cria_team_tell(&link->team, &nothing, 0);
    return CRIA_OK;
}

static void close_link(cria_link *link)
{
    cria_buffer_free(&((cria_rank *)link)->received);
    cria_pool_close(((cria_rank *)link)->pool);
    cria_free(link);
    cria_the_job.busy = false;
}

static const cria_link_calls calls = {
    .send = send_bytes,
    .receive = receive,
    .receive_any = receive_any,
    .fail = fail,
    .stop = stop,
    .close = close_link,
};

cria_rank *cria_rank_new(void)
{
    cria_rank *r = cria_alloc(1, sizeof *r);
    if (r) r->link = (cria_link){{cria_the_job.rank, cria_the_job.ranks, .gather = gather}, &calls};
    return r;
}

void cria_rank_close(cria_rank *r)
{
    if (!r) return;
    cria_leader_close_seats(&r->leader);
    close_link(&r->link);
}
