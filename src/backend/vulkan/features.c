#include "backend/vulkan/features.h"

#include <string.h>

bool cria_vulkan_has_extension(const cria_vulkan *vk, VkPhysicalDevice physical, const char *name)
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

/* Others may cost speed, as robust access does. */
static void keep_wanted(cria_vulkan_features *f)
{
    const VkPhysicalDeviceFeatures core = f->core.features;
    f->core.features = (VkPhysicalDeviceFeatures){.shaderFloat64 = core.shaderFloat64,
                                                  .shaderInt64 = core.shaderInt64,
                                                  .shaderInt16 = core.shaderInt16};
    f->v11 = (VkPhysicalDeviceVulkan11Features){
        f->v11.sType, f->v11.pNext, .storageBuffer16BitAccess = f->v11.storageBuffer16BitAccess};
    f->v12 = (VkPhysicalDeviceVulkan12Features){
        f->v12.sType,
        f->v12.pNext,
        .storageBuffer8BitAccess = f->v12.storageBuffer8BitAccess,
        .shaderFloat16 = f->v12.shaderFloat16,
        .shaderInt8 = f->v12.shaderInt8,
        .shaderSubgroupExtendedTypes = f->v12.shaderSubgroupExtendedTypes,
        .hostQueryReset = f->v12.hostQueryReset,
        .timelineSemaphore = f->v12.timelineSemaphore,
        .bufferDeviceAddress = f->v12.bufferDeviceAddress,
        .vulkanMemoryModel = f->v12.vulkanMemoryModel,
        .vulkanMemoryModelDeviceScope = f->v12.vulkanMemoryModelDeviceScope,
    };
    f->matrices.robust_access = false;
}

void cria_vulkan_find_features(cria_vulkan_features *out, const cria_vulkan *vk,
                               VkPhysicalDevice physical)
{
    *out = (cria_vulkan_features){
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &out->v11},
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, &out->v12},
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES},
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES},
        {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES},
        {CRIA_MATRIX_FEATURES},
        {CRIA_FMA_FEATURES},
    };
    const struct {
        const char *name;
        void *features, **next; /* If it has any. */
    } optional[] = {
        {VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME, &out->dot, &out->dot.pNext},
        {VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME, &out->subgroups, &out->subgroups.pNext},
        {CRIA_MATRIX_EXTENSION, &out->matrices, &out->matrices.next},
        {CRIA_FMA_EXTENSION, &out->fma, &out->fma.next},
        {VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME},
    };
    void **next = &out->v12.pNext;
    for (size_t i = 0; i < CRIA_COUNT(optional); i++) {
        if (!cria_vulkan_has_extension(vk, physical, optional[i].name)) continue;
        out->extensions[out->n_extensions++] = optional[i].name;
        if (!optional[i].features) continue;
        *next = optional[i].features;
        next = optional[i].next;
    }
    vk->GetPhysicalDeviceFeatures2(physical, &out->core);
    keep_wanted(out);
}
