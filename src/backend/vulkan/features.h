/* The features and extensions that we enable, of those that a device has. */
#pragma once

#include "backend/vulkan/newer.h"

/* A chain from `core` on, so it must not be moved. What belongs to an absent extension is false. */
typedef struct cria_vulkan_features {
    VkPhysicalDeviceFeatures2 core;
    VkPhysicalDeviceVulkan11Features v11;
    VkPhysicalDeviceVulkan12Features v12;
    VkPhysicalDeviceShaderIntegerDotProductFeatures dot;
    VkPhysicalDeviceSubgroupSizeControlFeatures subgroups;
    cria_matrix_features matrices;
    cria_fma_features fma;
    const char *extensions[8];
    uint32_t n_extensions;
} cria_vulkan_features;

bool cria_vulkan_has_extension(const cria_vulkan *vk, VkPhysicalDevice physical, const char *name);

/* For a device of version 1.2 or later. */
void cria_vulkan_find_features(cria_vulkan_features *out, const cria_vulkan *vk,
                               VkPhysicalDevice physical);
