/* The driver: lists, opens and closes devices. */
#include "backend/vulkan/device.h"
#include "backend/vulkan/features.h"
#include "backend/vulkan/products.h"
#include "base/os/system.h"

enum { QUEUE_FAMILIES = 32 };

static cria_status list(cria_gpus *found, cria_error *err)
{
    cria_vulkan vk;
    const cria_status status = cria_vulkan_open(&vk, err);
    found->count = (int)vk.n_physical;
    for (int i = 0; i < found->count; i++)
        cria_vulkan_describe(&vk, i, &found->list[i], &(cria_vulkan_traits){0});
    cria_vulkan_close(&vk);
    return status;
}

/* A queue without graphics, if there is one, leaves the desktop free to draw. */
static int choose_family(const cria_vulkan *vk, VkPhysicalDevice physical)
{
    VkQueueFamilyProperties families[QUEUE_FAMILIES];
    uint32_t count = QUEUE_FAMILIES;
    vk->GetPhysicalDeviceQueueFamilyProperties(physical, &count, families);
    int chosen = -1;
    for (int i = 0; i < (int)count; i++) {
        if (!(families[i].queueFlags & VK_QUEUE_COMPUTE_BIT)) continue;
        if (!(families[i].queueFlags & VK_QUEUE_GRAPHICS_BIT)) return i;
        if (chosen < 0) chosen = i;
    }
    return chosen;
}

static int create_device(cria_gpu_device *d, VkPhysicalDevice physical, uint32_t family)
{
    cria_vulkan_features features;
    cria_vulkan_find_features(&features, &d->vk, physical);
    const VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                           .queueFamilyIndex = family, .queueCount = 1,
                                           .pQueuePriorities = &(float){1}};
    const VkDeviceCreateInfo info = {
        VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        &features.core,
        .queueCreateInfoCount = 1,
        .pQueueCreateInfos = &queue,
        .enabledExtensionCount = features.n_extensions,
        .ppEnabledExtensionNames = features.extensions,
    };
    VkDevice device;
    CRIA_VULKAN_TRY(d->vk.CreateDevice(physical, &info, NULL, &device));
    d->device = device;
    const VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof(cria_address)};
    const VkPipelineLayoutCreateInfo layout = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                               .pushConstantRangeCount = 1,
                                               .pPushConstantRanges = &range};
    return d->vk.CreatePipelineLayout(device, &layout, NULL, &d->layout);
}

static int create_stream(cria_gpu_device *d, uint32_t family)
{
    const cria_vulkan *vk = &d->vk;
    const VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                          .queueFamilyIndex = family};
    vk->GetDeviceQueue(d->device, family, 0, &d->queue);
    CRIA_VULKAN_TRY(vk->CreateCommandPool(d->device, &pool, NULL, &d->pool));
    const VkCommandBufferAllocateInfo buffers = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                                 .commandPool = d->pool, .commandBufferCount = 2};
    const VkFenceCreateInfo fence = {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    CRIA_VULKAN_TRY(vk->AllocateCommandBuffers(d->device, &buffers, d->commands));
    CRIA_VULKAN_TRY(vk->CreateFence(d->device, &fence, NULL, &d->fences[0]));
    return vk->CreateFence(d->device, &fence, NULL, &d->fences[1]);
}

static int open_device(cria_gpu_device **out, cria_grid *largest, const cria_device *info,
                       const char *kernel_folder)
{
    cria_gpu_device *d = *out = cria_alloc(1, sizeof *d);
    if (!d) return VK_ERROR_OUT_OF_HOST_MEMORY;
    if (cria_vulkan_open(&d->vk, NULL) != CRIA_OK) return VK_ERROR_INITIALIZATION_FAILED;
    if (info->number >= (int)d->vk.n_physical) return VK_ERROR_DEVICE_LOST;
    cria_vulkan_describe(&d->vk, info->number, &(cria_device){0}, &d->traits);
    d->info = *info;
    const uint32_t *most = d->traits.properties.limits.maxComputeWorkGroupCount;
    *largest = (cria_grid){most[0], most[1], most[2]};

    VkPhysicalDevice physical = d->vk.physical[info->number];
    const int family = choose_family(&d->vk, physical);
    if (family < 0) return VK_ERROR_FEATURE_NOT_PRESENT;
    CRIA_VULKAN_TRY(create_device(d, physical, (uint32_t)family));
    cria_vulkan_load_kernels(d, kernel_folder);
    return create_stream(d, (uint32_t)family);
}

static void close_device(cria_gpu_device *d)
{
    const cria_vulkan *vk = &d->vk;
    if (d->device) {
        vk->DeviceWaitIdle(d->device);
        vk->DestroyCommandPool(d->device, d->pool, NULL);
        for (int i = 0; i < 2; i++) vk->DestroyFence(d->device, d->fences[i], NULL);
        while (d->n_allocations) cria_vulkan_release(d, d->allocations[0].address);
        vk->DestroyPipelineCache(d->device, d->cache, NULL);
        vk->DestroyPipelineLayout(d->device, d->layout, NULL);
        vk->DestroyDevice(d->device, NULL);
    }
    cria_vulkan_close(&d->vk);
    cria_free(d->allocations);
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
    .explain = explain,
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
    .barrier = cria_vulkan_barrier,
    .dispatch = cria_vulkan_dispatch,
    .copy = cria_vulkan_copy,
    .clear = cria_vulkan_clear,
    .submit = cria_vulkan_submit,
    .wait = cria_vulkan_wait,
};

const cria_driver cria_vulkan_driver = {
    "Vulkan",         cria_may_have_gpu,     list,   cria_gpu_supports,
    cria_gpu_measure, cria_gpu_backend_open, &calls, .hash_kernels = cria_vulkan_hash_kernels};
