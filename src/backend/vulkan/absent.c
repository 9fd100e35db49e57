/* Takes the place of this folder in a build without Vulkan. */
#include "backend/vulkan/vulkan.h"

static cria_status refuse(cria_error *err)
{
    return cria_fail(err, CRIA_BAD_INPUT,
                     "this cria was built without Vulkan; install glslc and the Vulkan headers, "
                     "then build it again");
}

cria_status cria_vulkan_devices(cria_device devices[CRIA_MAX_DEVICES], int *count, cria_error *err)
{
    (void)devices;
    *count = 0;
    return refuse(err);
}

cria_status cria_vulkan_measure(cria_device_needs *out, const cria_plan *plan,
                                const cria_backend_options *options, cria_error *err)
{
    (void)out, (void)plan, (void)options;
    return refuse(err);
}

cria_status cria_vulkan_open(cria_backend **out, const cria_plan *plan,
                             const cria_backend_options *options, const cria_device *device,
                             cria_error *err)
{
    (void)plan, (void)options, (void)device;
    *out = NULL;
    return refuse(err);
}

static cria_status list(cria_gpus *gpus, cria_error *err)
{
    return cria_vulkan_devices(gpus->list, &gpus->count, err);
}

const cria_driver cria_vulkan_driver = {"Vulkan", list};
