/* A gather in the stream, in one of the ways of team.h. Its row jobs join their neighbours'. */
#include "backend/cuda/device.h"
#include "backend/cuda/team.h"
#include "backend/gpu/backend.h"

_Static_assert((int)GPU_MAIL_VALUES == (int)CRIA_OP_OUTPUTS, "a job takes a whole op");

static u32 columns_of(const cria_split_value *value, int rank)
{
    return (u32)(value->bounds[rank + 1] - value->bounds[rank]);
}

/* A token's floats in one rank's piece. */
static u32 piece_of(const cria_op *op, int rank)
{
    u32 size = 0;
    for (int i = 0; i < CRIA_OP_OUTPUTS && op->out[i]; i++)
        size += (u32)op->gather.values[i].runs * columns_of(&op->gather.values[i], rank);
    return size;
}

/* The libraries want equal pieces. Padding costs little, since the largest sets the time anyway. */
static u32 largest_piece(const cria_op *op)
{
    u32 most = 0;
    for (int r = 0; r < op->gather.ranks; r++) most = CRIA_MAX(most, piece_of(op, r));
    return most;
}

/* For all the gathers, of which `first` is the first. */
static void prepare_team(cria_gpu_backend *g, const cria_op *first)
{
    cuda_team *t = cria_arena_alloc(&g->arena, 1, sizeof *t);
    if (!cria_gpu_allocated(&g->gpu, t) || !t) return;
    *t = (cuda_team){first->gather.team, &g->gpu, first};
    int count = 0;
    uint64_t piece = 0;
    for (const cria_op *op = first; op < g->plan->ops + g->plan->n_ops; op++) {
        if (op->kind != CRIA_OP_GATHER) continue;
        count++;
        t->widest = CRIA_MAX(t->widest, (u32)cria_gather_width(op));
        piece = CRIA_MAX(piece, largest_piece(op));
    }
    t->piece_size = piece *= (uint64_t)g->options.max_tokens * sizeof(float);
    cuda_peer *own = &t->peers[first->gather.rank];
    for (int i = 0; i < 2; i++) own->packed[i] = cria_gpu_take(&g->gpu, piece);
    t->pieces = cria_gpu_take(&g->gpu, piece * (u32)first->gather.ranks);
    own->inbox = cria_gpu_take(&g->gpu, cria_cuda_box_size(t->widest));
    t->kernel = CRIA_KERNEL(g, gather, 0);
    t->post = cria_gpu_take(&g->gpu, sizeof(gpu_post));
    if (cria_gpu_works(&g->gpu) && count == t->team->n_gathers) cria_cuda_offer_team(t);
}

static void prepare(cria_gpu_backend *g, cria_gpu_step *step)
{
    const cria_op *earlier = step->op;
    while (earlier > g->plan->ops && earlier[-1].kind != CRIA_OP_GATHER) earlier--;
    if (earlier == g->plan->ops) prepare_team(g, step->op);
    cria_gpu_ops[CRIA_OP_GATHER]->prepare(g, step);
}

static void mail(cria_gpu_backend *g, const cuda_team *t, const cria_gpu_step *step)
{
    const cria_gather_op *op = &step->op->gather;
    const cria_location *places = g->layout.locations;
    gpu_gather_arguments a = {t->post, g->frames, (u32)g->layout.size};
    for (int i = 0; i < CRIA_OP_OUTPUTS && step->op->out[i]; i++) {
        const cria_split_value *value = &op->values[i];
        a.values[a.n_values++] = (gpu_mailed){(u32)places[step->op->in[i]].offset,
                                              (u32)places[step->op->out[i]].offset,
                                              (u32)value->runs,
                                              (u32)value->bounds[op->ranks],
                                              (u32)value->bounds[op->rank],
                                              columns_of(value, op->rank)};
    }
    cria_cuda_mail(t, &a, (u32)g->n_rows);
}

static void pack(cria_gpu_backend *g, const cria_op *op, cria_address to)
{
    for (int i = 0; i < CRIA_OP_OUTPUTS && op->out[i]; i++) {
        const gpu_value x = g->values[op->in[i]];
        const gpu_copy_arguments a = {x, {to, piece_of(op, op->gather.rank), x.width}, 1, x.width};
        CRIA_DISPATCH(g, g->copy, a, cria_gpu_across(g, x.width));
        to += x.width * sizeof(float);
    }
}

