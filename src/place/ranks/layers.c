/* -sm layer. Each rank holds a run of layers. The leader also has the tail, which is the output
 * matrix and any draft heads, so that neither logits nor drafts cross the network.
 *
 * A batch goes round the ring in pieces, one message per piece and hop. The leader waits only for
 * outputs: a batch that wants none is still in the pipeline when the next one comes. */
#include <stdio.h>
#include <string.h>

#include "place/cut/stages.h"
#include "place/ranks/internal.h"

/* Experts need more tokens than dense matrices before reading the weights stops being the cost. */
enum { DENSE_PIECES = 4, EXPERT_PIECES = 2, LEAST_PIECE = CRIA_TENTATIVE_TOKENS };

static int piece_limit(const cria_plan *plan, int max_tokens)
{
    int pieces = DENSE_PIECES;
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++)
        if (op->kind == CRIA_OP_ROUTE) pieces = EXPERT_PIECES;
    return CRIA_MIN(CRIA_MAX(CRIA_CEIL_DIV(max_tokens, pieces), LEAST_PIECE), max_tokens);
}

static void describe(cria_rank *r, const cria_plan *part)
{
    int first = INT32_MAX, last = -1;
    for (int i = 0; i < r->plan->n_ops; i++) {
        const int layer = r->plan->ops[i].layer;
        if (layer < 0 || &r->partition.parts[r->partition.sites[i].part] != part) continue;
        first = CRIA_MIN(first, layer);
        last = CRIA_MAX(last, layer);
    }
    if (last < 0) snprintf(r->description, sizeof r->description, "no layers");
    else if (first == last) snprintf(r->description, sizeof r->description, "layer %d", first);
    else snprintf(r->description, sizeof r->description, "layers %d to %d", first, last);
}

cria_status cria_layers_open(cria_rank *r, const cria_place_options *options, uint64_t memory,
                             cria_error *err)
{
    const cria_job *job = &cria_the_job;
    cria_place_options own = *options;
    own.backend.max_tokens = r->max_tokens = piece_limit(r->plan, options->backend.max_tokens);
    int *stage_of = cria_alloc((size_t)r->plan->n_ops, sizeof *stage_of);
    if (!stage_of) return cria_fail_memory(err);
    cria_status status = cria_stages_cut(stage_of, r->plan, r->split.shares, job->ranks, err);
    if (status == CRIA_OK)
        status = cria_partition_make(&r->partition, r->plan, stage_of, job->ranks + 1,
                                     r->max_tokens, 1, err);
    cria_free(stage_of);
    CRIA_TRY(status);

    const cria_plan *parts = r->partition.parts;
    describe(r, &parts[job->rank]);
    for (cria_op *op = parts[job->rank].ops; op < parts[job->rank].ops + parts[job->rank].n_ops;
         op++)
        if (op->kind == CRIA_OP_EMBED) op->embed.from_file = true;
    r->room = memory - CRIA_MIN(r->partition.ports_size, memory - 1);
    /* A batch of drafts is not cut into pieces. */
    if (job->rank == 0)
        CRIA_TRY(cria_rank_open_member(r, &r->tail, &parts[job->ranks], options, r->room, err));
    return cria_rank_open_member(r, &r->member, &parts[job->rank], &own, r->room, err);
}

/* The bytes of a port that go from `stage` to the next. A value for a later stage is relayed. */
static size_t crossing_size(const cria_crossing *port, int stage, const cria_batch *batch)
{
    if (stage < port->first_stage || stage >= port->last_stage) return 0;
    return cria_rows_needed(batch, port->transfer.need) * (size_t)port->width * sizeof(float);
}

static void pack_ports(const cria_rank *r, int stage, const cria_batch *batch, cria_buffer *into)
{
    const cria_crossing *end = r->partition.crossings + r->partition.n_crossings;
    for (const cria_crossing *port = r->partition.crossings; port < end; port++)
        cria_buffer_add(into, port->transfer.port->rows, crossing_size(port, stage, batch));
}

static void unpack_ports(const cria_rank *r, int stage, const cria_batch *batch, const char *from)
{
    const cria_crossing *end = r->partition.crossings + r->partition.n_crossings;
    for (const cria_crossing *port = r->partition.crossings; port < end; port++) {
        const size_t size = crossing_size(port, stage, batch);
        memcpy(port->transfer.port->rows, from, size);
        port->transfer.port->parcel = (cria_parcel){port->transfer.port->rows};
        from += size;
    }
}

/* Walks through a batch, piece by piece. */
typedef struct cutter {
    const cria_batch *batch;
    int size;         /* Tokens in a piece. */
    int span, offset; /* Where the next one starts. */
} cutter;

static cutter start_cutting(const cria_rank *r, const cria_batch *batch)
{
    const int tokens = (int)cria_rows_needed(batch, CRIA_NEED_ALL);
    const int filling = CRIA_MIN(cria_the_job.ranks, tokens / LEAST_PIECE);
    const int pieces = CRIA_MAX(CRIA_CEIL_DIV(tokens, r->max_tokens), filling);
    return (cutter){.batch = batch, .size = CRIA_CEIL_DIV(tokens, pieces)};
}

