/* What the device says of itself, and opening it. */
#include <stddef.h>

#include "shim.h"

enum { AMD = 0x1002, INTEL = 0x8086, MOST_EXTENSIONS = 512 };

#define FEATURE(type, structure, name)                                                             \
    {                                                                                              \
#name, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##type,                                           \
            offsetof(VkPhysicalDevice##structure, name)                                            \
    }
static const struct feature {
    const char *name;
    VkStructureType type;
    size_t offset;
} features[] = {
    FEATURE(FEATURES_2, Features2, features.shaderInt64),
    FEATURE(FEATURES_2, Features2, features.shaderFloat64),
    FEATURE(VULKAN_1_1_FEATURES, Vulkan11Features, storageBuffer16BitAccess),
    FEATURE(VULKAN_1_2_FEATURES, Vulkan12Features, bufferDeviceAddress),
    FEATURE(VULKAN_1_2_FEATURES, Vulkan12Features, shaderFloat16),
    FEATURE(VULKAN_1_2_FEATURES, Vulkan12Features, shaderInt8),
    FEATURE(VULKAN_1_2_FEATURES, Vulkan12Features, timelineSemaphore),
    FEATURE(VULKAN_1_2_FEATURES, Vulkan12Features, vulkanMemoryModel),
    FEATURE(VULKAN_1_1_PROPERTIES, Vulkan11Properties, subgroupSupportedOperations),
    FEATURE(VULKAN_1_2_PROPERTIES, Vulkan12Properties, shaderDenormPreserveFloat16),
    FEATURE(VULKAN_1_2_PROPERTIES, Vulkan12Properties, shaderDenormPreserveFloat32),
};

static LIST(device *) devices;
static pthread_mutex_t devices_lock = PTHREAD_MUTEX_INITIALIZER;

static bool hidden(const char *name)
{
    const char *list = control("HIDE"), *dot = strchr(name, '.');
    if (dot) name = dot + 1;
    for (const char *at = list; at && (at = strstr(at, name)); at++)
        if ((at == list || at[-1] == ',') && strchr(",", at[strlen(name)])) return true;
    return false;
}

static void hide_features(void *chain)
{
    for (const struct feature *f = features; f < (&features)[1]; f++) {
        char *link = find_link(chain, f->type);
        if (link && hidden(f->name)) memset(link + f->offset, 0, sizeof(VkBool32));
    }
}

static bool is(const char *kind)
{
    return control("KIND") && strcmp(control("KIND"), kind) == 0;
}

CALL(void, GetPhysicalDeviceProperties)(VkPhysicalDevice physical, VkPhysicalDeviceProperties *out)
{
    REAL(GetPhysicalDeviceProperties)(physical, out);
    out->limits.timestampPeriod = 1;
    for (int i = 0; i < 3 && control("GRID"); i++)
        out->limits.maxComputeWorkGroupCount[i] = (uint32_t)number("GRID");
    if (is("integrated")) out->deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
    if (is("discrete")) out->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    if (control("KIND")) out->vendorID = AMD;
    if (control("VENDOR")) out->vendorID = (uint32_t)number("VENDOR");
}

/* With a kind, it has the PCI address that unified.c speaks for. */
CALL(void, GetPhysicalDeviceProperties2)
(VkPhysicalDevice physical, VkPhysicalDeviceProperties2 *out)
{
    static const uint32_t address[4] = {0, 0xe0};
    REAL(GetPhysicalDeviceProperties2)(physical, out);
    shim_vkGetPhysicalDeviceProperties(physical, &out->properties);
    VkPhysicalDeviceVulkan12Properties *v12 =
        find_link(out, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES);
    if (v12 && number("FLUSH") == 16) { /* Or else shaders would not leave those to it. */
        v12->shaderDenormPreserveFloat16 = VK_TRUE;
        v12->denormBehaviorIndependence = VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL;
    }
    hide_features(out);
    VkPhysicalDeviceVulkan11Properties *v11 =
        find_link(out, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES);
    if (v11 && is("integrated")) memcpy(v11->deviceUUID, address, sizeof address);
}

CALL(void, GetPhysicalDeviceFeatures2)(VkPhysicalDevice physical, VkPhysicalDeviceFeatures2 *out)
{
    REAL(GetPhysicalDeviceFeatures2)(physical, out);
    hide_features(out);
}

CALL(VkResult, EnumerateDeviceExtensionProperties)
(VkPhysicalDevice physical, const char *layer, uint32_t *count, VkExtensionProperties *out)
{
    VkExtensionProperties *all = zeros(MOST_EXTENSIONS, sizeof *all);
    uint32_t listed = MOST_EXTENSIONS, kept = 0;
    REAL(EnumerateDeviceExtensionProperties)(physical, layer, &listed, all);
    for (uint32_t i = 0; i < listed; i++)
        if (!hidden(all[i].extensionName)) all[kept++] = all[i];
    if (!out || kept < *count) *count = kept;
    if (out) memcpy(out, all, *count * sizeof *out);
    free(all);
    return *count < kept ? VK_INCOMPLETE : VK_SUCCESS;
}

/* RADV calls two thirds of an integrated GPU's memory local, and Intel's driver all of it. */
CALL(void, GetPhysicalDeviceMemoryProperties2)
(VkPhysicalDevice physical, VkPhysicalDeviceMemoryProperties2 *out)
{
    enum { LOCAL = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT };
    enum { VISIBLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT };
    REAL(GetPhysicalDeviceMemoryProperties2)(physical, out);
    if (!control("KIND")) return;
    const bool one_heap = is("integrated") && number("VENDOR") == INTEL;
    const VkDeviceSize own = (VkDeviceSize)number("MEMORY"),
                       all = own + (VkDeviceSize)number("BORROWED"),
                       local = is("discrete") ? own : (one_heap ? all : all / 3 * 2);
    out->memoryProperties = (VkPhysicalDeviceMemoryProperties){
        2,
        {{LOCAL, 0}, {VISIBLE | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, !one_heap}},
        one_heap ? 1 : 2,
        {{local, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}, {all - local}}};
    VkPhysicalDeviceMemoryBudgetPropertiesEXT *budget =
        find_link(out, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT);
    for (int i = 0; budget && i < 2; i++) {
        budget->heapBudget[i] = out->memoryProperties.memoryHeaps[i].size;
        budget->heapUsage[i] = 0;
    }
}

CALL(void, GetPhysicalDeviceQueueFamilyProperties)
(VkPhysicalDevice physical, uint32_t *count, VkQueueFamilyProperties *out)
{
    static const VkQueueFamilyProperties families[FAMILIES] = {
        {VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT, 1, 64},
        {VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT, QUEUES, 64},
        {VK_QUEUE_TRANSFER_BIT, 2, 64}};
    const uint32_t all = control("KIND") ? FAMILIES : 1;
    if (!out || all < *count) *count = all;
    if (out) memcpy(out, families, *count * sizeof *out);
}

device *device_of(VkDevice handle)
{
    device *found = NULL;
    pthread_mutex_lock(&devices_lock);
    EACH (d, devices) found = (*d)->real == handle ? *d : found;
    pthread_mutex_unlock(&devices_lock);
    return found;
}

/* Devices are numbered in the order in which they are opened, and again if they are reopened. */
static void add_device(VkPhysicalDevice physical, VkDevice handle)
{
    device *d = NEW(device, handle, physical);
    const VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                          .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT};
    REAL(GetDeviceQueue)(handle, 0, 0, &d->real_queue);
    REAL(CreateCommandPool)(handle, &pool, NULL, &d->pool);
    const VkCommandBufferAllocateInfo one = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                             .commandPool = d->pool, .commandBufferCount = 1};
    REAL(AllocateCommandBuffers)(handle, &one, &d->commands);
    for (int i = 0; i < FAMILIES * QUEUES; i++)
        d->queues[i / QUEUES][i % QUEUES] = (queue){d, i / QUEUES, i};
    pthread_mutex_lock(&devices_lock);
    d->number = (int)devices.count;
    APPEND(devices, d);
    pthread_mutex_unlock(&devices_lock);
}

