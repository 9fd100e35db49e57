/* The variants and shapes of the kernels for many tokens. */
#include "backend/vulkan/products.h"

static bool multiplies_halves(const cria_device *device, cria_type type)
{
    (void)device;
    (void)type;
    return false;
}

static void prepare_many(cria_gpu_backend *g, cria_gpu_product *p)
{
    if (p->job.inputs.form == GPU_FORM_FLOATS) cria_vulkan_prepare_floats(g, p);
}

const cria_product_calls cria_vulkan_products = {multiplies_halves, cria_vulkan_prepare_few,
                                                 prepare_many, cria_vulkan_shape_few};
