/* The leader sends a message once its own seat has obeyed it, or by tensors just before. It
 * collects the receipts only when it needs them, or has sent too far ahead. */
#include <string.h>

#include "place/group/leader.h"

cria_status cria_leader_health(const cria_leader *leader, cria_error *err)
{
    if (leader->backend.lost && err) *err = leader->why;
    return leader->failure;
}

/* The cause that is kept is the first, which may be another member's. */
void cria_leader_lose(cria_leader *leader, cria_status status, const cria_error *why)
{
    cria_link *link = leader->seat.link;
    link->calls->fail(link, status, why->message);
    leader->failure = cria_seat_stop(&leader->seat, &leader->why);
    leader->backend.lost = true;
}

void cria_leader_order(cria_leader *leader, cria_order order)
{
    if (!leader->backend.lost) cria_buffer_add(&leader->orders, &order, sizeof order);
}

static cria_buffer *buffer_of(cria_leader *leader, uint64_t number)
{
    return &leader->messages[number % ((uint64_t)leader->depth + 1)];
}

static bool has_tail(const cria_leader *leader)
{
    return leader->tail.member.backend;
}

static void await_tail_rows(cria_leader *leader)
{
    cria_link *link = leader->seat.link;
    if (!leader->tail_rows)
        leader->tail_rows = link->calls->receive_any(link, link->team.ranks - 1);
}

static cria_status run_tail(cria_leader *leader, cria_message *message, cria_error *err)
{
    await_tail_rows(leader);
    cria_parcels_unpack(&leader->tail, message, leader->tail_rows);
    leader->tail_rows = NULL;
    return cria_seat_obey(&leader->tail, message, err);
}

static bool moves_block(const cria_message *message)
{
    return message->errand == CRIA_ERRAND_EXPORT || message->errand == CRIA_ERRAND_IMPORT;
}

static void note_receipt(cria_leader *leader, const cria_receipt *receipt, int *best_tokens)
{
    *best_tokens = CRIA_MAX(*best_tokens, receipt->best_tokens);
    leader->backend.peers_spoil |= receipt->peers_spoil;
    if (receipt->refusal == CRIA_OK) return;
    leader->refused = *receipt;
    cria_leader_drop_spares(leader);
}

static cria_status finish_own(cria_leader *leader, cria_seat *seat, const cria_message *message,
                              int *best_tokens, cria_error *err)
{
    if (message->errand == CRIA_ERRAND_EXPORT)
        leader->block_bytes +=
            cria_member_block_export(&seat->member, message->block, leader->block_bytes);
    if (message->errand == CRIA_ERRAND_IMPORT)
        leader->block_bytes +=
            cria_member_block_import(&seat->member, message->block, leader->block_bytes);
    if (seat->settled == leader->collected) CRIA_TRY(cria_seat_settle(seat, err));
    note_receipt(leader, cria_seat_receipt(seat, leader->collected), best_tokens);
    return CRIA_OK;
}

/* False after a failure. */
static bool move_share(cria_leader *leader, const cria_message *message, int rank)
{
    cria_link *link = leader->seat.link;
    const size_t size = leader->share_size[rank][leader->seat.member.blocks[message->block].kind];
    char *share = leader->block_bytes;
    leader->block_bytes += size;
    if (message->errand == CRIA_ERRAND_IMPORT) {
        link->calls->send(link, rank, share, size);
        return true;
    }
    const char *sent = link->calls->receive(link, rank, share, size);
    if (sent && sent != share) memcpy(share, sent, size);
    return sent;
}

