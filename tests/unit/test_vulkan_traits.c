/* What we make of devices that say of themselves what those of each vendor do. */
#include <stdio.h>
#include <string.h>

#include "backend/vulkan/features.h"
#include "backend/vulkan/traits.h"
#include "support/check.h"

enum { F16 = CRIA_COMPONENT_F16, F32 = CRIA_COMPONENT_F32 };
enum { I8 = CRIA_COMPONENT_I8, I32 = CRIA_COMPONENT_I32, U8 = 7, U32 = 9 };

#define SHAPE(m, n, k, factors, sums)                                                              \
    {                                                                                              \
        CRIA_MATRIX_PROPERTIES, NULL, {m, n, k}, factors, factors, sums, sums, false,              \
            CRIA_SCOPE_SUBGROUP                                                                    \
    }
#define HALVES(m, n, k) SHAPE(m, n, k, F16, F16), SHAPE(m, n, k, F16, F32)

typedef struct model {
    uint32_t vendor;
    VkDriverId driver;
    uint32_t fewest_lanes, most_lanes, units;
    cria_matrix_properties shapes[10];
    bool mixed_dot, lacks_extensions;
    VkShaderFloatControlsIndependence independence;
    bool is_integrated;
} model;

static model posed;

static void get_properties(VkPhysicalDevice physical, VkPhysicalDeviceProperties *out)
{
    (void)physical;
    *out = (VkPhysicalDeviceProperties){VK_API_VERSION_1_3, .vendorID = posed.vendor,
                                        .deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
                                        .limits = {.maxComputeSharedMemorySize = 64 << 10,
                                                   .maxComputeWorkGroupInvocations = 1024,
                                                   .maxComputeWorkGroupSize = {1024}}};
    if (posed.is_integrated) out->deviceType = VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
}

/* Runs the statement with `s` as each structure of that type in the chain. */
#define FILL(chain, type, name, statement)                                                         \
    for (VkBaseOutStructure *link = (void *)(chain); link; link = link->pNext)                     \
        if (link->sType == (type)) {                                                               \
            __typeof__(name) *s = (void *)link;                                                    \
            statement;                                                                             \
        }
