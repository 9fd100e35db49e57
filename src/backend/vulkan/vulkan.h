/* The Vulkan back end, as placement sees it. A build without Vulkan finds no devices. */
#pragma once

#include "backend/driver.h"

/* Discrete GPUs first, software last. Fails, with a count of 0, where Vulkan is not installed. */
cria_status cria_vulkan_devices(cria_device devices[CRIA_MAX_DEVICES], int *count, cria_error *err);

/* What a plan would take of a device's memory. `state` is for one sequence of the usual length.
 * Refuses a plan that the shaders cannot run. */
typedef struct cria_device_needs {
    uint64_t weights, scratch, state;
    cria_backend blocks; /* Only its tables and sizes mean anything. */
} cria_device_needs;

cria_status cria_vulkan_measure(cria_device_needs *out, const cria_plan *plan,
                                const cria_backend_options *options, cria_error *err);

/* Takes at most device->free bytes, and reserves now the `state` that the plan needs. */
cria_status cria_vulkan_open(cria_backend **out, const cria_plan *plan,
                             const cria_backend_options *options, const cria_device *device,
                             cria_error *err);
