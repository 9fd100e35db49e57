/* Sends and receives. A device has a buffer for each port, which the ops pack and
 * unpack. Waits, copies and marks stay outside the ops, at the two ends of a range, so that the
 * range is one replay whatever the slot. */
#include "backend/gpu/backend.h"
#include "backend/port.h"

enum { BUFFER };

/* Those of one port have the same memory and marks. */
typedef struct cria_gpu_transfer {
    int op;
    cria_address slots; /* Where a send's rows are copied to. 0 if the buffer is the only slot. */
    uint64_t size;      /* Of the buffer, and of each slot. */
    cria_mark *marks;   /* For each slot. */
} transfer;

static bool is_transfer(const cria_op *op)
{
    return op->kind == CRIA_OP_SEND || op->kind == CRIA_OP_RECEIVE;
}

static size_t width_of(const cria_gpu_backend *g, const cria_op *op)
{
    return (size_t)g->plan->values[op->kind == CRIA_OP_SEND ? op->in[0] : op->out[0]].width;
}

static cria_port *port_of(const cria_gpu_backend *g, const transfer *t)
{
    return g->plan->ops[t->op].transfer.port;
}

/* `first` is the first transfer through its port. */
static void prepare_port(cria_gpu_backend *g, transfer *first)
{
    const cria_port *port = port_of(g, first);
    transfer *end = g->transfers + g->n_transfers;
    size_t widest = 0, slots = 1;
    for (const transfer *t = first; t < end; t++) {
        if (port_of(g, t) != port) continue;
        widest = CRIA_MAX(widest, width_of(g, &g->plan->ops[t->op]));
        if (g->plan->ops[t->op].kind == CRIA_OP_SEND) slots = (size_t)port->slots;
    }
    const uint64_t size =
        CRIA_ROUND_UP(widest * (size_t)g->options.max_tokens * sizeof(float), CRIA_GPU_ALIGNMENT);
    const cria_address buffer = cria_gpu_take(&g->gpu, size * (slots > 1 ? 1 + slots : 1));
    cria_mark *marks = cria_arena_alloc(&g->arena, slots, sizeof(cria_mark));
    if (!cria_gpu_allocated(&g->gpu, marks)) return;
    for (size_t i = 0; i < slots; i++) marks[i] = cria_gpu_mark_new(&g->gpu, false);
    for (transfer *t = first; t < end; t++) {
        if (port_of(g, t) != port) continue;
        *t = (transfer){t->op, slots > 1 ? buffer + size : 0, size, marks};
        g->steps[t->op].data[BUFFER] = buffer;
    }
}

void cria_gpu_prepare_ports(cria_gpu_backend *g)
{
    size_t count = 0;
    for (int i = 0; i < g->plan->n_ops; i++) count += is_transfer(&g->plan->ops[i]);
    g->transfers = cria_arena_alloc(&g->arena, count + 1, sizeof *g->transfers);
    if (!cria_gpu_allocated(&g->gpu, g->transfers)) return;
    for (int i = 0; i < g->plan->n_ops; i++)
        if (is_transfer(&g->plan->ops[i])) g->transfers[g->n_transfers++].op = i;
    for (transfer *t = g->transfers; t < g->transfers + count; t++)
        if (!t->marks) prepare_port(g, t);
}

static cria_status read_parcel(const cria_parcel *parcel, float *to, size_t count, cria_error *err)
{
    const cria_gpu *gpu = parcel->sender;
    int code = gpu->api->queues->await(gpu->device, parcel->ready);
    if (!code) code = gpu->api->queues->read(gpu->device, to, parcel->address, count * sizeof *to);
    if (!code) return CRIA_OK;
    cria_gpu_explain(gpu, code, "run", err);
    return CRIA_IO;
}

static bool is_from_peer(const cria_gpu_backend *g, const cria_parcel *parcel)
{
    return !parcel->host && parcel->sender->api == g->gpu.api;
}

/* How many floats it moves, if it is of that kind and in the batch's range. */
static size_t count_floats(const cria_gpu_backend *g, const cria_batch *batch, const transfer *t,
                           cria_op_kind kind)
{
    const cria_gpu_step *step = &g->steps[t->op];
    if (t->op < batch->first_op || (batch->end_op && t->op >= batch->end_op) ||
        step->op->kind != kind)
        return 0;
    return (size_t)cria_gpu_count_rows(g, batch, step) * width_of(g, step->op);
}

