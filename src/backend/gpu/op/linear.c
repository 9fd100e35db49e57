/* Several matrices times one input, with no barrier between them. */
#include "backend/gpu/op/product.h"

/* A rounding there could change the choice of an expert. */
static bool is_router(const cria_plan *plan, const cria_op *op, int output)
{
    for (const cria_op *later = op; later < plan->ops + plan->n_ops; later++)
        if (later->kind == CRIA_OP_ROUTE && later->in[0] == op->out[output]) return true;
    return false;
}

static void prepare(cria_gpu_backend *g, cria_gpu_step *step)
{
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    const int count = step->n_products = cria_op_matrices(step->op, matrices);
    step->products = cria_arena_alloc(&g->arena, (size_t)count, sizeof *step->products);
    if (!cria_gpu_allocated(&g->gpu, step->products)) return;
    for (int m = 0; m < count; m++)
        cria_gpu_product_prepare(g, &step->products[m], matrices[m], NULL,
                                 is_router(g->plan, step->op, m));
    cria_gpu_products_cut(g, step->products, count, (u32)step->op->linear.groups, &(uint64_t){0});
}

static void record(cria_gpu_backend *g, const cria_gpu_step *step)
{
    const gpu_items items = {(u32)step->op->linear.groups};
    const gpu_value x = cria_gpu_value(g, step->op->in[0]);
    cria_gpu_products_stage(g, step->products, step->n_products, &items, x);
    for (int m = 0; m < step->n_products; m++)
        cria_gpu_product_run(g, &step->products[m], &items, x, cria_gpu_value(g, step->op->out[m]));
}

const cria_gpu_op cria_gpu_linear = {prepare, record};
