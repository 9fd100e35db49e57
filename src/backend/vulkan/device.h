/* An open Vulkan device, and its calls of gpu/device.h. */
#pragma once

#include "backend/gpu/device.h"
#include "backend/vulkan/traits.h"

/* Each allocation is one buffer, and everything else knows only addresses. */
typedef struct cria_allocation {
    VkBuffer buffer;
    VkDeviceMemory memory;
    cria_address address;
    uint64_t size;
    uint32_t heap;
} cria_allocation;

struct cria_gpu_device {
    cria_vulkan vk;
    cria_device info;
    cria_vulkan_traits traits;
    VkDevice device;
    cria_allocation *allocations;
    size_t n_allocations, allocation_capacity;

    VkPipelineLayout layout;
    VkPipelineCache cache;
    size_t cached_size;

    /* One command buffer is recorded while the other runs. */
    VkQueue queue;
    VkCommandPool pool;
    VkCommandBuffer commands[2];
    VkFence fences[2];
    bool running[2], recording;
    int current;
};

extern const struct cria_attention_calls cria_vulkan_attention;

/* memory.c */
cria_address cria_vulkan_allocate(cria_gpu_device *d, uint64_t size);
int cria_vulkan_allocate_staging(cria_gpu_device *d, size_t size, cria_staged *out);
void cria_vulkan_release(cria_gpu_device *d, cria_address address);
cria_allocation *cria_vulkan_locate(const cria_gpu_device *d, cria_address address);

/* kernels.c */
uint64_t cria_vulkan_hash_kernels(uint64_t seed);
/* Its only push constant is the address of its arguments. */
int cria_vulkan_pipeline(cria_gpu_device *d, const cria_variant *variant, VkPipeline *out);
int cria_vulkan_compile(cria_gpu_device *d, const cria_variant *variant, cria_kernel *out);
void cria_vulkan_release_kernel(cria_gpu_device *d, cria_kernel kernel);
void cria_vulkan_load_kernels(cria_gpu_device *d, const char *folder);
void cria_vulkan_save_kernels(cria_gpu_device *d, const char *folder);

/* commands.c */
int cria_vulkan_barrier(cria_gpu_device *d);
int cria_vulkan_dispatch(cria_gpu_device *d, cria_kernel kernel, const void *arguments, size_t size,
                         cria_grid grid, const cria_gpu_order *order);
int cria_vulkan_copy(cria_gpu_device *d, cria_address to, cria_address from, uint64_t size);
int cria_vulkan_clear(cria_gpu_device *d, cria_address address, uint64_t size);
int cria_vulkan_submit(cria_gpu_device *d);
int cria_vulkan_wait(cria_gpu_device *d);

/* Returns from the calling function if `call` fails. */
#define CRIA_VULKAN_TRY(call)                                                                      \
    do {                                                                                           \
        const int try_result = (call);                                                             \
        if (try_result != VK_SUCCESS) return try_result;                                           \
    } while (0)
