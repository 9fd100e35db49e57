/* Opens Vulkan. */
#include "backend/vulkan/loader.h"

#include "base/os/library.h"
#include "base/os/thread.h"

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

/* The only one. NVIDIA's driver numbers lanes wrongly once about ten have come and gone, and the
 * first start's check opens a device more often than that. */
static struct {
    cria_vulkan vk;
    cria_library library;
    VkResult result;
} opened;

static VkResult load(cria_vulkan *vk)
{
    VkResult result = create_instance(vk);
    if (result != VK_SUCCESS) return result;
#define LOAD(name)                                                                                 \
    vk->name = (PFN_vk##name)vk->find(vk->instance, "vk" #name);                                   \
    result = vk->name ? result : VK_ERROR_INCOMPATIBLE_DRIVER;
    CRIA_VULKAN_CALLS(LOAD)
    if (result != VK_SUCCESS) return result;
    vk->n_physical = CRIA_MAX_DEVICES;
    return vk->EnumeratePhysicalDevices(vk->instance, &vk->n_physical, vk->physical);
}

static void open_once(void)
{
    cria_library_open(&opened.library, "vulkan", 1, false);
    opened.vk.find =
        (PFN_vkGetInstanceProcAddr)cria_library_find(&opened.library, "vkGetInstanceProcAddr");
    if (opened.vk.find) opened.result = load(&opened.vk);
}

cria_status cria_vulkan_open(cria_vulkan *vk, cria_error *err)
{
    static _Atomic bool done;
    cria_once(&done, open_once);
    *vk = (cria_vulkan){0};
    if (!opened.vk.find)
        return cria_fail(err, CRIA_IO,
                         "%s is missing; install Vulkan's loader and your GPU's driver",
                         opened.library.file);
    if (opened.result < VK_SUCCESS)
        return cria_fail(err, CRIA_IO,
                         "no Vulkan 1.2 driver works here (error %d); install your GPU's",
                         opened.result);
    *vk = opened.vk;
    return CRIA_OK;
}
