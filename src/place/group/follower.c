/* What the members other than the leader do while a group is open. */
#include "place/group/seat.h"

/* Settles the oldest message, and answers it. */
static cria_status answer(cria_seat *seat, cria_error *err)
{
    cria_link *link = seat->link;
    const uint64_t number = seat->settled;
    CRIA_TRY(cria_seat_settle(seat, err));
    const cria_text logits = cria_logits_of(seat);
    if (logits.size) link->calls->send(link, 0, logits.data, logits.size);
    link->calls->send(link, 0, cria_seat_receipt(seat, number), sizeof(cria_receipt));
    return CRIA_OK;
}

static bool must_answer(const cria_seat *seat, int from)
{
    cria_link *link = seat->link;
    if (seat->settled == seat->obeyed) return false;
    return cria_seat_is_full(seat) || !link->calls->is_asked ||
           link->calls->is_asked(link, seat->settled, from);
}

static void move_block(cria_seat *seat, cria_errand errand, cria_block block)
{
    cria_link *link = seat->link;
    const cria_member *member = &seat->member;
    const size_t size = member->report.geometry.block_size[member->blocks[block].kind];
    if (errand == CRIA_ERRAND_EXPORT) {
        cria_member_block_export(member, block, seat->room);
        link->calls->send(link, 0, seat->room, size);
        return;
    }
    const void *bytes = link->calls->receive(link, 0, seat->room, size);
    if (bytes) cria_member_block_import(member, block, bytes);
}

/* The next member gets the message as soon as our batch has started, and records meanwhile. */
static cria_status serve(cria_seat *seat, cria_message *message, cria_error *err)
{
    const cria_errand errand = message->errand;
    const cria_block block = message->block;
    if (cria_by_layers(seat) && !seat->link->team.one_process)
        cria_parcels_unpack(seat, message, (char *)message + message->size);
    const cria_status status = cria_seat_obey(seat, message, err);
    if (status != CRIA_CANCELLED) CRIA_TRY(status);
    if (cria_by_layers(seat)) CRIA_TRY(cria_parcels_send(seat, message, err));
    if (errand != CRIA_ERRAND_EXPORT && errand != CRIA_ERRAND_IMPORT) return CRIA_OK;
    while (seat->settled + 1 < seat->obeyed) CRIA_TRY(answer(seat, err));
    move_block(seat, errand, block);
    return CRIA_OK;
}

static cria_status serve_all(cria_seat *seat, cria_error *err)
{
    const int from = cria_by_layers(seat) ? seat->stage - 1 : 0;
    for (bool open = true; open;) {
        while (must_answer(seat, from)) CRIA_TRY(answer(seat, err));
        cria_message *message = seat->link->calls->receive_any(seat->link, from);
        if (!message) return CRIA_OK;
        open = message->errand != CRIA_ERRAND_CLOSE;
        CRIA_TRY(serve(seat, message, err));
    }
    while (seat->settled < seat->obeyed) CRIA_TRY(answer(seat, err));
    return CRIA_OK;
}

void cria_seat_follow(cria_seat *seat)
{
    cria_error err;
    const cria_status status = cria_seat_join(seat) ? serve_all(seat, &err) : CRIA_OK;
    if (status != CRIA_OK) seat->link->calls->fail(seat->link, status, err.message);
    (void)cria_seat_stop(seat, NULL);
}