static cria_status collect_oldest(cria_leader *leader, cria_error *err)
{
    cria_link *link = leader->seat.link;
    cria_message *message = (cria_message *)buffer_of(leader, leader->collected)->data;
    int best_tokens = 0;
    if (link->calls->ask) link->calls->ask(link, leader->collected);
    CRIA_TRY(finish_own(leader, &leader->seat, message, &best_tokens, err));
    if (has_tail(leader)) {
        CRIA_TRY(run_tail(leader, message, err));
        CRIA_TRY(finish_own(leader, &leader->tail, message, &best_tokens, err));
    }
    for (int rank = 0; rank < link->team.ranks; rank++)
        if (!cria_logits_collect(&leader->seat, message, rank)) return cria_team_failure(err);
    for (int rank = 1; rank < link->team.ranks; rank++)
        if (moves_block(message) && !move_share(leader, message, rank))
            return cria_team_failure(err);
    for (int rank = 1; rank < link->team.ranks; rank++) {
        cria_receipt room;
        const cria_receipt *receipt = link->calls->receive(link, rank, &room, sizeof room);
        if (!receipt) return cria_team_failure(err);
        note_receipt(leader, receipt, &best_tokens);
    }
    if (message->dropped) leader->tickets[message->ticket].dropped = true;
    leader->backend.best_tokens = best_tokens;
    leader->collected++;
    return CRIA_OK;
}

void cria_leader_collect(cria_leader *leader, uint64_t count)
{
    while (leader->collected < count && !leader->backend.lost) {
        cria_error err;
        const cria_status status = collect_oldest(leader, &err);
        if (status != CRIA_OK) cria_leader_lose(leader, status, &err);
    }
}

void cria_leader_drain(cria_leader *leader)
{
    if (leader->orders.size) (void)cria_leader_send(leader, (cria_message){0}, NULL);
    cria_leader_collect(leader, leader->sent);
}

/* If our own seat refuses the batch, or it is cancelled there, *dropped says so. The message still
 * goes round, for its orders. */
static cria_status start_by_layers(cria_leader *leader, cria_message *message, cria_status *dropped,
                                   cria_error *err)
{
    cria_seat *seat = &leader->seat;
    while (cria_seat_is_full(seat)) CRIA_TRY(cria_seat_settle(seat, err));
    *dropped = cria_seat_obey(seat, message, err);
    if (seat->member.backend->lost) CRIA_TRY(*dropped);

    /* The caller may free the flag after its wait, which for a batch without outputs returns while
     * the followers are still at work. */
    if (!seat->link->team.one_process || !leader->tickets[message->ticket].end)
        message->batch.cancel = NULL;
    /* A rank takes a message only once it has passed on the one before. So if every rank has one,
     * ours cannot go until we have taken the last rank's. */
    if (has_tail(leader) && leader->sent - leader->collected == (uint64_t)leader->depth)
        await_tail_rows(leader);
    return cria_parcels_send(seat, message, err);
}

static cria_status start_by_tensors(cria_leader *leader, cria_message *message, cria_error *err)
{
    cria_link *link = leader->seat.link;
    message->batch.cancel = NULL;
    for (int to = 1; to < link->team.ranks; to++)
        link->calls->send(link, to, message, message->size);
    return cria_seat_obey(&leader->seat, message, err);
}

cria_status cria_leader_send(cria_leader *leader, cria_message head, cria_error *err)
{
    CRIA_TRY(cria_leader_health(leader, err));
    head.n_parcels = leader->seat.partition.n_crossings;
    cria_message *message = cria_message_write(buffer_of(leader, leader->sent), head,
                                               &leader->orders, leader->backend.geometry.n_tables);
    cria_buffer_truncate(&leader->orders, 0);

    cria_error why;
    cria_status dropped = CRIA_OK;
    const cria_status status = !message ? cria_fail_memory(&why)
                               : cria_by_layers(&leader->seat)
                                   ? start_by_layers(leader, message, &dropped, &why)
                                   : start_by_tensors(leader, message, &why);
    if (status != CRIA_OK) cria_leader_lose(leader, status, &why);
    leader->sent++;
    cria_leader_collect(leader, leader->sent - CRIA_MIN((uint64_t)leader->depth, leader->sent));
    CRIA_TRY(cria_leader_health(leader, err));
    return dropped == CRIA_OK ? CRIA_OK : cria_fail(err, dropped, "%s", why.message);
}
