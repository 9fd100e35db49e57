/* Has the driver compile each variant of a shader once, and keeps its cache on disk. The file is
 * the driver's own bytes, which carry its version, and then their XXH3 hash, since drivers do not
 * survive a damaged cache. Failing to read or write it only costs time. */
#include <inttypes.h>
#include <string.h>
#include <xxhash.h>

#include "backend/vulkan/gpu.h"
#include "base/file.h"

static void name_cache(cria_buffer *path, const cria_gpu *gpu, const char *folder)
{
    const VkPhysicalDeviceProperties *p = &gpu->properties;
    const uint64_t driver =
        XXH3_64bits_withSeed(p->pipelineCacheUUID, VK_UUID_SIZE, p->driverVersion);
    cria_buffer_printf(path, "%s/%04x-%04x-%016" PRIx64 ".v1", folder, p->vendorID, p->deviceID,
                       driver);
}

void cria_gpu_load_kernels(cria_gpu *gpu, const char *folder)
{
    if (!cria_gpu_works(gpu) || !folder) return;
    cria_buffer path = {0};
    cria_file file = {0};
    VkPipelineCacheCreateInfo info = {VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO};
    uint64_t hash;
    name_cache(&path, gpu, folder);
    if (!path.failed && cria_file_open(&file, path.data, NULL) == CRIA_OK &&
        file.size > sizeof hash) {
        const size_t size = file.size - sizeof hash;
        memcpy(&hash, file.data + size, sizeof hash);
        gpu->cached_size = info.initialDataSize = hash == XXH3_64bits(file.data, size) ? size : 0;
        info.pInitialData = file.data;
    }
    if (gpu->vk.CreatePipelineCache(gpu->device, &info, NULL, &gpu->cache) != VK_SUCCESS)
        gpu->cache = VK_NULL_HANDLE;
    cria_file_close(&file);
    cria_buffer_free(&path);
}

void cria_gpu_save_kernels(cria_gpu *gpu, const char *folder)
{
    size_t size = 0;
    if (!cria_gpu_works(gpu) || !gpu->cache ||
        gpu->vk.GetPipelineCacheData(gpu->device, gpu->cache, &size, NULL) != VK_SUCCESS ||
        size == gpu->cached_size)
        return;
    cria_buffer path = {0};
    uint64_t hash;
    char *bytes = cria_alloc(size + sizeof hash, 1);
    name_cache(&path, gpu, folder);
    if (bytes && !path.failed &&
        gpu->vk.GetPipelineCacheData(gpu->device, gpu->cache, &size, bytes) == VK_SUCCESS &&
        cria_make_folders(folder, NULL) == CRIA_OK) {
        hash = XXH3_64bits(bytes, size);
        memcpy(bytes + size, &hash, sizeof hash);
        (void)cria_write_file(path.data, bytes, size + sizeof hash, NULL);
    }
    cria_free(bytes);
    cria_buffer_free(&path);
}

static cria_kernel compile(cria_gpu *gpu, const cria_variant *variant)
{
    const cria_loader *vk = &gpu->vk;
    VkSpecializationMapEntry entries[CRIA_GPU_CONSTANTS];
    for (uint32_t i = 0; i < CRIA_GPU_CONSTANTS; i++)
        entries[i] = (VkSpecializationMapEntry){i, 4 * i, 4};
    const VkSpecializationInfo constants = {CRIA_GPU_CONSTANTS, entries, sizeof variant->constants,
                                            variant->constants};
    const VkShaderModuleCreateInfo code = {VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
                                           .codeSize = variant->shader->size,
                                           .pCode = variant->shader->words};
    VkComputePipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .flags = variant->full_subgroups
                               ? VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT
                               : 0,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT, .pName = "main",
                  .pSpecializationInfo = &constants},
        .layout = gpu->layout,
    };
    cria_kernel kernel = VK_NULL_HANDLE;
    VkResult result = vk->CreateShaderModule(gpu->device, &code, NULL, &info.stage.module);
    if (result == VK_SUCCESS) {
        result = vk->CreateComputePipelines(gpu->device, gpu->cache, 1, &info, NULL, &kernel);
        vk->DestroyShaderModule(gpu->device, info.stage.module, NULL);
    }
    if (!cria_gpu_check(gpu, result, "compile it"))
        cria_error_prefix(&gpu->error, "shader %s: ", variant->shader->name);
    return kernel;
}

cria_kernel cria_gpu_kernel(cria_gpu *gpu, cria_variant variant)
{
    if (!cria_gpu_works(gpu)) return VK_NULL_HANDLE;
    for (const struct cria_compiled *c = gpu->compiled; c < gpu->compiled + gpu->n_compiled; c++)
        if (c->variant.shader == variant.shader &&
            memcmp(c->variant.constants, variant.constants, sizeof variant.constants) == 0)
            return c->kernel;
    if (!cria_gpu_got(gpu, cria_grow(&gpu->compiled, &gpu->compiled_capacity, gpu->n_compiled + 1,
                                     sizeof *gpu->compiled)))
        return VK_NULL_HANDLE;
    gpu->compiled[gpu->n_compiled] = (struct cria_compiled){variant, compile(gpu, &variant)};
    return gpu->compiled[gpu->n_compiled++].kernel;
}
