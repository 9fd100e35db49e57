/* Opens Vulkan, and describes its devices. */
#include "backend/vulkan/loader.h"

#include <stdio.h>
#include <string.h>

#include "base/os/library.h"

cria_status cria_vulkan_open(cria_vulkan *vk, cria_error *err)
{
    *vk = (cria_vulkan){0};
    cria_library library;
    cria_library_open(&library, "vulkan", 1, false);
    const PFN_vkGetInstanceProcAddr find =
        (PFN_vkGetInstanceProcAddr)cria_library_find(&library, "vkGetInstanceProcAddr");
    if (!find)
        return cria_fail(err, CRIA_IO,
                         "%s is missing; install Vulkan's loader and your GPU's driver",
                         library.file);
    vk->find = find;
    const VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                           .pApplicationName = "cria",
                                           .apiVersion = VK_API_VERSION_1_2};
    const VkInstanceCreateInfo info = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                       .pApplicationInfo = &application};
    VkResult result =
        ((PFN_vkCreateInstance)find(NULL, "vkCreateInstance"))(&info, NULL, &vk->instance);
    if (result == VK_SUCCESS) {
#define LOAD(name)                                                                                 \
    vk->name = (PFN_vk##name)find(vk->instance, "vk" #name);                                       \
    result = vk->name ? result : VK_ERROR_INCOMPATIBLE_DRIVER;
        CRIA_VULKAN_CALLS(LOAD)
    } else {
        vk->instance = NULL;
    }
    vk->n_physical = CRIA_MAX_DEVICES;
    if (result == VK_SUCCESS)
        result = vk->EnumeratePhysicalDevices(vk->instance, &vk->n_physical, vk->physical);
    if (result >= VK_SUCCESS) return CRIA_OK;
    vk->n_physical = 0;
    return cria_fail(err, CRIA_IO, "no Vulkan 1.2 driver works here (error %d); install your GPU's",
                     result);
}

void cria_vulkan_close(cria_vulkan *vk)
{
    if (vk->instance && vk->DestroyInstance) vk->DestroyInstance(vk->instance, NULL);
    vk->instance = NULL;
}

static bool has_extension(const cria_vulkan *vk, VkPhysicalDevice physical, const char *name)
{
    uint32_t count = 0;
    bool found = false;
    vk->EnumerateDeviceExtensionProperties(physical, NULL, &count, NULL);
    VkExtensionProperties *list = cria_alloc(count, sizeof *list);
    if (list && vk->EnumerateDeviceExtensionProperties(physical, NULL, &count, list) >= VK_SUCCESS)
        for (uint32_t i = 0; i < count; i++) found |= strcmp(list[i].extensionName, name) == 0;
    cria_free(list);
    return found;
}

/* An integrated GPU may use all its heaps. Their sizes do not tell what is set aside for it: RADV
 * calls two thirds of their sum local, and Intel's driver all that it may borrow. */
static void find_memory(cria_device *device, cria_vulkan_traits *out, const cria_vulkan *vk,
                        VkPhysicalDevice physical)
{
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    const bool budgeted = has_extension(vk, physical, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
    VkPhysicalDeviceMemoryProperties2 memory = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, budgeted ? &budget : NULL};
    vk->GetPhysicalDeviceMemoryProperties2(physical, &memory);
    out->memory = memory.memoryProperties;
    for (uint32_t i = 0; i < out->memory.memoryHeapCount; i++) {
        const VkMemoryHeap heap = out->memory.memoryHeaps[i];
        if (device->kind == CRIA_DEVICE_DISCRETE) {
            if (!(heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) || heap.size <= device->total)
                continue;
            device->total = device->free = 0;
        }
        device->total += heap.size;
        device->free +=
            budgeted ? budget.heapBudget[i] - CRIA_MIN(budget.heapUsage[i], budget.heapBudget[i])
                     : heap.size;
    }
    const cria_gpu_memory system = cria_device_memory(device);
    out->set_aside = system.own;
    device->set_aside = CRIA_MIN(system.own - CRIA_MIN(system.own_used, system.own), device->free);
}

static void find_features(cria_device *device, cria_vulkan_traits *out, const cria_vulkan *vk,
                          VkPhysicalDevice physical)
{
    const VkPhysicalDeviceLimits *limits = &out->properties.limits;
    VkPhysicalDeviceShaderIntegerDotProductFeatures dot = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES};
    VkPhysicalDeviceVulkan12Features v12 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
    VkPhysicalDeviceVulkan11Features v11 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
                                            &v12};
    VkPhysicalDeviceFeatures2 features = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &v11};
    if (has_extension(vk, physical, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME))
        v12.pNext = &dot;
    vk->GetPhysicalDeviceFeatures2(physical, &features);
    out->integer_dot = dot.shaderIntegerDotProduct;
    if (!v12.bufferDeviceAddress) device->lacks = "buffer device addresses";
    if (!v11.storageBuffer16BitAccess) device->lacks = "16-bit storage";
    if (!features.features.shaderInt64) device->lacks = "64-bit integers";
    if (limits->maxComputeSharedMemorySize < 32 << 10) device->lacks = "32 KiB of shared memory";
    if (CRIA_MIN(limits->maxComputeWorkGroupInvocations, limits->maxComputeWorkGroupSize[0]) < 256)
        device->lacks = "workgroups of 256";
}

