/* The table of drivers. */
#include <string.h>
#include <strings.h>

#include "backend/driver.h"

extern const cria_driver cria_vulkan_driver;
const cria_driver *const cria_gpu_drivers[] = {&cria_vulkan_driver, NULL};

const cria_driver *cria_gpu_driver_of(const char *device)
{
    const cria_driver *const *driver = cria_gpu_drivers;
    while (*driver && strncasecmp(device, (*driver)->name, strlen((*driver)->name)) != 0) driver++;
    return *driver;
}
