#include "place/group/seat.h"

#include <stdio.h>

typedef struct cria_seat_entry {
    bool runs; /* A wait is due. */
    cria_receipt receipt;
} entry;

static cria_status cut_layers(cria_seat *seat, const cria_split *how, int max_tokens,
                              cria_error *err)
{
    const bool one_process = seat->link->team.one_process;
    cria_partition *partition = &seat->partition;
    CRIA_TRY(cria_partition_make(partition, seat->plan, how->stage_of, how->members + !one_process,
                                 max_tokens, one_process ? seat->window : 1, err));
    for (int i = 0; i < partition->n_crossings; i++) {
        const cria_port *port = partition->crossings[i].transfer.port;
        if (partition->crossings[i].first_stage == seat->stage)
            seat->buffers += (size_t)port->slots * port->size * sizeof(float);
    }
    return CRIA_OK;
}

/* The room is mapped for a whole batch's logits, but takes memory only as it is written. */
static bool allocate(cria_seat *seat, int max_tokens)
{
    seat->room_size = 1;
    for (int rank = 0; rank < seat->link->team.ranks; rank++)
        seat->room_size =
            CRIA_MAX(seat->room_size, cria_logits_size(seat, rank, (size_t)max_tokens));
    for (int kind = 0; kind < CRIA_BLOCK_KINDS; kind++)
        seat->room_size = CRIA_MAX(seat->room_size, seat->member.report.geometry.block_size[kind]);
    seat->room = cria_pages_alloc(seat->room_size, false);
    seat->entries = cria_alloc((size_t)seat->window, sizeof *seat->entries);
    seat->spans = cria_alloc((size_t)max_tokens, sizeof *seat->spans);
    seat->lists = cria_alloc(!cria_by_layers(seat), sizeof *seat->lists);
    return seat->room && seat->entries && seat->spans && seat->lists;
}

cria_status cria_seat_open(cria_seat *seat, cria_link *link, int stage, const cria_plan *plan,
                           const cria_split *how, int max_tokens, cria_error *err)
{
    cria_geometry tables = {0};
    cria_backend *backend = NULL;
    seat->link = link;
    seat->plan = plan;
    seat->mode = how->mode;
    seat->stage = stage;
    seat->window = cria_thread_group_slots(how->members);
    CRIA_TRY(cria_group_start(&tables, plan, err));
    CRIA_TRY(cria_by_layers(seat) ? cut_layers(seat, how, max_tokens, err)
                                  : cria_shard_make(&seat->shard, plan, how->shares, how->members,
                                                    stage, &link->team, err));

    /* Ranks are short of memory, so they leave embedding tables in the file. Beside a trip over the
     * network, reading a row from there costs little. */
    cria_plan *share = cria_by_layers(seat) ? &seat->partition.parts[stage] : &seat->shard.plan;
    for (cria_op *op = share->ops; op < share->ops + share->n_ops; op++)
        if (op->kind == CRIA_OP_EMBED && !op->draft) op->embed.from_file = !link->team.one_process;
    CRIA_TRY(how->open(how->context, stage, &backend, share, err));
    cria_member_start(&seat->member, backend, &tables);
    return allocate(seat, max_tokens) ? CRIA_OK : cria_fail_memory(err);
}

void cria_seat_close(cria_seat *seat)
{
    cria_member_close(&seat->member);
    cria_partition_free(&seat->partition);
    cria_plan_free(&seat->shard.plan);
    if (seat->room) cria_pages_free(seat->room, seat->room_size);
    cria_buffer_free(&seat->parcelled);
    cria_free(seat->entries);
    cria_free(seat->spans);
    cria_free(seat->lists);
}

cria_seat_report cria_seat_describe(const cria_seat *seat)
{
    const cria_backend *backend = seat->member.backend;
    cria_seat_report report = {seat->member.report, backend->best_tokens};
    if (seat->link->team.one_process) report.share.memory.scratch += seat->buffers;
    (void)snprintf(report.device, sizeof report.device, "%s", backend->device);
    (void)snprintf(report.isa, sizeof report.isa, "%s", backend->isa ? backend->isa : "");
    return report;
}

static bool all_arrive(cria_team *team)
{
    char nothing;
    return cria_team_tell(team, &nothing, 0);
}

