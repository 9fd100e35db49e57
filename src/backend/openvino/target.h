/* What graphs are written and compiled for. */
#pragma once

#include "backend/driver.h"
#include "backend/openvino/api.h"

typedef enum cria_ov_plugin { CRIA_OV_CPU, CRIA_OV_GPU, CRIA_OV_NPU } cria_ov_plugin;

typedef struct cria_ov_target {
    const cria_ov_api *api; /* NULL while a plan is only measured. */
    cria_device device;
    cria_ov_plugin plugin;
    cria_backend_options options;
} cria_ov_target;

/* devices.c. The last two are the driver's `list` and `remedy`. */
cria_ov_target cria_ov_target_of(const cria_device *device, const cria_backend_options *options);
cria_status cria_ov_list(cria_gpus *found, cria_error *err);
const char *cria_ov_remedy(const char *device);

/* OpenVINO's own name for the device, such as "GPU.1". */
static inline const char *cria_ov_device_name(const cria_ov_target *target)
{
    return target->device.name + sizeof "OpenVINO";
}

/* Each compiled shape takes its own copy of the weights. The CPU's plug-in can leave a graph's
 * sizes open, and then runs all of our shapes on one copy. The others get a single shape. */
static inline bool cria_ov_has_one_shape(const cria_ov_target *target)
{
    return target->plugin != CRIA_OV_CPU;
}

static inline bool cria_ov_computes_in_f16(const cria_ov_target *target)
{
    return target->plugin != CRIA_OV_CPU;
}
