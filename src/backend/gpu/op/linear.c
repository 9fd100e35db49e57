/* Several matrices times one input, with no barrier between them. */
#include "backend/gpu/op/product.h"

static int count_matrices(const cria_op *op)
{
    int count = 0;
    while (count < CRIA_OP_OUTPUTS && op->out[count]) count++;
    return count;
}

static void prepare(cria_runner *r, cria_vk_step *step)
{
    const cria_linear_op *op = &step->op->linear;
    const int count = count_matrices(step->op);
    step->products = cria_arena_alloc(&r->arena, (size_t)count, sizeof *step->products);
    if (!cria_gpu_got(&r->gpu, step->products)) return;
    for (int m = 0; m < count; m++)
        cria_vk_product_prepare(r, &step->products[m], &op->matrix[m], NULL, false);
    cria_vk_products_cut(r, step->products, count, (u32)CRIA_MAX(op->groups, 1), &(uint64_t){0});
}

static void record(cria_runner *r, const cria_vk_step *step)
{
    const cria_op *op = step->op;
    const cria_vk_items items = {(u32)CRIA_MAX(op->linear.groups, 1)};
    cria_vk_products_stage(r, step->products, count_matrices(op), cria_vk_value(r, op->in[0]),
                           items.per_token);
    for (int m = 0; m < count_matrices(op); m++)
        cria_vk_multiply(r, &step->products[m], &items,
                         (vk_product_arguments){cria_vk_value(r, op->out[m]), .per_input = 1});
}

const cria_vk_op cria_vk_linear = {prepare, record};
