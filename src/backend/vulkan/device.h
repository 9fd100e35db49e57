/* An open Vulkan device, and its calls of gpu/device.h. */
#pragma once

#include "backend/vulkan/stream.h"
#include "backend/vulkan/traits.h"

/* Each allocation is one buffer, and everything else knows only addresses. */
typedef struct cria_allocation {
    VkBuffer buffer;
    VkDeviceMemory memory;
    cria_address address;
    uint64_t size;
    uint32_t heap;
    char *data;         /* If the host reaches it too. */
    const void *pinned; /* The start of the host's own memory, if it is a piece of that. */
} cria_allocation;

typedef struct cria_vulkan_place {
    VkBuffer buffer;
    uint64_t offset;
} cria_vulkan_place;

struct cria_gpu_device {
    cria_vulkan vk;
    cria_device info;
    cria_vulkan_traits traits;
    VkDevice device;
    cria_mutex listing; /* Held to change the allocations, and by other threads to read them. */
    cria_allocation *allocations;
    size_t n_allocations, allocation_capacity;

    VkPipelineLayout layout;
    VkPipelineCache cache;
    size_t cached_size;

    cria_vulkan_stream stream;
};

extern const struct cria_attention_calls cria_vulkan_attention;

/* memory.c */
cria_address cria_vulkan_allocate(cria_gpu_device *d, uint64_t size);
int cria_vulkan_allocate_staging(cria_gpu_device *d, size_t size, cria_staged *out);
/* Memory that the host only writes, and that is as near to the device as can be. */
int cria_vulkan_allocate_arguments(cria_gpu_device *d, size_t size, cria_staged *out);
void cria_vulkan_release(cria_gpu_device *d, cria_address address); /* Waits for the queues. */
void cria_vulkan_release_all(cria_gpu_device *d);
int cria_vulkan_pin(cria_gpu_device *d, void *data, size_t size);
void cria_vulkan_unpin(cria_gpu_device *d, void *data);
cria_vulkan_place cria_vulkan_locate(cria_gpu_device *d, cria_address address); /* On any thread. */
/* Where the device has the host's memory, or 0. Lowers *size to how much of it lies there. */
cria_address cria_vulkan_reach(cria_gpu_device *d, const char *data, uint64_t *size);

/* kernels.c */
uint64_t cria_vulkan_hash_kernels(uint64_t seed);
int cria_vulkan_compile(cria_gpu_device *d, const cria_variant *variant, cria_code *out);
void cria_vulkan_release_kernel(cria_gpu_device *d, cria_code code);
void cria_vulkan_load_kernels(cria_gpu_device *d, const char *folder);
void cria_vulkan_save_kernels(cria_gpu_device *d, const char *folder);
