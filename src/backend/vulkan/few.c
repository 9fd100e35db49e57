/* The variants and shapes of the kernels "few" and "floats". */
#include "backend/vulkan/products.h"

enum {
    SLOTS = 16, /* The slices of tiles in a round, and the most tiles times items. */
    MOST_TILES = 4,
    PLENTY = 32, /* Groups for each multiprocessor: some waves of them, even when halved. */
};

/* Its constants are the set of the plan's types that are as plain as its own, so that all their
 * jobs share one pipeline. */
void cria_vulkan_prepare_few(cria_gpu_backend *g, cria_gpu_product *p)
{
    const cria_device *device = &g->gpu.info;
    cria_variant few = {"few", .plain = cria_product_is_plain(device, p->job.type)};
    for (const cria_op *op = g->plan->ops; op < g->plan->ops + g->plan->n_ops; op++) {
        const cria_matrix *matrices[CRIA_OP_OUTPUTS];
        for (int m = cria_op_matrices(op, matrices); m-- > 0;) {
            const cria_type type = matrices[m]->tensor->type->type;
            if (cria_product_is_plain(device, type) == few.plain)
                few.constants[type / 32] |= 1u << type % 32;
        }
    }
    p->few = cria_gpu_kernel(&g->gpu, few);
}

/* Small groups have the most bytes under way and end together. So a group gets more tiles only if
 * it must, if its rows are too short for all its threads, or to share the staging of its inputs. */
void cria_vulkan_shape_few(const cria_device *device, gpu_product *job)
{
    const bool crowded = job->width > 4 && job->inputs.form != GPU_FORM_FLOATS; /* Its inputs. */
    job->tiles = job->paired || crowded ? 2 : 1;
    while (job->tiles < MOST_TILES && 2 * job->tiles * job->width <= SLOTS &&
           (2 * job->tiles * job->inputs.pieces <= SLOTS ||
            cria_gpu_product_groups(job) >= PLENTY * (uint64_t)device->multiprocessors))
        job->tiles *= 2;
}

/* A Radeon's FMAs reach their full rate only in subgroups of 64, which suits the wide shape. */
static cria_gpu_shape floats(cria_gpu_backend *g, u32 tiles, u32 type, uint8_t lanes)
{
    const cria_variant variant = {"floats", {tiles, type}, .lanes = lanes};
    return (cria_gpu_shape){cria_gpu_kernel(&g->gpu, variant), 8 * tiles, tiles};
}

void cria_vulkan_prepare_floats(cria_gpu_backend *g, cria_gpu_product *p)
{
    p->wide = floats(g, 8, p->job.type, 64);
    p->narrow = floats(g, 2, p->job.type, 0);
}
