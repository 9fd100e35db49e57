/* Several matrices times one input, with no barrier between them. */
#include "backend/gpu/op/product.h"

static int count_matrices(const cria_op *op)
{
    int count = 0;
    while (count < CRIA_OP_OUTPUTS && op->out[count]) count++;
    return count;
}

static void prepare(cria_gpu_backend *g, cria_gpu_step *step)
{
    const cria_linear_op *op = &step->op->linear;
    const int count = count_matrices(step->op);
    step->products = cria_arena_alloc(&g->arena, (size_t)count, sizeof *step->products);
    if (!cria_gpu_allocated(&g->gpu, step->products)) return;
    for (int m = 0; m < count; m++)
        cria_gpu_product_prepare(g, &step->products[m], &op->matrix[m], NULL, false);
    cria_gpu_products_cut(g, step->products, count, (u32)CRIA_MAX(op->groups, 1), &(uint64_t){0});
}

static void record(cria_gpu_backend *g, const cria_gpu_step *step)
{
    const cria_op *op = step->op;
    const cria_gpu_items items = {(u32)CRIA_MAX(op->linear.groups, 1)};
    cria_gpu_products_stage(g, step->products, count_matrices(op), cria_gpu_value(g, op->in[0]),
                            items.per_token);
    for (int m = 0; m < count_matrices(op); m++)
        cria_gpu_product_run(
            g, &step->products[m], &items,
            (gpu_product_arguments){cria_gpu_value(g, op->out[m]), .per_input = 1});
}

const cria_gpu_op cria_gpu_linear = {prepare, record};