static void unpack(cria_gpu_backend *g, const cria_op *op, int rank, cria_address from)
{
    for (int i = 0; i < CRIA_OP_OUTPUTS && op->out[i]; i++) {
        const cria_split_value *value = &op->gather.values[i];
        const u32 runs = (u32)value->runs, count = columns_of(value, rank);
        gpu_copy_arguments a = {
            {from, piece_of(op, rank), runs * count}, g->values[op->out[i]], runs, count, count,
            (u32)value->bounds[op->gather.ranks]};
        a.y.address += (u32)value->bounds[rank] * sizeof(float);
        CRIA_DISPATCH(g, g->copy, a, cria_gpu_across(g, a.x.width));
        from += a.x.width * sizeof(float);
    }
}

/* Of the members' threads. Their devices run on. */
static void meet(const cuda_team *t)
{
    char unused[CRIA_MAX_RANKS] = {0};
    if (cria_gpu_works(t->gpu) && !cria_team_tell(t->team, unused, 1)) cria_gpu_abandon(t->gpu);
}

/* A mark must be set before it is followed. A piece is packed over two turns later, after marks
 * that the others set once they had copied it. */
static void copy_pieces(cria_gpu_backend *g, cuda_team *t, const cria_op *op, uint64_t pitch)
{
    const int rank = op->gather.rank, ranks = op->gather.ranks;
    cria_gpu_mark(&g->gpu, CRIA_QUEUE_WORK, t->peers[rank].ready[t->turn]);
    meet(t);
    for (int r = (rank + 1) % ranks; r != rank; r = (r + 1) % ranks) {
        const cuda_peer *peer = &t->peers[r];
        cria_gpu_follow(&g->gpu, CRIA_QUEUE_WORK, peer->ready[t->turn]);
        cria_gpu_copy_from(&g->gpu, t->pieces + (u32)r * pitch, peer->gpu, peer->packed[t->turn],
                           (uint64_t)g->n_rows * piece_of(op, r) * sizeof(float));
    }
    t->turn = !t->turn;
}

/* The library would not say that the device was lost, so the driver is asked first. */
static void call_library(cuda_team *t, size_t count)
{
    const cuda_peer *own = &t->peers[t->team->rank];
    if (!cria_gpu_submit(t->gpu)) return;
    const int code = cria_collective_gather(&t->collective, t->pieces, own->packed[0], count,
                                            t->gpu->device->stream);
    if (code) cria_gpu_reached(t->gpu, own->ready[0]);
    cria_gpu_check(t->gpu, code, "gather");
}

static void exchange(cria_gpu_backend *g, cuda_team *t, const cria_op *op)
{
    const cria_address packed = t->peers[op->gather.rank].packed[t->turn];
    const size_t count = (size_t)g->n_rows * largest_piece(op), pitch = count * sizeof(float);
    pack(g, op, packed);
    if (t->way == CUDA_BY_COPIES) copy_pieces(g, t, op, pitch);
    else call_library(t, count);
    for (int r = 0; r < op->gather.ranks; r++)
        unpack(g, op, r, r == op->gather.rank ? packed : t->pieces + (u32)r * pitch);
}

/* Allocating may wait for a peer's kernels, and so may reading its memory, where streams share a
 * queue of the card. So no mail waits for a member that is between batches, or is still copying. */
static void record(cria_gpu_backend *g, const cria_gpu_step *step)
{
    cuda_team *t = g->gpu.device->team;
    if (!t || t->way == CUDA_BY_HOST) {
        cria_gpu_ops[CRIA_OP_GATHER]->record(g, step);
        return;
    }
    const bool mails = g->n_rows <= t->mail_rows;
    if (step->op == t->first || (mails && !t->mailed)) meet(t);
    t->mailed = mails;
    if (mails) mail(g, t, step);
    else exchange(g, t, step->op);
}

const cria_gpu_op cria_cuda_gather = {prepare, record};
