/* Vulkan's loader, opened at run time so that the program also starts without it. */
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include "backend/driver.h"

#define CRIA_VULKAN_CALLS(X)                                                                       \
    X(EnumeratePhysicalDevices)                                                                    \
    X(EnumerateDeviceExtensionProperties)                                                          \
    X(GetPhysicalDeviceProperties)                                                                 \
    X(GetPhysicalDeviceProperties2)                                                                \
    X(GetPhysicalDeviceFeatures2)                                                                  \
    X(GetPhysicalDeviceMemoryProperties2)                                                          \
    X(GetPhysicalDeviceQueueFamilyProperties)                                                      \
    X(CreateDevice)                                                                                \
    X(DestroyDevice)                                                                               \
    X(DeviceWaitIdle)                                                                              \
    X(GetDeviceQueue)                                                                              \
    X(QueueSubmit)                                                                                 \
    X(CreateBuffer)                                                                                \
    X(DestroyBuffer)                                                                               \
    X(GetBufferMemoryRequirements)                                                                 \
    X(GetBufferDeviceAddress)                                                                      \
    X(AllocateMemory)                                                                              \
    X(FreeMemory)                                                                                  \
    X(BindBufferMemory)                                                                            \
    X(MapMemory)                                                                                   \
    X(CreateShaderModule)                                                                          \
    X(DestroyShaderModule)                                                                         \
    X(CreatePipelineLayout)                                                                        \
    X(DestroyPipelineLayout)                                                                       \
    X(CreatePipelineCache)                                                                         \
    X(DestroyPipelineCache)                                                                        \
    X(GetPipelineCacheData)                                                                        \
    X(CreateComputePipelines)                                                                      \
    X(DestroyPipeline)                                                                             \
    X(CreateCommandPool)                                                                           \
    X(DestroyCommandPool)                                                                          \
    X(AllocateCommandBuffers)                                                                      \
    X(BeginCommandBuffer)                                                                          \
    X(EndCommandBuffer)                                                                            \
    X(FreeCommandBuffers)                                                                          \
    X(CreateSemaphore)                                                                             \
    X(DestroySemaphore)                                                                            \
    X(WaitSemaphores)                                                                              \
    X(GetSemaphoreCounterValue)                                                                    \
    X(CreateQueryPool)                                                                             \
    X(DestroyQueryPool)                                                                            \
    X(ResetQueryPool)                                                                              \
    X(GetQueryPoolResults)                                                                         \
    X(CmdWriteTimestamp)                                                                           \
    X(CmdBindPipeline)                                                                             \
    X(CmdPushConstants)                                                                            \
    X(CmdDispatch)                                                                                 \
    X(CmdCopyBuffer)                                                                               \
    X(CmdFillBuffer)                                                                               \
    X(CmdPipelineBarrier)

typedef struct cria_vulkan {
    VkInstance instance;
    PFN_vkGetInstanceProcAddr find;
    PFN_vkSetDebugUtilsObjectNameEXT name_object; /* May be NULL. */
    VkPhysicalDevice physical[CRIA_MAX_DEVICES];
    uint32_t n_physical;
#define CRIA_MEMBER(name) PFN_vk##name name;
    CRIA_VULKAN_CALLS(CRIA_MEMBER)
#undef CRIA_MEMBER
} cria_vulkan;

/* Every caller gets the same instance, which lasts as long as the process. Or else zeros. */
cria_status cria_vulkan_open(cria_vulkan *vk, cria_error *err);
