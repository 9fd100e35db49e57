/* Opens and closes a device, and words its failures. */
#include <stdarg.h>
#include <stdio.h>

#include "backend/vulkan/gpu.h"

enum { ARGUMENT_BYTES = 128, QUEUE_FAMILIES = 32 };

void cria_gpu_fail(cria_gpu *gpu, cria_status status, const char *format, ...)
{
    if (gpu->status != CRIA_OK) return;
    gpu->status = status;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(gpu->error.message, sizeof gpu->error.message, format, arguments);
    va_end(arguments);
}

bool cria_gpu_check(cria_gpu *gpu, VkResult result, const char *doing)
{
    const char *name = gpu->info.name;
    if (result == VK_ERROR_DEVICE_LOST)
        cria_gpu_fail(gpu, CRIA_IO,
                      "%s was lost, as happens after a suspend, a driver's reset or a time-out; "
                      "start cria again, with a lower -ub if it recurs",
                      name);
    else if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY)
        cria_gpu_fail(gpu, CRIA_NO_MEMORY,
                      "%s has no memory to %s; close what else uses it, or lower -ngl, -c or -ub",
                      name, doing);
    else if (result < VK_SUCCESS)
        cria_gpu_fail(gpu, CRIA_IO,
                      "%s cannot %s (Vulkan error %d); update its driver, or use -dev none", name,
                      doing, result);
    return gpu->status == CRIA_OK;
}

bool cria_gpu_got(cria_gpu *gpu, bool host_memory)
{
    if (!host_memory && gpu->status == CRIA_OK) gpu->status = cria_fail_memory(&gpu->error);
    return host_memory;
}

cria_status cria_gpu_status(const cria_gpu *gpu, cria_error *err)
{
    if (gpu->status != CRIA_OK && err) *err = gpu->error;
    return gpu->status;
}

/* A queue without graphics, if there is one, leaves the desktop free to draw. */
static int choose_family(const cria_loader *vk, VkPhysicalDevice physical)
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

static void read_properties(cria_gpu *gpu, VkPhysicalDevice physical)
{
    VkPhysicalDeviceVulkan11Properties v11 = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
    VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &v11};
    VkPhysicalDeviceMemoryProperties2 memory = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
    gpu->vk.GetPhysicalDeviceProperties2(physical, &all);
    gpu->vk.GetPhysicalDeviceMemoryProperties2(physical, &memory);
    gpu->properties = all.properties;
    gpu->memory = memory.memoryProperties;
    gpu->largest_allocation = v11.maxMemoryAllocationSize;
}

static bool create_device(cria_gpu *gpu, VkPhysicalDevice physical, uint32_t family)
{
    VkPhysicalDeviceShaderIntegerDotProductFeatures dot = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES,
        .shaderIntegerDotProduct = true};
    VkPhysicalDeviceVulkan12Features v12 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                            gpu->info.integer_dot ? &dot : NULL,
                                            .bufferDeviceAddress = true};
    const VkPhysicalDeviceVulkan11Features v11 = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &v12,
        .storageBuffer16BitAccess = true};
    const char *extensions[3] = {VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME};
    uint32_t n_extensions = gpu->info.integer_dot;
#ifdef CRIA_COOPERATIVE_MATRICES
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR, v12.pNext,
        .cooperativeMatrix = true};
    VkPhysicalDeviceSubgroupSizeControlFeatures subgroups = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES, &matrices,
        .computeFullSubgroups = true};
    if (gpu->info.patch.m) {
        v12.pNext = &subgroups;
        /* With that model on, the other shaders' atomics need its device scope. */
        v12.shaderInt8 = v12.vulkanMemoryModel = v12.vulkanMemoryModelDeviceScope = true;
        extensions[n_extensions++] = VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME;
        extensions[n_extensions++] = VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME;
    }
