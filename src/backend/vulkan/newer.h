/* The little that we use of extensions newer than the oldest headers that we build with. Our own
 * names keep it clear of newer headers. */
#pragma once

#include "backend/vulkan/loader.h"

#define CRIA_MATRIX_EXTENSION "VK_KHR_cooperative_matrix"
#define CRIA_FMA_EXTENSION "VK_KHR_shader_fma"

#define CRIA_MATRIX_FEATURES ((VkStructureType)1000506000)
#define CRIA_MATRIX_PROPERTIES ((VkStructureType)1000506001)
#define CRIA_FMA_FEATURES ((VkStructureType)1000579000)

enum { CRIA_COMPONENT_F16, CRIA_COMPONENT_F32, CRIA_COMPONENT_I8 = 3, CRIA_COMPONENT_I32 = 5 };
enum { CRIA_SCOPE_SUBGROUP = 3 };

typedef struct cria_matrix_features {
    VkStructureType type;
    void *next;
    VkBool32 matrices, robust_access;
} cria_matrix_features;

typedef struct cria_matrix_properties {
    VkStructureType type;
    void *next;
    cria_matrix_shape shape;
    uint32_t a, b, c, result; /* Their components. */
    VkBool32 saturates;
    uint32_t scope;
} cria_matrix_properties;

/* vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR */
typedef VkResult(VKAPI_PTR *cria_list_matrices)(VkPhysicalDevice physical, uint32_t *count,
                                                cria_matrix_properties *out);

typedef struct cria_fma_features {
    VkStructureType type;
    void *next;
    VkBool32 f16, f32, f64;
} cria_fma_features;
