/* A gather through the host, for a team whose streams cannot reach each other. */
#include <string.h>
#include <xxhash.h>

#include "backend/gpu/backend.h"
#include "backend/team.h"

static uint64_t name_routing(const cria_gpu_backend *g)
{
    const cria_device *device = &g->gpu.info;
    uint64_t name = 0;
    for (const cria_op *op = g->plan->ops; op < g->plan->ops + g->plan->n_ops; op++) {
        if (op->kind != CRIA_OP_ROUTE || op->draft || !device->differs) continue;
        name = XXH3_64bits_withSeed(device->description, strlen(device->description), name);
        name = XXH3_64bits_withSeed(device->vendor_driver, strlen(device->vendor_driver), name);
    }
    return name;
}

/* The room holds the members' pieces, and then one value made whole. */
static void prepare(cria_gpu_backend *g, cria_gpu_step *step)
{
    if (!g->gpu.device || g->exchange) return;
    step->op->gather.team->routing = name_routing(g);
    size_t widest = 0;
    for (const cria_op *op = step->op; op < g->plan->ops + g->plan->n_ops; op++)
        if (op->kind == CRIA_OP_GATHER) widest = CRIA_MAX(widest, cria_gather_width(op));
    g->exchange =
        cria_arena_alloc(&g->arena, 2 * widest * (size_t)g->options.max_tokens, sizeof(float));
    cria_gpu_allocated(&g->gpu, g->exchange);
}

static void move(cria_gpu_backend *g, const cria_gpu_step *step, cria_direction way,
                 cria_value value, float *host)
{
    (step->need == CRIA_NEED_ALL ? cria_gpu_move_all_rows
                                 : cria_gpu_move_rows)(g, way, g->values[value], host);
}

static void record(cria_gpu_backend *g, const cria_gpu_step *step)
{
    const cria_op *op = step->op;
    const cria_exchange e = {op, (size_t)g->n_rows, g->exchange};
    float *whole = e.room + e.rows * cria_gather_width(op);
    for (int i = 0; i < CRIA_OP_OUTPUTS && op->out[i]; i++)
        move(g, step, CRIA_TO_HOST, op->in[i], cria_exchange_piece(&e, op->gather.rank, i));
    cria_gpu_finish(&g->gpu);
    if (cria_gpu_works(&g->gpu) && !cria_exchange_run(&e)) cria_gpu_abandon(&g->gpu);
    for (int i = 0; i < CRIA_OP_OUTPUTS && op->out[i]; i++) {
        for (size_t row = 0; row < e.rows; row++)
            cria_exchange_assemble(&e, i, row, whole + row * cria_gpu_width(g, op->out[i]));
        move(g, step, CRIA_TO_DEVICE, op->out[i], whole);
    }
}

const cria_gpu_op cria_gpu_gather = {prepare, record};
