/* The driver: lists, opens and closes devices. */
#include "backend/vulkan/device.h"
#include "backend/vulkan/features.h"
#include "backend/vulkan/products.h"
#include "base/os/system.h"

enum { ROW_THREADS = 256 }; /* As in shaders/jobs/worker.glsl. */

static cria_status list(cria_gpus *found, cria_error *err)
{
    cria_vulkan vk;
    const cria_status status = cria_vulkan_open(&vk, err);
    found->count = (int)vk.n_physical;
    for (int i = 0; i < found->count; i++)
        cria_vulkan_describe(&vk, i, &found->list[i], &(cria_vulkan_traits){0});
    return status;
}

static int create_device(cria_gpu_device *d, VkPhysicalDevice physical)
{
    cria_vulkan_features features;
    cria_vulkan_find_features(&features, &d->vk, physical);
    VkDeviceQueueCreateInfo queues[CRIA_VULKAN_QUEUES];
    const uint32_t families = cria_vulkan_choose_queues(d, physical, queues);
    if (!families) return VK_ERROR_FEATURE_NOT_PRESENT;
    const VkDeviceCreateInfo info = {
        VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        &features.core,
        .queueCreateInfoCount = families,
        .pQueueCreateInfos = queues,
        .enabledExtensionCount = features.n_extensions,
        .ppEnabledExtensionNames = features.extensions,
    };
    VkDevice device;
    CRIA_GPU_TRY(d->vk.CreateDevice(physical, &info, NULL, &device));
    d->device = device;
    const VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(cria_vulkan_push)};
    const VkPipelineLayoutCreateInfo layout = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                               .pushConstantRangeCount = 1,
                                               .pPushConstantRanges = &range};
    return d->vk.CreatePipelineLayout(device, &layout, NULL, &d->layout);
}

static int open_device(cria_gpu_device **out, cria_grid *largest, const cria_device *info,
                       const char *kernel_folder)
{
    cria_gpu_device *d = *out = cria_alloc(1, sizeof *d);
    if (!d) return VK_ERROR_OUT_OF_HOST_MEMORY;
    cria_mutex_init(&d->listing);
    cria_mutex_init(&d->stream.queueing);
    cria_mutex_init(&d->stream.reading);
    if (cria_vulkan_open(&d->vk, NULL) != CRIA_OK) return VK_ERROR_INITIALIZATION_FAILED;
    cria_vulkan_describe(&d->vk, info->number, &(cria_device){0}, &d->traits);
    d->info = *info;
    *largest = (cria_grid){INT32_MAX, UINT16_MAX, UINT16_MAX}; /* commands.c cuts it up. */
    CRIA_GPU_TRY(create_device(d, d->vk.physical[info->number]));
    cria_vulkan_load_kernels(d, kernel_folder);
    return cria_vulkan_open_stream(d);
}

static void close_device(cria_gpu_device *d)
{
    const cria_vulkan *vk = &d->vk;
    if (d->device) {
        cria_vulkan_close_stream(d);
        cria_vulkan_release_all(d);
        vk->DestroyPipelineCache(d->device, d->cache, NULL);
        vk->DestroyPipelineLayout(d->device, d->layout, NULL);
        vk->DestroyDevice(d->device, NULL);
    }
    cria_mutex_destroy(&d->listing);
    cria_mutex_destroy(&d->stream.queueing);
    cria_mutex_destroy(&d->stream.reading);
    cria_free(d);
}

static cria_fault explain(const cria_gpu_device *d, int code)
{
    (void)d;
    if (code == VK_ERROR_OUT_OF_HOST_MEMORY || code == VK_ERROR_OUT_OF_DEVICE_MEMORY)
        return (cria_fault){CRIA_FAULT_NO_MEMORY};
    return (cria_fault){code == VK_ERROR_DEVICE_LOST ? CRIA_FAULT_LOST : CRIA_FAULT_OTHER};
}

static const cria_gpu_calls calls = {
    .isa = "vulkan",
    .row_threads = ROW_THREADS,
    .whole_heads = true,
    .has_peak_kernels = true,
    .explain = explain,
    .queues = &cria_vulkan_queues,
    .products = &cria_vulkan_products,
    .attention = &cria_vulkan_attention,
    .open = open_device,
    .close = close_device,
    .allocate = cria_vulkan_allocate,
    .allocate_staging = cria_vulkan_allocate_staging,
    .release = cria_vulkan_release,
    .compile = cria_vulkan_compile,
    .release_kernel = cria_vulkan_release_kernel,
    .save_kernels = cria_vulkan_save_kernels,
    .launch = cria_vulkan_launch,
    .replay = cria_vulkan_replay,
    .copy = cria_vulkan_copy,
    .clear = cria_vulkan_clear,
    .submit = cria_vulkan_submit,
    .wait = cria_vulkan_wait,
    .capture = cria_vulkan_capture,
    .is_stale = cria_vulkan_is_stale,
    .forget = cria_vulkan_forget,
};

const cria_driver cria_vulkan_driver = {"Vulkan",
                                        cria_may_have_gpu,
                                        list,
                                        cria_gpu_supports,
                                        cria_gpu_measure,
                                        cria_gpu_backend_open,
                                        &calls,
                                        .hash_kernels = cria_vulkan_hash_kernels,
                                        .revision = 1,
                                        .compiles_late = true,
                                        .shares_experts = true};
