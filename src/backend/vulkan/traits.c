/* Describes a device, and settles what of it we use. */
#include "backend/vulkan/traits.h"

#include <stdio.h>
#include <string.h>

#include "backend/vulkan/features.h"
#include "backend/vulkan/products.h"

enum { FEWEST_LANES = 4, MOST_LANES = 64, LISTED_MATRICES = 128 };

/* What a driver says of a device. What belongs to an absent extension is 0. */
typedef struct facts {
    cria_vulkan_features has;
    VkPhysicalDeviceVulkan11Properties v11;
    VkPhysicalDeviceVulkan12Properties v12;
    VkPhysicalDeviceSubgroupSizeControlProperties subgroups;
    VkPhysicalDeviceShaderIntegerDotProductProperties dot;
    VkPhysicalDeviceShaderCoreProperties2AMD amd;
    VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia;
} facts;

static void find_facts(facts *f, const cria_vulkan *vk, VkPhysicalDevice physical)
{
    *f = (facts){
        .v11 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES},
        .v12 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES},
        .subgroups = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES},
        .dot = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES},
        .amd = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD},
        .nvidia = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV},
    };
    const struct {
        void *properties;
        const char *extension;
    } parts[] = {
        {&f->v11},
        {&f->v12},
        {&f->subgroups, VK_EXT_SUBGROUP_SIZE_CONTROL_EXTENSION_NAME},
        {&f->dot, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME},
        {&f->amd, VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME},
        {&f->nvidia, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME},
    };
    for (size_t i = 0; i < CRIA_COUNT(parts); i++) {
        VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                           parts[i].properties};
        if (!parts[i].extension || cria_vulkan_has_extension(vk, physical, parts[i].extension))
            vk->GetPhysicalDeviceProperties2(physical, &all);
    }
    cria_vulkan_find_features(&f->has, vk, physical);
}

/* An integrated GPU may use all its heaps. Their sizes do not tell what is set aside for it: RADV
 * calls two thirds of their sum local, and Intel's driver all that it may borrow. */
static void find_memory(cria_device *device, cria_vulkan_traits *out, const cria_vulkan *vk,
                        VkPhysicalDevice physical)
{
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    const bool budgeted =
        cria_vulkan_has_extension(vk, physical, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
    VkPhysicalDeviceMemoryProperties2 memory = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, budgeted ? &budget : NULL};
    vk->GetPhysicalDeviceMemoryProperties2(physical, &memory);
    out->memory = memory.memoryProperties;
    for (uint32_t i = 0; i < out->memory.memoryHeapCount; i++) {
        const VkMemoryHeap heap = out->memory.memoryHeaps[i];
        if (device->kind == CRIA_DEVICE_DISCRETE) {
            if (!(heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) || heap.size <= device->total)
                continue;
            device->total = device->free = 0;
            out->card_heap = i;
        }
        device->total += heap.size;
        device->free +=
            budgeted ? budget.heapBudget[i] - CRIA_MIN(budget.heapUsage[i], budget.heapBudget[i])
                     : heap.size;
    }
    const cria_gpu_memory system = cria_device_memory(device);
    out->set_aside = system.own;
    device->set_aside = CRIA_MIN(system.own - CRIA_MIN(system.own_used, system.own), device->free);
}

static const char *find_lack(const facts *f, const VkPhysicalDeviceLimits *limits)
{
    if (!f->has.v12.bufferDeviceAddress) return "buffer device addresses";
    if (!f->has.v11.storageBuffer16BitAccess) return "16-bit storage";
    if (!f->has.core.features.shaderInt64) return "64-bit integers";
    if (limits->maxComputeSharedMemorySize < 32 << 10) return "32 KiB of shared memory";
    if (CRIA_MIN(limits->maxComputeWorkGroupInvocations, limits->maxComputeWorkGroupSize[0]) < 256)
        return "workgroups of 256";
    return NULL;
}

/* Only AMD and NVIDIA say. The guesses are for Intel's. */
static int count_multiprocessors(const facts *f, cria_device_kind kind)
{
    if (f->amd.activeComputeUnitCount) return (int)CRIA_CEIL_DIV(f->amd.activeComputeUnitCount, 2);
    if (f->nvidia.shaderSMCount) return (int)f->nvidia.shaderSMCount;
    return kind == CRIA_DEVICE_DISCRETE ? 24 : kind == CRIA_DEVICE_INTEGRATED ? 8 : 1;
}

