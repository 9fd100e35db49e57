/* The GPU drivers, each from its own folder. A GPU that several reach goes to the first. */
#include "backend/driver.h"

#define DRIVERS(X)                                                                                 \
    X(cria_cuda_driver) X(cria_rocm_driver) X(cria_vulkan_driver) X(cria_openvino_driver)

#define DECLARE(driver) extern const cria_driver driver;
DRIVERS(DECLARE)

#define ROW(driver) &(driver),
const cria_driver *const cria_gpu_drivers[] = {DRIVERS(ROW) NULL};