static cria_span part_of_span(cria_span span, int offset, int count)
{
    const int after = span.count - offset - count;
    span.tokens += offset;
    span.position += offset;
    span.count = count;
    span.outputs = CRIA_MIN(CRIA_MAX(span.outputs - after, 0), count);
    span.snapshot_at -= offset;
    if (span.snapshot_at < 1 || span.snapshot_at > count) span.snapshot = span.snapshot_at = 0;
    return span;
}

/* False once there are no more. A span that keeps a log is never cut. */
static bool next_piece(const cria_rank *r, cutter *c, cria_batch *piece)
{
    const cria_batch *batch = c->batch;
    *piece = (cria_batch){r->spans, 0, batch->logits, batch->hidden};
    if (!cria_overwrites_fixed_state(batch)) piece->cancel = batch->cancel;
    for (int room = c->size; room > 0 && c->span < batch->n_spans;) {
        const cria_span *span = &batch->spans[c->span];
        if (span->log && span->count > room && piece->n_spans > 0) break;
        const int count = span->log ? span->count : CRIA_MIN(span->count - c->offset, room);
        r->spans[piece->n_spans++] = part_of_span(*span, c->offset, count);
        room -= count;
        c->offset = (c->offset + count) % span->count;
        c->span += c->offset == 0;
    }
    return piece->n_spans > 0;
}

static size_t count_outputs(const cria_batch *batch)
{
    size_t rows = 0;
    for (int i = 0; i < batch->n_spans; i++) rows += (size_t)batch->spans[i].outputs;
    return rows;
}

/* Runs the tail on the oldest piece, whose input has come. Its outputs go to the rows that `out`
 * points at, and those move on. */
static void finish_piece(cria_rank *r, cria_batch *out)
{
    cria_buffer *backlog = &r->backlog;
    cria_batch piece;
    cria_error err;
    if (backlog->failed) cria_job_fail("out of memory");
    const char *end = backlog->data + backlog->size;
    const char *rest = (const char *)cria_read_batch(
        r, cria_apply_block_orders(&r->tail, (const int32_t *)backlog->data, end), &piece);
    unpack_ports(r, cria_the_job.ranks - 1, &piece, r->tail_input.data);
    piece.logits = out->logits;
    piece.hidden = out->hidden;
    piece.carried = out->carried;
    if (cria_member_run(&r->tail, &piece, &err) != CRIA_OK) cria_job_fail(err.message);

    const cria_plan *plan = r->plan;
    const size_t rows = count_outputs(&piece);
    if (out->logits) out->logits += rows * plan->values[plan->logits].width;
    if (out->hidden) out->hidden += rows * plan->values[plan->hidden].width;
    if (out->carried) out->carried += rows * plan->values[plan->carried].width;
    memmove(backlog->data, rest, (size_t)(end - rest));
    cria_buffer_truncate(backlog, (size_t)(end - rest));
    r->in_flight--;
}

static void drain(cria_rank *r, cria_batch *out)
{
    while (r->in_flight) {
        cria_receive_message(cria_the_job.ranks - 1, &r->tail_input);
        finish_piece(r, out);
    }
}

void cria_sync_tail(cria_rank *r)
{
    cria_buffer *backlog = &r->backlog;
    drain(r, &(cria_batch){0});
    if (backlog->failed) cria_job_fail("out of memory");
    if (backlog->size)
        cria_apply_block_orders(&r->tail, (const int32_t *)backlog->data,
                                backlog->data + backlog->size);
    cria_buffer_truncate(backlog, 0);
}

/* Each follower holds one piece at a time, so in a full ring the last one's rows must come first.
 */
static void send_piece(cria_rank *r, const cria_batch *piece, cria_batch *out)
{
    const int last = cria_the_job.ranks - 1;
    const bool full = r->in_flight++ == last;
    cria_add_batch(&r->backlog, piece, r->group.geometry.n_tables);
    cria_add_batch(&r->message, piece, r->group.geometry.n_tables);
    pack_ports(r, 0, piece, &r->message);
    if (full) cria_receive_message(last, &r->tail_input);
    cria_send_message(r);
    if (full) finish_piece(r, out);
}

cria_status cria_layers_lead(cria_rank *r, const cria_batch *batch, cria_error *err)
{
    cria_batch out = *batch, piece;
    cria_status status = CRIA_OK;
    for (cutter c = start_cutting(r, batch); status == CRIA_OK && next_piece(r, &c, &piece);) {
        status = cria_member_run(&r->member, &piece, err);
        if (status == CRIA_OK) send_piece(r, &piece, &out);
    }
    if (count_outputs(batch)) drain(r, &out);
    return status;
}

void cria_layers_follow(cria_rank *r, const cria_batch *batch, const void *batch_end)
{
    const cria_job *job = &cria_the_job;
    cria_buffer *message = &r->message;
    const size_t rest = (size_t)((const char *)batch_end - message->data);
    cria_error err;
    unpack_ports(r, job->rank - 1, batch, batch_end);
    if (cria_member_run(&r->member, batch, &err) != CRIA_OK) cria_job_fail(err.message);
    cria_buffer_truncate(message, rest);
    pack_ports(r, job->rank, batch, message);
    if (job->rank == job->ranks - 1 && !message->failed)
        cria_link.send(0, message->data + rest, message->size - rest);
    cria_send_message(r);
}
