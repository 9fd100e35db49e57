/* Gives each form of product its kernels. Half floats on the matrix units have one for any batch,
 * since only those units can repeat their own roundings. */
#include "backend/vulkan/products.h"

enum {
    THREADS = 256,
    NARROW_LINES = 32, /* Long steps of few lines keep the most weights under way. */
    NARROW_ITEMS = 16,
    WIDE_LINES = 128,
    WIDEST_MEMORY = 40 << 10, /* What a group of GPU_WIDEST items shares. */
};

static bool multiplies_halves(const cria_device *device, cria_type type)
{
    return (type == CRIA_F16 || type == CRIA_BF16) && device->f16_matrices.m;
}

static bool has_halves(const gpu_product *job)
{
    return job->inputs.form == GPU_FORM_F16 || job->inputs.form == GPU_FORM_BF16;
}

static cria_gpu_shape halves(cria_gpu_backend *g, const gpu_product *job, u32 lines, u32 items)
{
    return (cria_gpu_shape){
        CRIA_KERNEL(g, halves_matrices, THREADS, lines, items, job->type, THREADS / lines), items,
        lines / GPU_TILE};
}

static void prepare_few(cria_gpu_backend *g, cria_gpu_product *p)
{
    p->needs_staging = has_halves(&p->job);
    if (has_halves(&p->job)) p->few = halves(g, &p->job, NARROW_LINES, NARROW_ITEMS).kernel;
    else cria_vulkan_prepare_few(g, p);
}

static void shape_few(const cria_device *device, gpu_product *job)
{
    if (has_halves(job)) job->tiles = NARROW_LINES / GPU_TILE;
    else cria_vulkan_shape_few(device, job);
}

/* As with the tiles, Intel's threads lack the registers for the widest shape, and a software driver
 * lacks the time to compile a wide one. */
static void prepare_halves(cria_gpu_backend *g, cria_gpu_product *p)
{
    const cria_device *device = &g->gpu.info;
    const bool roomy =
        device->shared_memory >= WIDEST_MEMORY && device->vendor != CRIA_VENDOR_INTEL;
    p->wide = p->narrow = halves(g, &p->job, NARROW_LINES, NARROW_ITEMS);
    if (device->kind != CRIA_DEVICE_SOFTWARE && g->options.max_tokens > NARROW_ITEMS)
        p->wide = halves(g, &p->job, WIDE_LINES, roomy ? GPU_WIDEST : GPU_WIDEST / 2);
}

static void prepare_many(cria_gpu_backend *g, cria_gpu_product *p)
{
    if (p->job.inputs.form == GPU_FORM_FLOATS) cria_vulkan_prepare_floats(g, p);
    else if (has_halves(&p->job)) prepare_halves(g, p);
    else cria_vulkan_prepare_tiles(g, p);
}

const cria_product_calls cria_vulkan_products = {multiplies_halves, prepare_few, prepare_many,
                                                 shape_few};