#ifdef CRIA_COOPERATIVE_MATRICES
/* A driver may list the extensions and their shapes, yet lack a feature. */
static bool has_matrices(const cria_vulkan *vk, VkPhysicalDevice physical)
{
    if (!has_extension(vk, physical, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME) ||
        !has_extension(vk, physical, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME))
        return false;
    VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
    VkPhysicalDeviceSubgroupSizeControlFeatures subgroups = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES, &matrices};
    VkPhysicalDeviceVulkan12Features v12 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                            &subgroups};
    VkPhysicalDeviceFeatures2 features = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &v12};
    vk->GetPhysicalDeviceFeatures2(physical, &features);
    return matrices.cooperativeMatrix && subgroups.computeFullSubgroups && v12.shaderInt8 &&
           v12.vulkanMemoryModelDeviceScope;
}

/* Only NVIDIA's are worth it for certain: RDNA 3 multiplies bytes no faster this way, and Intel's
 * need another subgroup size. A software driver has them so that they can be tested. */
static void find_matrix_shape(const cria_device *device, cria_vulkan_traits *out,
                              const cria_vulkan *vk, VkPhysicalDevice physical)
{
    enum { MOST_SHAPES = 64 };
    const uint32_t vendor = out->properties.vendorID;
    if ((vendor != CRIA_VENDOR_NVIDIA && device->kind != CRIA_DEVICE_SOFTWARE) ||
        !has_matrices(vk, physical))
        return;
    const PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR list =
        (PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)vk->find(
            vk->instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    VkCooperativeMatrixPropertiesKHR shapes[MOST_SHAPES] = {0};
    uint32_t count = MOST_SHAPES;
    for (uint32_t i = 0; i < count; i++)
        shapes[i].sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR;
    if (!list || list(physical, &count, shapes) < VK_SUCCESS) return;
    for (const VkCooperativeMatrixPropertiesKHR *s = shapes; s < shapes + count && !out->matrices.m;
         s++) {
        const bool bytes = s->AType == VK_COMPONENT_TYPE_SINT8_KHR && s->BType == s->AType &&
                           s->CType == VK_COMPONENT_TYPE_SINT32_KHR && s->ResultType == s->CType;
        const bool fits = 16 % s->MSize == 0 && 16 % s->NSize == 0 && 32 % s->KSize == 0 &&
                          s->MSize * s->NSize <= 16 * out->subgroup_size;
        /* lavapipe crashes on its own shape at any other width. */
        if (vendor != CRIA_VENDOR_NVIDIA && s->MSize != out->subgroup_size) continue;
        if (bytes && fits && s->scope == VK_SCOPE_SUBGROUP_KHR && !s->saturatingAccumulation)
            out->matrices = (struct cria_matrix_shape){s->MSize, s->NSize, s->KSize};
    }
}
#endif

void cria_vulkan_describe(const cria_vulkan *vk, int number, cria_device *device,
                          cria_vulkan_traits *out)
{
    VkPhysicalDevice physical = vk->physical[number];
    VkPhysicalDeviceVulkan12Properties v12 = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
    VkPhysicalDeviceVulkan11Properties v11 = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, &v12};
    VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &v11};
    *out = (cria_vulkan_traits){0};
    vk->GetPhysicalDeviceProperties(physical, &out->properties);
    const VkPhysicalDeviceType type = out->properties.deviceType;
    *device = (cria_device){
        .vendor = out->properties.vendorID, .number = number, .kind = CRIA_DEVICE_SOFTWARE};
    if (type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) device->kind = CRIA_DEVICE_DISCRETE;
    if (type == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU) device->kind = CRIA_DEVICE_INTEGRATED;
    (void)snprintf(device->description, sizeof device->description, "%s",
                   out->properties.deviceName);
    if (out->properties.apiVersion < VK_API_VERSION_1_2) {
        device->lacks = "Vulkan 1.2";
        return;
    }
    vk->GetPhysicalDeviceProperties2(physical, &all);
    (void)snprintf(device->vendor_driver, sizeof device->vendor_driver, "%s %s", v12.driverName,
                   v12.driverInfo);
    memcpy(device->uuid, v11.deviceUUID, sizeof device->uuid);
    out->largest_allocation = v11.maxMemoryAllocationSize;
    out->subgroup_size = v11.subgroupSize;
    find_features(device, out, vk, physical);
    find_memory(device, out, vk, physical);
#ifdef CRIA_COOPERATIVE_MATRICES
    if (out->integer_dot) find_matrix_shape(device, out, vk, physical);
#endif
    (void)snprintf(device->features, sizeof device->features,
                   "subgroups of %u; %s integer dot product; %s cooperative matrices",
                   out->subgroup_size, out->integer_dot ? "with" : "no",
                   out->matrices.m ? "with" : "no");
}
