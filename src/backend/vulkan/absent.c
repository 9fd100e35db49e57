/* Takes the place of this folder in a build without Vulkan. */
#include "backend/driver.h"

static cria_status list(cria_gpus *found, cria_error *err)
{
    (void)found;
    return cria_fail(err, CRIA_BAD_INPUT,
                     "this cria was built without Vulkan; install glslc and the Vulkan headers, "
                     "then build it again");
}

const cria_driver cria_vulkan_driver = {"Vulkan", .list = list};
