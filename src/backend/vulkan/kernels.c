/* Chooses each kernel's shader, has the driver compile it, and keeps the driver's cache
 * on disk. The file is the driver's own bytes, which carry its version, and then their XXH3 hash,
 * since drivers do not survive a damaged cache. Failing to read or write it only costs time. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#include "backend/vulkan/device.h"
#include "base/folder.h"

enum { FIRST_DEVICE_CONSTANT = 16 }; /* In machine.glsl. */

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
    for (const cria_shader *shader = cria_shaders; shader->name; shader++) {
        seed = XXH3_64bits_withSeed(shader->full.words, shader->full.size, seed);
        seed = XXH3_64bits_withSeed(shader->plain.words, shader->plain.size, seed);
    }
    return seed;
}

/* The one with the longest name that is all of the variant's, or all before an underscore. */
static const cria_shader *find_shader(const char *variant)
{
    const cria_shader *found = NULL;
    for (const cria_shader *shader = cria_shaders; shader->name; shader++) {
        const size_t length = strlen(shader->name);
        if (strncmp(variant, shader->name, length) == 0 &&
            (!variant[length] || variant[length] == '_') &&
            (!found || length > strlen(found->name)))
            found = shader;
    }
    return found;
}

/* 1 for the plain build. */
static uint32_t choose_lanes(const cria_gpu_device *d, const cria_variant *variant)
{
    if (variant->plain || d->info.plain_kernels || d->info.lanes == 1) return 1;
    if (variant->lanes >= d->traits.fewest_lanes && variant->lanes <= d->traits.most_lanes)
        return variant->lanes;
    return d->info.lanes;
}

static int create_pipeline(cria_gpu_device *d, VkShaderModule module, const cria_variant *variant,
                           uint32_t lanes, VkPipeline *out)
{
    const cria_matrix_shape bytes = d->info.int8_matrices, halves = d->info.f16_matrices;
    const bool fuses = d->traits.floats.fusing != CRIA_FUSING_EMULATED,
               keeps_halves = d->traits.floats.denormals & 16;
    uint32_t values[] = {[FIRST_DEVICE_CONSTANT] = lanes,
                         fuses,
                         keeps_halves,
                         bytes.m,
                         bytes.n,
                         bytes.k,
                         halves.m,
                         halves.n,
                         halves.k};
    VkSpecializationMapEntry entries[CRIA_COUNT(values)];
    memcpy(values, variant->constants, sizeof variant->constants);
    for (uint32_t i = 0; i < CRIA_COUNT(values); i++)
        entries[i] = (VkSpecializationMapEntry){i, 4 * i, 4};
    const VkSpecializationInfo constants = {CRIA_COUNT(values), entries, sizeof values, values};
    const VkPipelineShaderStageRequiredSubgroupSizeCreateInfo width = {
        VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO, NULL, lanes};
    const bool full = lanes > 1, asks = full && d->traits.fewest_lanes < d->traits.most_lanes;
    const VkComputePipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, asks ? &width : NULL,
                  full ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT : 0,
                  VK_SHADER_STAGE_COMPUTE_BIT, module, "main", &constants},
        .layout = d->layout,
    };
    return d->vk.CreateComputePipelines(d->device, d->cache, 1, &info, NULL, out);
}

static void name_module(cria_gpu_device *d, VkShaderModule module, const char *variant, bool plain)
{
    char name[64];
    (void)snprintf(name, sizeof name, "%s%s", variant, plain ? "_plain" : "");
    const VkDebugUtilsObjectNameInfoEXT info = {VK_STRUCTURE_TYPE_DEBUG_UTILS_OBJECT_NAME_INFO_EXT,
                                                NULL, VK_OBJECT_TYPE_SHADER_MODULE,
                                                (uint64_t)module, name};
    if (d->vk.name_object) d->vk.name_object(d->device, &info);
}

static int make_pipeline(cria_gpu_device *d, const cria_variant *variant, VkPipeline *out)
{
    *out = VK_NULL_HANDLE;
    const cria_shader *shader = find_shader(variant->name);
    if (!shader) return VK_ERROR_FEATURE_NOT_PRESENT;
    const uint32_t lanes = choose_lanes(d, variant);
    const cria_spirv built = lanes > 1 ? shader->full : shader->plain;
    if (!built.words) return VK_ERROR_FEATURE_NOT_PRESENT;

    cria_buffer code = {0};
    cria_spirv_amend(&code, built, &d->traits.floats);
    const VkShaderModuleCreateInfo info = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                           .codeSize = code.size, .pCode = (void *)code.data};
    VkShaderModule module;
    int result = code.failed ? VK_ERROR_OUT_OF_HOST_MEMORY
                             : d->vk.CreateShaderModule(d->device, &info, NULL, &module);
    cria_buffer_free(&code);
    if (result != VK_SUCCESS) return result;
    name_module(d, module, variant->name, lanes == 1);
    result = create_pipeline(d, module, variant, lanes, out);
    d->vk.DestroyShaderModule(d->device, module, NULL);
    return result;
}

int cria_vulkan_compile(cria_gpu_device *d, const cria_variant *variant, cria_code *out)
{
    cria_code code = *out = cria_alloc(1, sizeof *code);
    if (!code) return VK_ERROR_OUT_OF_HOST_MEMORY;
    code->speed = cria_first_speed(d->info.kind);
    return make_pipeline(d, variant, &code->pipeline);
}

void cria_vulkan_release_kernel(cria_gpu_device *d, cria_code code)
{
    if (code) d->vk.DestroyPipeline(d->device, code->pipeline, NULL);
    cria_free(code);
}