/* Each user of a port follows the one before, so none overwrites what another has yet to copy. A
 * failure of the other device is for its own back end to report. */
static void take_turn(cria_gpu *gpu, const cria_port *port)
{
    const cria_gpu *user = port->user;
    if (!user || user == gpu) return;
    if (user->api == gpu->api) cria_gpu_follow(gpu, CRIA_QUEUE_WORK, port->used);
    else user->api->queues->await(user->device, port->used);
}

static void end_turn(cria_gpu *gpu, cria_port *port, cria_mark mark)
{
    cria_gpu_mark(gpu, CRIA_QUEUE_WORK, mark);
    port->user = gpu;
    port->used = mark;
}

static void fetch(cria_gpu_backend *g, const transfer *t, size_t count)
{
    cria_port *port = port_of(g, t);
    const cria_parcel *parcel = &port->parcel;
    if (!is_from_peer(g, parcel)) {
        cria_error why;
        const cria_status status = cria_port_fetch(port, count, &why);
        if (status != CRIA_OK) cria_gpu_fail(&g->gpu, status, "%s", why.message);
        return;
    }
    take_turn(&g->gpu, port);
    if (parcel->ready != port->used) cria_gpu_follow(&g->gpu, CRIA_QUEUE_WORK, parcel->ready);
    cria_gpu_copy_from(&g->gpu, g->steps[t->op].data[BUFFER], parcel->sender, parcel->address,
                       count * sizeof(float));
    end_turn(&g->gpu, port, t->marks[0]);
}

void cria_gpu_fetch_parcels(cria_gpu_backend *g, const cria_batch *batch)
{
    for (const transfer *t = g->transfers; t < g->transfers + g->n_transfers; t++) {
        const size_t count = count_floats(g, batch, t, CRIA_OP_RECEIVE);
        if (count) fetch(g, t, count);
        else if (count_floats(g, batch, t, CRIA_OP_SEND)) take_turn(&g->gpu, port_of(g, t));
    }
}

static void post(cria_gpu_backend *g, const transfer *t, size_t count)
{
    cria_port *port = port_of(g, t);
    const cria_address buffer = g->steps[t->op].data[BUFFER];
    const cria_address slot = t->slots ? t->slots + (uint64_t)port->slot * t->size : buffer;
    if (t->slots) cria_gpu_copy(&g->gpu, slot, buffer, count * sizeof(float));
    end_turn(&g->gpu, port, t->marks[port->slot]);
    port->parcel = (cria_parcel){NULL, &g->gpu, slot, port->used, read_parcel};
}

void cria_gpu_post_parcels(cria_gpu_backend *g, const cria_batch *batch)
{
    for (const transfer *t = g->transfers; t < g->transfers + g->n_transfers; t++) {
        const size_t count = count_floats(g, batch, t, CRIA_OP_SEND);
        if (count) post(g, t, count);
    }
}

static void move(cria_gpu_backend *g, const cria_gpu_step *step, cria_direction way,
                 cria_value value, const float *host)
{
    const gpu_value rows = cria_gpu_value(g, value);
    if (!host) cria_gpu_move_packed(g, way, rows, step->data[BUFFER], step->need);
    else if (step->need == CRIA_NEED_ALL) cria_gpu_move_all_rows(g, way, rows, (void *)host);
    else cria_gpu_move_rows(g, way, rows, (void *)host);
}

static void send(cria_gpu_backend *g, const cria_gpu_step *step)
{
    move(g, step, CRIA_TO_HOST, step->op->in[0], NULL);
}

static void receive(cria_gpu_backend *g, const cria_gpu_step *step)
{
    const cria_port *port = step->op->transfer.port;
    move(g, step, CRIA_TO_DEVICE, step->op->out[0],
         is_from_peer(g, &port->parcel) ? NULL : cria_port_fetched(port));
}

const cria_gpu_op cria_gpu_send = {NULL, send};
const cria_gpu_op cria_gpu_receive = {NULL, receive};