/* The widths of float that may have a mode, of those that it is offered for. */
static uint32_t widths(VkShaderFloatControlsIndependence independence, bool f16, bool f32, bool f64)
{
    if (independence != VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL) f16 = f64 = f16 && f64;
    if (independence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE) f16 = f32 = f64 = f16 && f32;
    return 16u * f16 + 32u * f32 + 64u * f64;
}

/* lavapipe splits GLSL's fma, and its speed is of no account. */
static cria_float_rules find_float_rules(const facts *f)
{
#define WIDTHS(independence, mode)                                                                 \
    widths(independence, f->v12.mode##16, f->v12.mode##32, f->v12.mode##64)
    const bool emulates =
        f->v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE && f->has.core.features.shaderFloat64;
    return (cria_float_rules){
        WIDTHS(f->v12.denormBehaviorIndependence, shaderDenormPreserveFloat),
        WIDTHS(VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_ALL, shaderSignedZeroInfNanPreserveFloat),
        WIDTHS(f->v12.roundingModeIndependence, shaderRoundingModeRTEFloat),
        f->has.fma.f32 ? CRIA_FUSING_PROMISED
        : emulates     ? CRIA_FUSING_EMULATED
                       : CRIA_FUSING_GLSL,
    };
}

/* Has it all that machine.glsl uses unless PLAIN? */
static bool runs_full_shaders(const facts *f)
{
    const VkSubgroupFeatureFlags used =
        VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_VOTE_BIT |
        VK_SUBGROUP_FEATURE_ARITHMETIC_BIT | VK_SUBGROUP_FEATURE_BALLOT_BIT |
        VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
    return (f->v11.subgroupSupportedOperations & used) == used &&
           f->v11.subgroupSupportedStages & VK_SHADER_STAGE_COMPUTE_BIT &&
           f->has.subgroups.computeFullSubgroups && f->has.dot.shaderIntegerDotProduct &&
           f->has.v12.vulkanMemoryModel && f->has.v12.vulkanMemoryModelDeviceScope;
}

/* RDNA's own width is 32. Only Intel's narrowest subgroups give a lane 128 registers, which most
 * shaders need, and only they suit its matrix units, which give each lane a column. */
static void find_lanes(cria_device *device, cria_vulkan_traits *out, const facts *f)
{
    const bool chooses = f->has.subgroups.subgroupSizeControl &&
                         f->subgroups.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT;
    const uint32_t wanted = device->vendor == CRIA_VENDOR_INTEL ? 8 : 32;
    out->fewest_lanes = chooses ? f->subgroups.minSubgroupSize : f->v11.subgroupSize;
    out->most_lanes = chooses ? f->subgroups.maxSubgroupSize : f->v11.subgroupSize;
    const uint32_t lanes = CRIA_MIN(CRIA_MAX(wanted, out->fewest_lanes), out->most_lanes);
    const bool full = runs_full_shaders(f) && lanes >= FEWEST_LANES && lanes <= MOST_LANES;
    device->lanes = full ? lanes : 1;
}

/* AMD's own driver does so before RDNA 3, which is the first to have this dot product. Some
 * versions of Mesa do on Intel's integrated GPUs before Xe2, which has no subgroups of 8. */
static bool emulates_matrices(const cria_device *device, const facts *f)
{
    if (f->v12.driverID == VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA)
        return device->kind != CRIA_DEVICE_DISCRETE && f->subgroups.minSubgroupSize < 16;
    return device->vendor == CRIA_VENDOR_AMD && f->v12.driverID != VK_DRIVER_ID_MESA_RADV &&
           !f->dot.integerDotProduct4x8BitPackedMixedSignednessAccelerated;
}

static bool has_matrix_units(const cria_device *device, const facts *f)
{
    return device->lanes > 1 && f->has.matrices.matrices && f->has.v12.shaderInt8 &&
           f->has.v12.shaderFloat16 && !emulates_matrices(device, f);
}

/* Keeps the largest shape whose sides are 8 or 16, but for a depth of up to `deepest`. */
static void consider(cria_matrix_shape *best, cria_matrix_shape s, uint32_t deepest)
{
    const bool fits = (s.m == 8 || s.m == 16) && (s.n == 8 || s.n == 16) &&
                      (s.k == 8 || s.k == 16 || s.k == deepest);
    if (fits && s.m * s.n * s.k > best->m * best->n * best->k) *best = s;
}

/* Attention keeps its weights in such sums. */
static bool sums_in_halves(const cria_matrix_properties *listed, uint32_t count,
                           cria_matrix_shape shape)
{
    for (const cria_matrix_properties *p = listed; p < listed + count; p++)
        if (p->scope == CRIA_SCOPE_SUBGROUP && p->c == CRIA_COMPONENT_F16 &&
            memcmp(&p->shape, &shape, sizeof shape) == 0)
            return true;
    return false;
}

static void find_matrices(cria_device *device, const facts *f, const cria_vulkan *vk,
                          VkPhysicalDevice physical)
{
    const cria_list_matrices list = (cria_list_matrices)vk->find(
        vk->instance, "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR");
    cria_matrix_properties listed[LISTED_MATRICES] = {0};
    uint32_t count = LISTED_MATRICES;
    for (uint32_t i = 0; i < count; i++) listed[i].type = CRIA_MATRIX_PROPERTIES;
    if (!list || list(physical, &count, listed) < VK_SUCCESS) return;
    for (const cria_matrix_properties *p = listed; p < listed + count; p++) {
        if (p->scope != CRIA_SCOPE_SUBGROUP || p->saturates || p->a != p->b || p->c != p->result)
            continue;
        /* lavapipe crashes on its own shape at any other width. */
        if (f->v12.driverID == VK_DRIVER_ID_MESA_LLVMPIPE && p->shape.m != device->lanes) continue;
        if (p->a == CRIA_COMPONENT_I8 && p->c == CRIA_COMPONENT_I32)
            consider(&device->int8_matrices, p->shape, 32);
        if (p->a == CRIA_COMPONENT_F16 && p->c == CRIA_COMPONENT_F32 &&
            sums_in_halves(listed, count, p->shape))
            consider(&device->f16_matrices, p->shape, 16);
    }
}

static void name_features(cria_device *device)
{
    const cria_matrix_shape bytes = device->int8_matrices, halves = device->f16_matrices;
    char lanes[48] = "plain kernels only", matrices[96] = "no cooperative matrices";
    if (device->lanes > 1) (void)snprintf(lanes, sizeof lanes, "subgroups of %u", device->lanes);
    if (bytes.m || halves.m)
        (void)snprintf(matrices, sizeof matrices,
                       "cooperative matrices of %ux%ux%u bytes and %ux%ux%u halves", bytes.m,
                       bytes.n, bytes.k, halves.m, halves.n, halves.k);
    (void)snprintf(device->features, sizeof device->features, "%s; %s", lanes, matrices);
}

void cria_vulkan_describe(const cria_vulkan *vk, int number, cria_device *device,
                          cria_vulkan_traits *out)
{
    VkPhysicalDevice physical = vk->physical[number];
    *out = (cria_vulkan_traits){0};
    vk->GetPhysicalDeviceProperties(physical, &out->properties);
    const VkPhysicalDeviceType type = out->properties.deviceType;
    *device = (cria_device){
        .vendor = out->properties.vendorID, .number = number, .kind = CRIA_DEVICE_INTEGRATED};
    if (type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) device->kind = CRIA_DEVICE_DISCRETE;
    if (type == VK_PHYSICAL_DEVICE_TYPE_CPU) device->kind = CRIA_DEVICE_SOFTWARE;
    (void)snprintf(device->description, sizeof device->description, "%s",
                   out->properties.deviceName);
    if (out->properties.apiVersion < VK_API_VERSION_1_2) {
        device->lacks = "Vulkan 1.2";
        return;
    }
    facts f;
    find_facts(&f, vk, physical);
    (void)snprintf(device->vendor_driver, sizeof device->vendor_driver, "%s %s", f.v12.driverName,
                   f.v12.driverInfo);
    memcpy(device->uuid, f.v11.deviceUUID, sizeof device->uuid);
    device->lacks = find_lack(&f, &out->properties.limits);
    device->multiprocessors = count_multiprocessors(&f, device->kind);
    device->shared_memory = out->properties.limits.maxComputeSharedMemorySize;
    out->largest_allocation = f.v11.maxMemoryAllocationSize;
    out->floats = find_float_rules(&f);
    find_memory(device, out, vk, physical);
    find_lanes(device, out, &f);
    if (cria_has_matrix_shaders && has_matrix_units(device, &f))
        find_matrices(device, &f, vk, physical);
    device->slow_dot = !f.dot.integerDotProduct4x8BitPackedSignedAccelerated &&
                       f.v12.driverID != VK_DRIVER_ID_MESA_LLVMPIPE; /* Which is for testing it. */
    device->tile_shapes = cria_vulkan_count_tile_shapes(device);
    name_features(device);
}
