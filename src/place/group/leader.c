#include "place/group/leader.h"

#include <string.h>

#include "place/group/pieces.h"

/* Draft heads run on the caller's thread, even in a follower's seat: once the group is drained,
 * that follower leaves its back end alone. */
static cria_status run_draft(cria_leader *leader, const cria_batch *batch, cria_error *err)
{
    cria_error why;
    cria_leader_drain(leader);
    CRIA_TRY(cria_leader_health(leader, err));
    const cria_status status = cria_member_run(&leader->head->member, batch, &why);
    if (status == CRIA_OK) return CRIA_OK;
    if (leader->head->member.backend->lost) cria_leader_lose(leader, status, &why);
    return cria_fail(err, status, "%s", why.message);
}

static cria_pieces cut(cria_leader *leader, const cria_batch *batch)
{
    const cria_seat *seat = &leader->seat;
    const int stages = cria_by_layers(seat) && !seat->profile ? seat->link->team.ranks : 1;
    if (leader->collected == leader->sent) leader->streak = 0;
    leader->streak += cria_rows_needed(batch, CRIA_NEED_ALL);
    cria_pieces pieces = {seat->plan, *batch,
                          cria_pieces_size(batch, stages, leader->streak, leader->break_even,
                                           leader->backend.best_tokens)};
    if (cria_overwrites_fixed_state(batch)) pieces.rest.cancel = NULL;
    return pieces;
}

/* A batch that wants no outputs is still in the pipeline when the next one comes. */
static cria_status send_pieces(cria_leader *leader, const cria_batch *batch, int number,
                               cria_error *err)
{
    cria_ticket *ticket = &leader->tickets[number];
    cria_message head = {CRIA_ERRAND_RUN, .ticket = number,
                         .shortlist = cria_logits_shortlist(&leader->seat, batch)};
    const bool is_awaited = cria_count_outputs(batch) || leader->backend.profile;
    cria_status status = CRIA_OK;
    cria_pieces pieces = cut(leader, batch);
    /* Orders for spare blocks go first, by themselves. In this batch's message, their receipts
     * would come only after it, and the next batch needs them before that. */
    if (!is_awaited && leader->orders.size && leader->collected == leader->sent)
        status = cria_leader_send(leader, (cria_message){0}, err);
    while (status == CRIA_OK && cria_pieces_next(&pieces, &head.batch, leader->seat.spans)) {
        if (is_awaited) ticket->end = leader->sent + 1;
        status = cria_leader_send(leader, head, err);
    }
    if (status != CRIA_OK) cria_leader_collect(leader, leader->sent);
    memset(leader->taken, 0, sizeof leader->taken);
    return status;
}

static cria_status submit(cria_backend *backend, const cria_batch *batch, cria_error *err)
{
    cria_leader *leader = (cria_leader *)backend;
    const int number = (int)(leader->submitted % CRIA_GROUP_TICKETS);
    if (batch->observer)
        return cria_fail(err, CRIA_BAD_INPUT,
                         "a split model cannot show a product's inputs; use -dev none");
    if (batch->cancel && atomic_load(batch->cancel))
        return cria_fail(err, CRIA_CANCELLED, "cancelled");
    leader->tickets[number] = (cria_ticket){0};
    CRIA_TRY(batch->draft ? run_draft(leader, batch, err)
                          : send_pieces(leader, batch, number, err));
    leader->submitted++;
    return CRIA_OK;
}

static cria_status wait_for_oldest(cria_backend *backend, cria_error *err)
{
    cria_leader *leader = (cria_leader *)backend;
    const cria_ticket *ticket = &leader->tickets[leader->waited++ % CRIA_GROUP_TICKETS];
    cria_leader_collect(leader, ticket->end);
    CRIA_TRY(cria_leader_health(leader, err));
    return ticket->dropped ? cria_fail(err, CRIA_CANCELLED, "cancelled") : CRIA_OK;
}

void cria_leader_close_seats(cria_leader *leader)
{
    cria_seat_close(&leader->seat);
    cria_seat_close(&leader->tail);
}

static void close_group(cria_backend *backend)
{
    cria_leader *leader = (cria_leader *)backend;
    cria_link *link = leader->seat.link;
    (void)cria_leader_send(leader, (cria_message){CRIA_ERRAND_CLOSE}, NULL);
    cria_leader_collect(leader, leader->sent);
    if (!backend->lost) (void)cria_seat_stop(&leader->seat, NULL);
    cria_leader_close_seats(leader);
    for (size_t i = 0; i < CRIA_COUNT(leader->messages); i++)
        cria_buffer_free(&leader->messages[i]);
    cria_buffer_free(&leader->orders);
    cria_free(leader->blocks);
    link->calls->close(link);
}

static const cria_backend_calls calls = {
    .submit = submit,
    .wait = wait_for_oldest,
    .replay = cria_leader_replay,
    .block_new = cria_leader_block_new,
    .block_free = cria_leader_block_free,
    .block_copy = cria_leader_block_copy,
    .block_export = cria_leader_block_export,
    .block_import = cria_leader_block_import,
    .close = close_group,
};

cria_status cria_leader_open(cria_leader *leader, cria_link *link, const cria_plan *plan,
                             const cria_split *how, int max_tokens, cria_error *err)
{
    leader->max_tokens = max_tokens;
    leader->head = &leader->seat;
    if (how->mode == CRIA_SPLIT_LAYERS) {
        leader->backend.stages = how->members;
        leader->backend.overlap = how->members - 1;
        leader->depth =
            (link->team.one_process ? cria_thread_group_slots(how->members) : how->members) - 1;
    }
    if (how->mode == CRIA_SPLIT_LAYERS && !link->team.one_process) {
        leader->head = &leader->tail;
        CRIA_TRY(cria_seat_open(&leader->tail, link, how->members, plan, how, max_tokens, err));
    }
    return cria_seat_open(&leader->seat, link, 0, plan, how, max_tokens, err);
}

cria_seat_report cria_leader_describe(const cria_leader *leader)
{
    cria_seat_report report = cria_seat_describe(&leader->seat);
    if (leader->tail.member.backend) cria_group_add(&report.share, &leader->tail.member.report);
    return report;
}

void cria_leader_start(cria_leader *leader, const cria_seat_report *reports, uint64_t layout)
{
    cria_backend *group = &leader->backend;
    const int members = leader->seat.link->team.ranks;
    const char *devices[CRIA_MAX_RANKS], *isas[CRIA_MAX_RANKS];
    cria_member_report sum = {reports->share.geometry, .layout = layout};
    memset(sum.geometry.block_size, 0, sizeof sum.geometry.block_size);
    for (int i = 0; i < members; i++) {
        cria_group_add(&sum, &reports[i].share);
        memcpy(leader->share_size[i], reports[i].share.geometry.block_size,
               sizeof leader->share_size[i]);
        group->best_tokens = CRIA_MAX(group->best_tokens, reports[i].best_tokens);
        devices[i] = reports[i].device;
        isas[i] = reports[i].isa;
    }
    for (const cria_seat_report *r = reports; r < reports + members; r++)
        cria_group_limit(&sum.memory.state_limit, &sum.geometry, &r->share.geometry,
                         r->share.memory.state_limit);
    cria_group_finish(group, &sum);
    group->calls = &calls;
    group->layout += leader->seat.mode;
    group->device = cria_group_name(leader->device, devices, members);
    group->isa = cria_group_name(leader->isa, isas, members);
    leader->break_even = cria_pieces_break_even(leader->seat.plan, leader->seat.member.backend);
}
