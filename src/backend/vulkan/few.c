/* The variants and shapes of the kernels "few" and "floats". */
#include "backend/vulkan/products.h"

/* Its constants are the set of the plan's types, so that all its jobs share one pipeline. */
void cria_vulkan_prepare_few(cria_gpu_backend *g, cria_gpu_product *p)
{
    cria_variant few = {"few"};
    for (const cria_op *op = g->plan->ops; op < g->plan->ops + g->plan->n_ops; op++) {
        const cria_matrix *matrices[CRIA_OP_OUTPUTS];
        for (int m = cria_op_matrices(op, matrices); m-- > 0;) {
            const uint32_t type = matrices[m]->tensor->type->type;
            few.constants[type / 32] |= 1u << type % 32;
        }
    }
    p->few = cria_gpu_kernel(&g->gpu, few);
}

void cria_vulkan_shape_few(const cria_device *device, gpu_product *job)
{
    (void)device;
    job->tiles = 1u << job->paired;
}

static cria_gpu_shape floats(cria_gpu_backend *g, u32 tiles)
{
    return (cria_gpu_shape){CRIA_KERNEL(g, floats, tiles), 8 * tiles, tiles};
}

void cria_vulkan_prepare_floats(cria_gpu_backend *g, cria_gpu_product *p)
{
    p->wide = floats(g, 8);
    p->narrow = floats(g, 2);
}