bool cria_seat_join(cria_seat *seat)
{
    cria_link *link = seat->link;
    cria_error err;
    if (!all_arrive(&link->team)) return false;
    if (cria_by_layers(seat)) return true;
    const cria_status status = cria_team_connect(&link->team, &err);
    if (status != CRIA_OK) link->calls->fail(link, status, err.message);
    return all_arrive(&link->team);
}

/* Once all have stopped, no device reads another's memory or writes to the caller's. */
cria_status cria_seat_stop(cria_seat *seat, cria_error *err)
{
    while (seat->settled < seat->obeyed) (void)cria_seat_settle(seat, &(cria_error){0});
    if (seat->member.backend) cria_team_leave(&seat->link->team);
    return seat->link->calls->stop(seat->link, err);
}

static entry *entry_of(const cria_seat *seat, uint64_t number)
{
    return &seat->entries[number % (uint64_t)seat->window];
}

const cria_receipt *cria_seat_receipt(const cria_seat *seat, uint64_t number)
{
    return &entry_of(seat, number)->receipt;
}

bool cria_seat_is_full(const cria_seat *seat)
{
    const int overlap = cria_by_layers(seat) ? seat->member.backend->overlap : 0;
    return seat->obeyed - seat->settled > (uint64_t)overlap;
}

static void carry_out(cria_member *member, const cria_order *order, cria_receipt *receipt)
{
    switch (order->kind) {
    case CRIA_ORDER_NEW:
        if (receipt->refusal == CRIA_OK)
            receipt->refusal =
                cria_member_block_new(member, order->number, order->block, &receipt->why);
        break;
    case CRIA_ORDER_FREE: cria_member_block_free(member, order->block); break;
    case CRIA_ORDER_COPY: cria_member_block_copy(member, order->block, order->from); break;
    case CRIA_ORDER_REPLAY: cria_member_replay(member, order->block, order->from, order->number);
    }
}

static cria_status submit(cria_seat *seat, cria_message *message, cria_error *err)
{
    const bool by_layers = cria_by_layers(seat);
    seat->batch = cria_message_batch(message, seat->spans, seat->member.report.geometry.n_tables);
    if (seat->stage != (by_layers ? seat->partition.n_parts - 1 : 0)) {
        seat->batch.carried = NULL;
        seat->batch.shortlists = NULL;
    }
    if (by_layers) cria_parcels_take(seat, message);
    else cria_logits_divert(seat, message);
    const cria_status status = cria_member_submit(&seat->member, &seat->batch, err);
    if (by_layers && status == CRIA_OK) cria_parcels_give(seat, message);
    if (by_layers && status != CRIA_OK) message->dropped = true;
    return status;
}

cria_status cria_seat_obey(cria_seat *seat, cria_message *message, cria_error *err)
{
    entry *e = entry_of(seat, seat->obeyed++);
    seat->batch = (cria_batch){0};
    e->runs = false;
    e->receipt.refusal = CRIA_OK;
    for (int i = 0; i < message->n_orders; i++)
        carry_out(&seat->member, cria_message_orders(message) + i, &e->receipt);
    if (e->receipt.refusal != CRIA_OK && seat->member.backend->lost)
        return cria_fail(err, e->receipt.refusal, "%s", e->receipt.why.message);
    if (message->errand != CRIA_ERRAND_RUN || message->dropped) return CRIA_OK;
    CRIA_TRY(submit(seat, message, err));
    e->runs = true;
    return CRIA_OK;
}

static void add_profile(const cria_seat *seat)
{
    const cria_op_site *sites = seat->partition.sites;
    for (int i = 0; i < seat->plan->n_ops; i++)
        if (sites[i].part == seat->stage)
            cria_member_charge(&seat->member, sites[i].first, sites[i].end, &seat->profile[i]);
}

cria_status cria_seat_settle(cria_seat *seat, cria_error *err)
{
    cria_backend *backend = seat->member.backend;
    entry *e = entry_of(seat, seat->settled++);
    if (e->runs) CRIA_TRY(cria_backend_wait(backend, err));
    if (backend->lost)
        return cria_fail(err, CRIA_IO, "%s was lost with the state; start again", backend->device);
    if (e->runs && seat->profile) add_profile(seat);
    e->receipt.best_tokens = backend->best_tokens;
    e->receipt.peers_spoil = backend->peers_spoil;
    return CRIA_OK;
}