CALL(VkResult, CreateDevice)
(VkPhysicalDevice physical, const VkDeviceCreateInfo *info, const VkAllocationCallbacks *callbacks,
 VkDevice *out)
{
    const char *extensions[MOST_EXTENSIONS];
    VkDeviceCreateInfo real = *info;
    for (uint32_t i = 0; i < info->enabledExtensionCount; i++)
        if (hidden(extensions[i] = info->ppEnabledExtensionNames[i]))
            return VK_ERROR_EXTENSION_NOT_PRESENT;
    if (control("LISTINGS"))
        extensions[real.enabledExtensionCount++] =
            VK_KHR_PIPELINE_EXECUTABLE_PROPERTIES_EXTENSION_NAME;
    real.ppEnabledExtensionNames = extensions;
    real.queueCreateInfoCount = 1;
    real.pQueueCreateInfos =
        &(VkDeviceQueueCreateInfo){VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1,
                                   .pQueuePriorities = &(float){1}};
    const VkResult result = REAL(CreateDevice)(physical, &real, callbacks, out);
    if (result == VK_SUCCESS) add_device(physical, *out);
    return result;
}

CALL(void, DestroyDevice)(VkDevice handle, const VkAllocationCallbacks *callbacks)
{
    if (!handle) return;
    const device *d = device_of(handle);
    if (d->taken[0] || d->taken[1]) complain("a device is destroyed before its memory is freed");
    REAL(DestroyCommandPool)(handle, d->pool, NULL);
    REAL(DestroyDevice)(handle, callbacks);
}

CALL(void, GetDeviceQueue)(VkDevice handle, uint32_t family, uint32_t index, VkQueue *out)
{
    *out = &device_of(handle)->queues[family][index];
}
