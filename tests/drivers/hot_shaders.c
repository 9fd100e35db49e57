/* Has the first Vulkan device compile the shaders that a step spends its time in, naming each on
 * stderr first, where a driver that was asked to prints its statistics. Nothing is run. */
#include <stdio.h>

#include "backend/gpu/op/product.h"

static cria_gpu gpu;

static void compile(const char *name, cria_variant variant)
{
    const size_t known = gpu.n_compiled;
    fprintf(stderr, "shader %s %s", variant.shader->name, name);
    for (int i = 0; i < CRIA_GPU_CONSTANTS; i++) fprintf(stderr, " %u", variant.constants[i]);
    fputc('\n', stderr);
    cria_gpu_kernel(&gpu, variant);
    if (gpu.n_compiled == known) fputs("as above\n", stderr);
}

static void compile_products(const cria_type_info *type)
{
    const uint32_t lots[] = {1, CRIA_FEW, cria_vk_large_lot(type, true),
                             cria_vk_large_lot(type, false)};
    for (uint32_t matrices = 1; matrices <= 2; matrices++)
        for (size_t i = 0; i < CRIA_COUNT(lots); i++)
            compile(type->name, cria_vk_product_variant(&gpu, type, matrices, lots[i]));
}

int main(int argc, char **argv)
{
    cria_device devices[CRIA_MAX_DEVICES];
    int count;
    if (cria_vulkan_devices(devices, &count, NULL) != CRIA_OK || count == 0) return 1;
    cria_gpu_open(&gpu, &devices[0]);
    if (gpu.layout) gpu.status = CRIA_OK; /* One that pretends has no fences, and needs none. */

    for (int i = 1; i < argc; i++) {
        const cria_type_info *type = cria_type_named(argv[i]);
        if (!type) return 2;
        compile_products(type);
        for (uint32_t queries = 4; type->encode && type->block <= 32 && queries <= 16; queries *= 4)
            compile(type->name,
                    (cria_variant){&cria_shader_attention, {type->type, type->type, queries}});
    }
    compile("f16", (cria_variant){&cria_shader_select_score, {CRIA_F16, 16}});
    compile("128", (cria_variant){&cria_shader_delta, {32, 8}});
    if (gpu.status != CRIA_OK) fprintf(stderr, "%s\n", gpu.error.message);
    return gpu.status !=
           CRIA_OK; /* Closing waits for the device, which crashes one that pretends. */
}
