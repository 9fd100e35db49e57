/* Opens Vulkan. */
#include "backend/vulkan/loader.h"

#include "base/os/library.h"

/* With the extension by which kernels have names in profilers, if there is one. */
static VkResult create_instance(cria_vulkan *vk)
{
    const PFN_vkCreateInstance create = (PFN_vkCreateInstance)vk->find(NULL, "vkCreateInstance");
    const VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                           .pApplicationName = "cria",
                                           .apiVersion = VK_API_VERSION_1_2};
    VkInstanceCreateInfo info = {VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                 .pApplicationInfo = &application, .enabledExtensionCount = 1,
                                 .ppEnabledExtensionNames =
                                     &(const char *){VK_EXT_DEBUG_UTILS_EXTENSION_NAME}};
    const VkResult result = create(&info, NULL, &vk->instance);
    if (result == VK_SUCCESS)
        vk->name_object = (PFN_vkSetDebugUtilsObjectNameEXT)vk->find(
            vk->instance, "vkSetDebugUtilsObjectNameEXT");
    info.enabledExtensionCount = 0;
    return result == VK_ERROR_EXTENSION_NOT_PRESENT ? create(&info, NULL, &vk->instance) : result;
}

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
    VkResult result = create_instance(vk);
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