#endif
    const VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                           .queueFamilyIndex = family, .queueCount = 1,
                                           .pQueuePriorities = &(float){1}};
    const VkDeviceCreateInfo info = {
        VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        &v11,
        .queueCreateInfoCount = 1,
        .pQueueCreateInfos = &queue,
        .enabledExtensionCount = n_extensions,
        .ppEnabledExtensionNames = extensions,
        .pEnabledFeatures = &(VkPhysicalDeviceFeatures){.shaderInt64 = true},
    };
    VkDevice device;
    if (!cria_gpu_check(gpu, gpu->vk.CreateDevice(physical, &info, NULL, &device), "start"))
        return false;
    gpu->device = device;
    const VkPushConstantRange range = {VK_SHADER_STAGE_COMPUTE_BIT, 0, ARGUMENT_BYTES};
    const VkPipelineLayoutCreateInfo layout = {VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                               .pushConstantRangeCount = 1,
                                               .pPushConstantRanges = &range};
    return cria_gpu_check(gpu, gpu->vk.CreatePipelineLayout(device, &layout, NULL, &gpu->layout),
                          "start");
}

static void create_stream(cria_gpu *gpu, uint32_t family)
{
    const cria_loader *vk = &gpu->vk;
    const VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                          .queueFamilyIndex = family};
    vk->GetDeviceQueue(gpu->device, family, 0, &gpu->queue);
    if (!cria_gpu_check(gpu, vk->CreateCommandPool(gpu->device, &pool, NULL, &gpu->pool), "start"))
        return;
    const VkCommandBufferAllocateInfo buffers = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                                 .commandPool = gpu->pool, .commandBufferCount = 2};
    const VkFenceCreateInfo fence = {VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    cria_gpu_check(gpu, vk->AllocateCommandBuffers(gpu->device, &buffers, gpu->commands), "start");
    for (int i = 0; i < 2; i++)
        cria_gpu_check(gpu, vk->CreateFence(gpu->device, &fence, NULL, &gpu->fences[i]), "start");
}

void cria_gpu_open(cria_gpu *gpu, const cria_device *device)
{
    *gpu = (cria_gpu){.info = *device};
    if (device->lacks) {
        cria_gpu_fail(gpu, CRIA_BAD_INPUT, "%s lacks %s; update its driver, or use -dev none",
                      device->name, device->lacks);
        return;
    }
    gpu->status = cria_loader_open(&gpu->vk, &gpu->error);
    if (device->number >= (int)gpu->vk.n_physical)
        cria_gpu_check(gpu, VK_ERROR_DEVICE_LOST, "start");
    if (gpu->status != CRIA_OK) return;

    VkPhysicalDevice physical = gpu->vk.physical[device->number];
    const int family = choose_family(&gpu->vk, physical);
    read_properties(gpu, physical);
    if (family < 0) cria_gpu_check(gpu, VK_ERROR_FEATURE_NOT_PRESENT, "run compute shaders");
    else if (create_device(gpu, physical, (uint32_t)family)) create_stream(gpu, (uint32_t)family);
}

void cria_gpu_close(cria_gpu *gpu)
{
    const cria_loader *vk = &gpu->vk;
    if (gpu->device) {
        vk->DeviceWaitIdle(gpu->device);
        vk->DestroyCommandPool(gpu->device, gpu->pool, NULL);
        for (int i = 0; i < 2; i++) vk->DestroyFence(gpu->device, gpu->fences[i], NULL);
        while (gpu->n_allocations) cria_gpu_release(gpu, gpu->allocations[0].address);
        for (size_t i = 0; i < gpu->n_compiled; i++)
            vk->DestroyPipeline(gpu->device, gpu->compiled[i].kernel, NULL);
        vk->DestroyPipelineCache(gpu->device, gpu->cache, NULL);
        vk->DestroyPipelineLayout(gpu->device, gpu->layout, NULL);
        vk->DestroyDevice(gpu->device, NULL);
    }
    cria_loader_close(&gpu->vk);
    cria_free(gpu->allocations);
    cria_free(gpu->compiled);
}
