/* Chooses each kernel's shader and tiles, has the driver compile it, and keeps the driver's cache
 * on disk. The file is the driver's own bytes, which carry its version, and then their XXH3 hash,
 * since drivers do not survive a damaged cache. Failing to read or write it only costs time. */
#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "backend/gpu/records/common.h"
#include "backend/vulkan/device.h"
#include "base/folder.h"

enum {
    CONSTANTS = 10,
    FEW = 8,        /* Items in a row group of product_few.comp, */
    FEW_UNTIL = 16, /* which serves batches of up to this many tokens. */
    MANY = 64,      /* Items in a row group of product_many.comp, */
    HEIGHT = 128,   /* and the rows of weights that meet them. */
};

/* A shader by name, with its specialization constants, which are numbered from 0. */
typedef struct specialized {
    const char *name;
    uint32_t constants[CONSTANTS];
    bool full_subgroups;
} specialized;

static void name_cache(cria_buffer *path, const cria_gpu_device *d, const char *folder)
{
    const VkPhysicalDeviceProperties *p = &d->traits.properties;
    const uint64_t driver =
        XXH3_64bits_withSeed(p->pipelineCacheUUID, VK_UUID_SIZE, p->driverVersion);
    cria_buffer_printf(path, "%s/%04x-%04x-%016" PRIx64 ".v1", folder, p->vendorID, p->deviceID,
                       driver);
}

void cria_vulkan_load_kernels(cria_gpu_device *d, const char *folder)
{
    if (!folder) return;
    cria_buffer path = {0};
    cria_file file = {0};
    VkPipelineCacheCreateInfo info = {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO};
    uint64_t hash;
    name_cache(&path, d, folder);
    if (!path.failed && cria_file_open(&file, path.data, NULL) == CRIA_OK &&
        file.size > sizeof hash) {
        const size_t size = file.size - sizeof hash;
        memcpy(&hash, file.data + size, sizeof hash);
        d->cached_size = info.initialDataSize = hash == XXH3_64bits(file.data, size) ? size : 0;
        info.pInitialData = file.data;
    }
    if (d->vk.CreatePipelineCache(d->device, &info, NULL, &d->cache) != VK_SUCCESS)
        d->cache = VK_NULL_HANDLE;
    cria_file_close(&file);
    cria_buffer_free(&path);
}

void cria_vulkan_save_kernels(cria_gpu_device *d, const char *folder)
{
    size_t size = 0;
    if (!d->cache || d->vk.GetPipelineCacheData(d->device, d->cache, &size, NULL) != VK_SUCCESS ||
        size == d->cached_size)
        return;
    cria_buffer path = {0};
    uint64_t hash;
    char *bytes = cria_alloc(size + sizeof hash, 1);
    name_cache(&path, d, folder);
    if (bytes && !path.failed &&
        d->vk.GetPipelineCacheData(d->device, d->cache, &size, bytes) == VK_SUCCESS &&
        cria_make_folders(folder, NULL) == CRIA_OK) {
        hash = XXH3_64bits(bytes, size);
        memcpy(bytes + size, &hash, sizeof hash);
        (void)cria_write_file(path.data, bytes, size + sizeof hash, NULL);
    }
    cria_free(bytes);
    cria_buffer_free(&path);
}

uint64_t cria_vulkan_hash_kernels(uint64_t seed)
{
    for (const cria_shader *shader = cria_shaders; shader->name; shader++)
        seed = XXH3_64bits_withSeed(shader->words, shader->size, seed);
    return seed;
}

cria_tiling cria_vulkan_tiling(const cria_type_info *type, uint32_t matrices, bool experts,
                               cria_batch_size size)
{
    if (size == CRIA_ONE) return (cria_tiling){GPU_TILE, 1, 1};
    if (size == CRIA_FEW) return (cria_tiling){GPU_TILE, FEW, FEW_UNTIL};
    /* Q2_K, with two scales and two offsets to a unit, would spill registers with MANY. */
    const bool smaller = experts || type->type == CRIA_Q2_K;
    return (cria_tiling){HEIGHT / matrices, smaller ? CRIA_VULKAN_EXPERT_ITEMS : MANY, INT32_MAX};
}

static specialized choose_product(const cria_vulkan_traits *p, const uint32_t *constants)
{
    static const char *const names[2][2] = {{"product_few", "product_few_dot"},
                                            {"product_many", "product_many_dot"}};
    const cria_type_info *type = cria_type_find(constants[0]);
    const uint32_t matrices = constants[1], items = constants[2];
    const bool codes = type->form != CRIA_FORM_FLOAT, halves = type->group < (int)GPU_UNIT;
    const bool cooperative = p->matrices.m && items > FEW && codes && !halves;
    return (specialized){cooperative ? "product_matrices"
                                     : names[items > FEW][p->integer_dot && codes],
                         {type->type, halves, type->has_offset, matrices, items, HEIGHT,
                          p->matrices.m, p->matrices.n, p->matrices.k, p->subgroup_size},
                         cooperative};
}

int cria_vulkan_compile(cria_gpu_device *d, const cria_variant *variant, cria_kernel *out)
{
    const cria_vulkan *vk = &d->vk;
    specialized chosen = {variant->name};
    memcpy(chosen.constants, variant->constants, sizeof variant->constants);
    if (strcmp(variant->name, "product") == 0)
        chosen = choose_product(&d->traits, variant->constants);
    const cria_shader *shader = cria_shaders;
    while (shader->name && strcmp(shader->name, chosen.name) != 0) shader++;
    if (!shader->name) return VK_ERROR_FEATURE_NOT_PRESENT;

    VkSpecializationMapEntry entries[CONSTANTS];
    for (uint32_t i = 0; i < CONSTANTS; i++) entries[i] = (VkSpecializationMapEntry){i, 4 * i, 4};
    const VkSpecializationInfo constants = {CONSTANTS, entries, sizeof chosen.constants,
                                            chosen.constants};
    const VkShaderModuleCreateInfo code = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                           .codeSize = shader->size, .pCode = shader->words};
    VkComputePipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .flags = chosen.full_subgroups
                               ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
                               : 0,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT, .pName = "main",
                  .pSpecializationInfo = &constants},
        .layout = d->layout,
    };
    VkPipeline pipeline = VK_NULL_HANDLE;
    CRIA_VULKAN_TRY(vk->CreateShaderModule(d->device, &code, NULL, &info.stage.module));
    const int result = vk->CreateComputePipelines(d->device, d->cache, 1, &info, NULL, &pipeline);
    vk->DestroyShaderModule(d->device, info.stage.module, NULL);
    *out = (cria_kernel)pipeline;
    return result;
}

void cria_vulkan_release_kernel(cria_gpu_device *d, cria_kernel kernel)
{
    d->vk.DestroyPipeline(d->device, (VkPipeline)kernel, NULL);
}
