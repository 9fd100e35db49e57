/* Preloaded, this makes a machine look as if it had an integrated GPU. It gives what Linux says of
 * one of AMD's, and stands before Vulkan's loader to dress a software device up as one.
 *
 *   CRIA_UNIFIED_SET_ASIDE  bytes that the firmware keeps for it
 *   CRIA_UNIFIED_BORROWED   bytes of the machine's that it may take
 *   CRIA_UNIFIED_INTEL      if set, it is Intel's: Linux says nothing, and all its memory is local
 *   CRIA_UNIFIED_LOADER     the path of the real loader
 *
 * As in RADV, two thirds of the sum are called local. Local memory comes from what is set aside and
 * then from the machine, and other memory only from the machine. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))

static unsigned long long setting(const char *name)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : 0;
}

#define SET_ASIDE setting("CRIA_UNIFIED_SET_ASIDE")
#define BORROWED setting("CRIA_UNIFIED_BORROWED")
#define INTEL setting("CRIA_UNIFIED_INTEL")

/* The stand-in's first device has this address too. */
EXPORTED FILE *fopen(const char *path, const char *mode)
{
    static const char folder[] = "/sys/bus/pci/devices/0000:e0:00.0/mem_info_";
    static char text[32];
    FILE *(*real)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen");
    if (INTEL || strncmp(path, folder, strlen(folder)) != 0) return real(path, mode);
    const char *name = path + strlen(folder);
    const int size = snprintf(text, sizeof text, "%llu\n",
                              strcmp(name, "vram_total") == 0  ? SET_ASIDE
                              : strcmp(name, "gtt_total") == 0 ? BORROWED
                                                               : 0);
    return fmemopen(text, (size_t)size, "r");
}

#if VULKAN
#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

enum { LOCAL, OTHER };

static PFN_vkGetPhysicalDeviceProperties real_GetPhysicalDeviceProperties;
static PFN_vkGetPhysicalDeviceProperties2 real_GetPhysicalDeviceProperties2;
static PFN_vkGetBufferMemoryRequirements real_GetBufferMemoryRequirements;
static PFN_vkAllocateMemory real_AllocateMemory;

static void GetPhysicalDeviceProperties(VkPhysicalDevice device, VkPhysicalDeviceProperties *out)
{
    real_GetPhysicalDeviceProperties(device, out);
    out->deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
    out->vendorID = INTEL ? 0x8086 : 0x1002;
}

static void GetPhysicalDeviceProperties2(VkPhysicalDevice device, VkPhysicalDeviceProperties2 *out)
{
    static const uint32_t address[4] = {0, 0xe0};
    real_GetPhysicalDeviceProperties2(device, out);
    for (VkBaseOutStructure *next = out->pNext; next; next = next->pNext)
        if (next->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES)
            memcpy(((VkPhysicalDeviceVulkan11Properties *)next)->deviceUUID, address,
                   sizeof address);
}

static void get_memory(VkPhysicalDevice device, VkPhysicalDeviceMemoryProperties2 *out)
{
    const VkMemoryPropertyFlags visible =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    const VkDeviceSize all = SET_ASIDE + BORROWED, local = INTEL ? all : all / 3 * 2;
    (void)device;
    out->memoryProperties = (VkPhysicalDeviceMemoryProperties){
        2,
        {{VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, LOCAL}, {visible, INTEL ? LOCAL : OTHER}},
        INTEL ? 1 : 2,
        {{local, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}, {all - local}}};
    VkPhysicalDeviceMemoryBudgetPropertiesEXT *budget = out->pNext;
    for (int i = 0; budget && i < 2; i++)
        budget->heapBudget[i] = out->memoryProperties.memoryHeaps[i].size;
}

static void GetBufferMemoryRequirements(VkDevice device, VkBuffer buffer, VkMemoryRequirements *out)
{
    real_GetBufferMemoryRequirements(device, buffer, out);
    out->memoryTypeBits = 1 << LOCAL | 1 << OTHER;
}

/* Nothing is ever counted as freed. */
static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                               const VkAllocationCallbacks *callbacks, VkDeviceMemory *out)
{
    static VkDeviceSize local, other;
    VkDeviceSize *used = info->memoryTypeIndex == LOCAL ? &local : &other;
    *used += info->allocationSize;
    if (other > BORROWED || local + other > SET_ASIDE + BORROWED) {
        *used -= info->allocationSize;
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    }
    VkMemoryAllocateInfo plain = *info;
    plain.memoryTypeIndex = 0;
    return real_AllocateMemory(device, &plain, callbacks, out);
}

EXPORTED PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name)
{
    const PFN_vkGetInstanceProcAddr find =
        dlsym(dlopen(getenv("CRIA_UNIFIED_LOADER"), RTLD_NOW), "vkGetInstanceProcAddr");
    const PFN_vkVoidFunction found = find(instance, name);
#define WRAP(call)                                                                                 \
    if (strcmp(name, "vk" #call) == 0)                                                             \
    return real_##call = (PFN_vk##call)found, (PFN_vkVoidFunction)(call)
    WRAP(GetPhysicalDeviceProperties);
    WRAP(GetPhysicalDeviceProperties2);
    WRAP(GetBufferMemoryRequirements);
    WRAP(AllocateMemory);
    return strcmp(name, "vkGetPhysicalDeviceMemoryProperties2") ? found
                                                                : (PFN_vkVoidFunction)get_memory;
}
#endif
