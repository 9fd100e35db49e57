/* The back end that the cache sees on rank 0. It acts on its own share, and orders the same of the
 * others. The cache's budget keeps each rank within its memory, so no block needs an answer. */
#include "place/ranks/internal.h"

static void queue_order(cria_rank *r, cria_order order, int32_t a, int32_t b, int32_t c)
{
    cria_add_order(&r->message, order, a, b, c);
    if (r->tail.backend) cria_add_order(&r->backlog, order, a, b, c);
}

/* Sends an order that cannot wait for a batch, after those that are queued. */
static void send_order(cria_rank *r, cria_order order, cria_block block)
{
    cria_sync_tail(r);
    cria_add_order(&r->message, order, block, 0, 0);
    cria_send_message(r);
}

/* A follower that loses its device ends the job. */
static cria_status note_loss(cria_rank *r, cria_status status)
{
    r->group.lost = r->member.backend->lost || (r->tail.backend && r->tail.backend->lost);
    return status;
}

static cria_status run(cria_backend *backend, const cria_batch *batch, cria_error *err)
{
    cria_rank *r = (cria_rank *)backend;
    if (batch->cancel && atomic_load(batch->cancel))
        return cria_fail(err, CRIA_CANCELLED, "cancelled");
    if (batch->draft) { /* Draft heads are the leader's alone. */
        cria_sync_tail(r);
        return note_loss(r, cria_member_run(cria_by_layers(r) ? &r->tail : &r->member, batch, err));
    }
    if (cria_by_layers(r)) return note_loss(r, cria_layers_lead(r, batch, err));
    cria_tensors_run(r, batch);
    return CRIA_OK;
}

static void replay(cria_backend *backend, cria_block fixed, cria_block log, int count)
{
    cria_rank *r = (cria_rank *)backend;
    queue_order(r, CRIA_ORDER_REPLAY, fixed, log, count);
    cria_member_replay(&r->member, fixed, log, count);
}

static cria_status block_new(cria_backend *backend, int kind, cria_block *out, cria_error *err)
{
    cria_rank *r = (cria_rank *)backend;
    const cria_block block = cria_member_unused_handle(&r->member);
    CRIA_TRY(note_loss(r, cria_member_block_new(&r->member, kind, block, err)));
    queue_order(r, CRIA_ORDER_BLOCK_NEW, block, kind, 0);
    *out = block;
    return CRIA_OK;
}

static void block_free(cria_backend *backend, cria_block block)
{
    cria_rank *r = (cria_rank *)backend;
    queue_order(r, CRIA_ORDER_BLOCK_FREE, block, 0, 0);
    cria_member_block_free(&r->member, block);
}

static void block_copy(cria_backend *backend, cria_block to, cria_block from)
{
    cria_rank *r = (cria_rank *)backend;
    queue_order(r, CRIA_ORDER_BLOCK_COPY, to, from, 0);
    cria_member_block_copy(&r->member, to, from);
}

static void block_export(cria_backend *backend, cria_block block, void *bytes)
{
    cria_rank *r = (cria_rank *)backend;
    const int kind = r->member.blocks[block].kind;
    send_order(r, CRIA_ORDER_EXPORT, block);
    char *at = (char *)bytes + cria_member_block_export(&r->member, block, bytes);
    if (r->tail.backend) at += cria_member_block_export(&r->tail, block, at);
    note_loss(r, CRIA_OK);
    for (int from = 1; from < cria_the_job.ranks; at += r->block_size[from++][kind])
        cria_link.receive(from, at, r->block_size[from][kind]);
}

static void block_import(cria_backend *backend, cria_block block, const void *bytes)
{
    cria_rank *r = (cria_rank *)backend;
    const int kind = r->member.blocks[block].kind;
    send_order(r, CRIA_ORDER_IMPORT, block);
    const char *at = (const char *)bytes + cria_member_block_import(&r->member, block, bytes);
    if (r->tail.backend) at += cria_member_block_import(&r->tail, block, at);
    for (int to = 1; to < cria_the_job.ranks; at += r->block_size[to++][kind])
        cria_link.send(to, at, r->block_size[to][kind]);
}

static void close_ranks(cria_backend *backend)
{
    cria_rank *r = (cria_rank *)backend;
    send_order(r, CRIA_ORDER_CLOSE, 0);
    cria_rank_close(r);
    cria_free(r);
    cria_the_job.busy = false;
}

const cria_backend_calls cria_leader_calls = {
    .submit = run,
    .replay = replay,
    .block_new = block_new,
    .block_free = block_free,
    .block_copy = block_copy,
    .block_export = block_export,
    .block_import = block_import,
    .close = close_ranks,
};
