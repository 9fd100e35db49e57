/* Rotary positions. As on the CPU, the first op with a set of angles works them out for all. */
#include "backend/gpu/backend.h"
#include "backend/gpu/records/rows.h"

enum { TURNS, FREQUENCIES };
enum { ROTATE, WORK_OUT };

static bool can_share(const cria_gpu_step *earlier, const cria_gpu_step *step)
{
    return earlier->op->kind == CRIA_OP_ROPE && earlier->data[FREQUENCIES] &&
           earlier->need >= step->need && earlier->op->draft == step->op->draft &&
           cria_same_angles(&earlier->op->rope, &step->op->rope);
}

static void prepare(cria_gpu_backend *g, cria_gpu_step *step)
{
    const cria_rope_op *op = &step->op->rope;
    for (const cria_gpu_step *earlier = g->steps; earlier < step && !step->data[TURNS]; earlier++)
        if (can_share(earlier, step)) step->data[TURNS] = earlier->data[TURNS];
    if (step->data[TURNS]) return;
    step->kernels[WORK_OUT] = CRIA_KERNEL(g, turns, 0);
    step->data[TURNS] =
        cria_gpu_take(&g->gpu, (uint64_t)g->options.max_tokens * (u32)op->dims * sizeof(float));
    step->data[FREQUENCIES] =
        cria_gpu_constant(&g->gpu, op->frequency, (size_t)op->dims / 2 * sizeof(double));
}

/* Later ops read the turns, which are none of their values, so this belongs to no one step. */
static void work_out(cria_gpu_backend *g, const cria_gpu_step *step, gpu_value turns)
{
    const cria_rope_op *op = &step->op->rope;
    const gpu_turns_arguments a = {turns,           cria_gpu_rows(g), step->data[FREQUENCIES],
                                   (u32)op->stride, op->inverse,      op->magnitude};
    const uint32_t own = g->gpu.order.step;
    g->gpu.order.step = 0;
    cria_gpu_barrier(&g->gpu);
    CRIA_DISPATCH(g, step->kernels[WORK_OUT], a, cria_gpu_across(g, turns.width));
    cria_gpu_barrier(&g->gpu);
    g->gpu.order.step = own;
}

static void record(cria_gpu_backend *g, const cria_gpu_step *step)
{
    const cria_rope_op *op = &step->op->rope;
    const gpu_rope_arguments a = {
        cria_gpu_value(g, step->op->in[0]),
        cria_gpu_value(g, step->op->out[0]),
        cria_gpu_from_row((gpu_value){step->data[TURNS], (u32)op->dims, (u32)op->dims},
                          g->first_row),
        (u32)op->head_size,
        (u32)op->offset,
        op->adjacent};
    if (step->data[FREQUENCIES]) work_out(g, step, a.turns);
    CRIA_DISPATCH(g, step->kernels[ROTATE], a, cria_gpu_across(g, a.y.width));
}

const cria_gpu_op cria_gpu_rope = {prepare, record, "rope"};
