/* The table of drivers. Each is defined in its own folder. */
#include "backend/driver.h"

#define DRIVERS(X)                                                                                 \
    X(cria_cpu_driver)                                                                             \
    X(cria_vulkan_driver)

#define DECLARE(driver) extern const cria_driver driver;
DRIVERS(DECLARE)

#define ROW(driver) &(driver),
const cria_driver *const cria_drivers[] = {DRIVERS(ROW) NULL};
