/* What a device's kernels and memory are chosen by, beyond what cria_device tells everyone. */
#pragma once

#include "backend/vulkan/loader.h"
#include "backend/vulkan/spirv.h"

typedef struct cria_vulkan_traits {
    VkPhysicalDeviceProperties properties;
    VkPhysicalDeviceMemoryProperties memory;
    uint64_t largest_allocation, set_aside;
    uint32_t card_heap;                /* If it is discrete, the one that `total` is of. */
    uint32_t fewest_lanes, most_lanes; /* That a pipeline can ask for. */
    cria_float_rules floats;
} cria_vulkan_traits;

/* Fills both; the first as a driver's `list` does. */
void cria_vulkan_describe(const cria_vulkan *vk, int number, cria_device *device,
                          cria_vulkan_traits *out);
