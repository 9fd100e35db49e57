/* How values go from stage to stage. A message has a parcel for each crossing, and one for a later
 * stage is relayed. Within a process that is all: the rows stay where they were sent. */
#include "place/group/seat.h"

void cria_parcels_take(const cria_seat *seat, const cria_message *message)
{
    for (int i = 0; i < message->n_parcels; i++) {
        const cria_crossing *crossing = &seat->partition.crossings[i];
        cria_port *port = crossing->transfer.port;
        port->slot = (int)(seat->obeyed % (uint64_t)port->slots);
        if (crossing->first_stage < seat->stage && seat->stage <= crossing->last_stage)
            port->parcel = message->parcels[i];
    }
}

void cria_parcels_give(const cria_seat *seat, cria_message *message)
{
    for (int i = 0; i < message->n_parcels; i++)
        if (seat->partition.crossings[i].first_stage == seat->stage)
            message->parcels[i] = seat->partition.crossings[i].transfer.port->parcel;
}

/* How many floats of a crossing go from `stage` to the next. */
static size_t count_floats(const cria_crossing *crossing, int stage, const cria_batch *batch)
{
    if (stage < crossing->first_stage || stage >= crossing->last_stage) return 0;
    return cria_rows_needed(batch, crossing->transfer.need) * (size_t)crossing->width;
}

static bool has_rows(const cria_message *message)
{
    return message->errand == CRIA_ERRAND_RUN && !message->dropped;
}

/* Reading a parcel waits for the device. The tail needs only the rows: it has the leader's message.
 */
static cria_status pack(cria_seat *seat, const cria_message *message, bool for_tail,
                        cria_error *err)
{
    cria_buffer *out = &seat->parcelled;
    cria_buffer_truncate(out, 0);
    cria_buffer_add(out, message, for_tail ? 0 : message->size);
    for (int i = 0; has_rows(message) && !out->failed && i < message->n_parcels; i++) {
        const size_t count = count_floats(&seat->partition.crossings[i], seat->stage, &seat->batch);
        const size_t size = out->size + count * sizeof(float);
        if (!cria_grow(&out->data, &out->capacity, size + 1, 1)) return cria_fail_memory(err);
        if (count)
            CRIA_TRY(cria_parcel_read(&message->parcels[i], (float *)(out->data + out->size), count,
                                      err));
        out->size = size;
    }
    return out->failed ? cria_fail_memory(err) : CRIA_OK;
}

cria_status cria_parcels_send(cria_seat *seat, const cria_message *message, cria_error *err)
{
    cria_link *link = seat->link;
    const int next = (seat->stage + 1) % link->team.ranks;
    if (link->team.one_process) {
        if (next) link->calls->send(link, next, message, message->size);
        return CRIA_OK;
    }
    CRIA_TRY(pack(seat, message, next == 0, err));
    link->calls->send(link, next, seat->parcelled.data, seat->parcelled.size);
    return CRIA_OK;
}

void cria_parcels_unpack(cria_seat *seat, cria_message *message, const void *rows)
{
    const cria_batch batch =
        cria_message_batch(message, seat->spans, seat->member.report.geometry.n_tables);
    const float *at = rows;
    for (int i = 0; has_rows(message) && i < message->n_parcels; i++) {
        message->parcels[i] = (cria_parcel){at};
        at += count_floats(&seat->partition.crossings[i], seat->stage - 1, &batch);
    }
}