#define DEVICE(chain, type, name, statement)                                                       \
    FILL(chain, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_##type, VkPhysicalDevice##name, statement)

static void get_more_properties(VkPhysicalDevice physical, VkPhysicalDeviceProperties2 *out)
{
    (void)physical;
    DEVICE(out, VULKAN_1_1_PROPERTIES, Vulkan11Properties, s->subgroupSize = posed.most_lanes;
           s->subgroupSupportedOperations = s->subgroupSupportedStages = 0xff)
    DEVICE(out, VULKAN_1_2_PROPERTIES, Vulkan12Properties, s->driverID = posed.driver;
           s->denormBehaviorIndependence = posed.independence;
           s->shaderDenormPreserveFloat16 = s->shaderDenormPreserveFloat32 = true)
    DEVICE(out, SUBGROUP_SIZE_CONTROL_PROPERTIES, SubgroupSizeControlProperties,
           s->minSubgroupSize = posed.fewest_lanes;
           s->maxSubgroupSize = posed.most_lanes;
           s->requiredSubgroupSizeStages = VK_SHADER_STAGE_COMPUTE_BIT)
    DEVICE(out, SHADER_INTEGER_DOT_PRODUCT_PROPERTIES, ShaderIntegerDotProductProperties,
           s->integerDotProduct4x8BitPackedMixedSignednessAccelerated = posed.mixed_dot)
    DEVICE(out, SHADER_CORE_PROPERTIES_2_AMD, ShaderCoreProperties2AMD,
           s->activeComputeUnitCount = posed.units)
    DEVICE(out, SHADER_SM_BUILTINS_PROPERTIES_NV, ShaderSMBuiltinsPropertiesNV,
           s->shaderSMCount = posed.units)
}

static void get_features(VkPhysicalDevice physical, VkPhysicalDeviceFeatures2 *out)
{
    (void)physical;
    out->features.shaderInt64 = out->features.shaderFloat64 = true;
    DEVICE(out, VULKAN_1_1_FEATURES, Vulkan11Features, s->storageBuffer16BitAccess = true)
    DEVICE(out, VULKAN_1_2_FEATURES, Vulkan12Features,
           s->bufferDeviceAddress = s->timelineSemaphore = s->shaderInt8 = s->shaderFloat16 = true;
           s->vulkanMemoryModel = s->vulkanMemoryModelDeviceScope = true)
    DEVICE(out, SUBGROUP_SIZE_CONTROL_FEATURES, SubgroupSizeControlFeatures,
           s->subgroupSizeControl = s->computeFullSubgroups = true)
    DEVICE(out, SHADER_INTEGER_DOT_PRODUCT_FEATURES, ShaderIntegerDotProductFeatures,
           s->shaderIntegerDotProduct = true)
    FILL(out, CRIA_MATRIX_FEATURES, cria_matrix_features, s->matrices = true)
}

/* The card has no large BAR. */
static void get_memory(VkPhysicalDevice physical, VkPhysicalDeviceMemoryProperties2 *out)
{
    (void)physical;
    out->memoryProperties = (VkPhysicalDeviceMemoryProperties){
        .memoryHeapCount = 3,
        .memoryHeaps = {{32ull << 30},
                        {8ull << 30, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT},
                        {256 << 20, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}}};
}

static VkResult list_extensions(VkPhysicalDevice physical, const char *layer, uint32_t *count,
                                VkExtensionProperties *out)
{
    (void)physical, (void)layer;
    const char *names[] = {"VK_KHR_shader_integer_dot_product", "VK_EXT_subgroup_size_control",
                           posed.shapes[0].type ? "VK_KHR_cooperative_matrix" : "",
                           posed.vendor == CRIA_VENDOR_AMD ? "VK_AMD_shader_core_properties2" : "",
                           posed.vendor == CRIA_VENDOR_NVIDIA ? "VK_NV_shader_sm_builtins" : ""};
    *count = posed.lacks_extensions ? 0 : CRIA_COUNT(names);
    for (uint32_t i = 0; out && i < *count; i++)
        (void)snprintf(out[i].extensionName, sizeof out[i].extensionName, "%s", names[i]);
    return VK_SUCCESS;
}

static VkResult list_matrices(VkPhysicalDevice physical, uint32_t *count,
                              cria_matrix_properties *out)
{
    (void)physical;
    for (*count = 0; posed.shapes[*count].type; ++*count) out[*count] = posed.shapes[*count];
    return VK_SUCCESS;
}

static PFN_vkVoidFunction find(VkInstance instance, const char *name)
{
    (void)instance;
    assert_string_equal(name, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    return (PFN_vkVoidFunction)list_matrices;
}

static cria_vulkan_traits expect(model device, const char *want)
{
    const cria_vulkan vk = {.find = find,
                            .GetPhysicalDeviceProperties = get_properties,
                            .GetPhysicalDeviceProperties2 = get_more_properties,
                            .GetPhysicalDeviceFeatures2 = get_features,
                            .GetPhysicalDeviceMemoryProperties2 = get_memory,
                            .EnumerateDeviceExtensionProperties = list_extensions};
    cria_device d;
    cria_vulkan_traits traits;
    char got[100];
    posed = device;
    cria_vulkan_describe(&vk, 0, &d, &traits);
    (void)snprintf(got, sizeof got, "%d units; %u lanes; %ux%ux%u and %ux%ux%u", d.multiprocessors,
                   d.lanes, d.int8_matrices.m, d.int8_matrices.n, d.int8_matrices.k,
                   d.f16_matrices.m, d.f16_matrices.n, d.f16_matrices.k);
    assert_null(d.lacks);
    assert_string_equal(got, want);
    assert_true(device.is_integrated || (d.total == 8ull << 30 && traits.card_heap == 1));
    assert_int_equal(traits.floats.fusing, CRIA_FUSING_GLSL);
    return traits;
}

static void radeons_have_matrices_from_rdna3_on(void **state)
{
    (void)state;
    model radeon = {CRIA_VENDOR_AMD,
                    VK_DRIVER_ID_MESA_RADV,
                    32,
                    64,
                    40,
                    {HALVES(16, 16, 16), SHAPE(16, 16, 16, U8, U32), SHAPE(16, 16, 16, I8, I32)},
                    true};
    expect(radeon, "20 units; 32 lanes; 16x16x16 and 16x16x16");
    radeon.driver = VK_DRIVER_ID_AMD_PROPRIETARY;
    expect(radeon, "20 units; 32 lanes; 16x16x16 and 16x16x16");
    radeon.mixed_dot = false;
    expect(radeon, "20 units; 32 lanes; 0x0x0 and 0x0x0");
    expect((model){CRIA_VENDOR_AMD, VK_DRIVER_ID_MESA_RADV, 64, 64, 7},
           "4 units; 64 lanes; 0x0x0 and 0x0x0");
}

static void the_largest_shape_that_fits_is_taken(void **state)
{
    (void)state;
    model card = {CRIA_VENDOR_NVIDIA,
                  VK_DRIVER_ID_NVIDIA_PROPRIETARY,
                  32,
                  32,
                  128,
                  {HALVES(16, 8, 8), HALVES(16, 16, 16), SHAPE(8, 8, 32, I8, I32),
                   SHAPE(16, 16, 32, I8, I32), SHAPE(32, 16, 32, I8, I32)}};
    expect(card, "128 units; 32 lanes; 16x16x32 and 16x16x16");
    card.shapes[2].scope = 2;
    card.shapes[5].saturates = true;
    expect(card, "128 units; 32 lanes; 8x8x32 and 16x8x8");
}

static void intel_gives_each_lane_a_column(void **state)
{
    (void)state;
    expect((model){CRIA_VENDOR_INTEL, VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA, 8, 32,
                   .shapes = {HALVES(8, 8, 16), SHAPE(8, 8, 32, I8, I32)}},
           "24 units; 8 lanes; 8x8x32 and 8x8x16");
    expect((model){CRIA_VENDOR_INTEL, VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA, 16, 32,
                   .shapes = {HALVES(8, 16, 16), SHAPE(8, 16, 32, I8, I32)}},
           "24 units; 16 lanes; 8x16x32 and 8x16x16");
}

static void matrices_that_mesa_may_emulate_are_left_alone(void **state)
{
    (void)state;
    model laptop = {CRIA_VENDOR_INTEL,
                    VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA,
                    8,
                    32,
                    .shapes = {HALVES(8, 16, 16)},
                    .is_integrated = true};
    expect(laptop, "8 units; 8 lanes; 0x0x0 and 0x0x0");
    laptop.fewest_lanes = 16;
    expect(laptop, "8 units; 16 lanes; 0x0x0 and 8x16x16");
}

static void without_extensions_or_with_wider_subgroups_it_is_plain(void **state)
{
    (void)state;
    expect((model){0x106b, VK_DRIVER_ID_MOLTENVK, 32, 32, .lacks_extensions = true},
           "24 units; 1 lanes; 0x0x0 and 0x0x0");
    expect((model){0x5143, VK_DRIVER_ID_MESA_TURNIP, 128, 128, .shapes = {HALVES(16, 16, 16)}},
           "24 units; 1 lanes; 0x0x0 and 0x0x0");
}

/* Each can keep the denormals of 16 and 32 bits, but not those of 64. */
static void modes_that_depend_on_another_width_are_not_asked_for(void **state)
{
    (void)state;
    const uint32_t widths[] = {[VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL] = 16 + 32,
                               [VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_32_BIT_ONLY] = 32,
                               [VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE] = 0};
    for (uint32_t i = 0; i < CRIA_COUNT(widths); i++) {
        const model device = {.fewest_lanes = 32, .most_lanes = 32, .independence = i};
        assert_int_equal(expect(device, "24 units; 32 lanes; 0x0x0 and 0x0x0").floats.denormals,
                         widths[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(radeons_have_matrices_from_rdna3_on),
        cmocka_unit_test(the_largest_shape_that_fits_is_taken),
        cmocka_unit_test(intel_gives_each_lane_a_column),
        cmocka_unit_test(matrices_that_mesa_may_emulate_are_left_alone),
        cmocka_unit_test(without_extensions_or_with_wider_subgroups_it_is_plain),
        cmocka_unit_test(modes_that_depend_on_another_width_are_not_asked_for),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
