/* Device memory. Each allocation is one buffer, and everything else knows only addresses. */
#include <assert.h>

#include "backend/vulkan/gpu.h"

enum { ALIGNMENT = 256, SLAB = 1 << 30 }; /* Every device can allocate 1 GiB at once. */

/* Tries the memory types that have all of `wanted`, in the driver's order, which is best first. */
static bool bind_memory(cria_gpu *gpu, cria_allocation *a, VkMemoryPropertyFlags wanted)
{
    const cria_loader *vk = &gpu->vk;
    const VkMemoryPropertyFlags ordinary = wanted | (VK_MEMORY_PROPERTY_LAZILY_ALLOCATED_BIT - 1);
    VkMemoryRequirements needs;
    vk->GetBufferMemoryRequirements(gpu->device, a->buffer, &needs);
    for (uint32_t i = 0; i < gpu->memory.memoryTypeCount; i++) {
        const VkMemoryType type = gpu->memory.memoryTypes[i];
        if (!(needs.memoryTypeBits >> i & 1) || (type.propertyFlags & wanted) != wanted ||
            type.propertyFlags & ~ordinary)
            continue;
        uint64_t used = needs.size;
        for (size_t j = 0; j < gpu->n_allocations; j++)
            if (gpu->allocations[j].heap == type.heapIndex) used += gpu->allocations[j].size;
        if (used > gpu->memory.memoryHeaps[type.heapIndex].size) continue;

        const VkMemoryAllocateFlagsInfo flags = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                                 .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
        const VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags,
                                           needs.size, i};
        if (vk->AllocateMemory(gpu->device, &info, NULL, &a->memory) != VK_SUCCESS) continue;
        a->heap = type.heapIndex;
        if (vk->BindBufferMemory(gpu->device, a->buffer, a->memory, 0) == VK_SUCCESS) return true;
        vk->FreeMemory(gpu->device, a->memory, NULL);
    }
    return false;
}

static const cria_allocation *allocate(cria_gpu *gpu, uint64_t size, VkMemoryPropertyFlags wanted,
                                       VkMemoryPropertyFlags otherwise)
{
    const cria_loader *vk = &gpu->vk;
    const VkBufferCreateInfo info = {
        VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = size,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
                 VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    cria_allocation a = {.size = size};
    if (!cria_gpu_works(gpu) || size > gpu->largest_allocation ||
        !cria_grow(&gpu->allocations, &gpu->allocation_capacity, gpu->n_allocations + 1,
                   sizeof a) ||
        vk->CreateBuffer(gpu->device, &info, NULL, &a.buffer) != VK_SUCCESS)
        return NULL;
    if (!bind_memory(gpu, &a, wanted) &&
        (otherwise == wanted || !bind_memory(gpu, &a, otherwise))) {
        vk->DestroyBuffer(gpu->device, a.buffer, NULL);
        return NULL;
    }
    const VkBufferDeviceAddressInfo address = {VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                               .buffer = a.buffer};
    a.address = vk->GetBufferDeviceAddress(gpu->device, &address);
    gpu->allocations[gpu->n_allocations] = a;
    return &gpu->allocations[gpu->n_allocations++];
}

/* To an integrated GPU, the memory that is not called its own is just as near. */
cria_address cria_gpu_allocate(cria_gpu *gpu, uint64_t size)
{
    const VkMemoryPropertyFlags local = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    const cria_allocation *a =
        allocate(gpu, size, local, gpu->info.kind == CRIA_DEVICE_DISCRETE ? local : 0);
    return a ? a->address : 0;
}

void cria_gpu_open_staging(cria_gpu *gpu)
{
    const VkMemoryPropertyFlags shared =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    const cria_allocation *a =
        allocate(gpu, CRIA_STAGING_SIZE, shared | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, shared);
    gpu->staging.address = a ? a->address : 0;
    cria_gpu_check(
        gpu,
        a ? gpu->vk.MapMemory(gpu->device, a->memory, 0, VK_WHOLE_SIZE, 0, &gpu->staging.data)
          : VK_ERROR_OUT_OF_HOST_MEMORY,
        "start");
}

const cria_allocation *cria_gpu_locate(const cria_gpu *gpu, cria_address address)
{
    const cria_allocation *a = gpu->allocations;
    while (address - a->address >= a->size) a++;
    assert(a < gpu->allocations + gpu->n_allocations);
    return a;
}

void cria_gpu_release(cria_gpu *gpu, cria_address address)
{
    cria_allocation *a = &gpu->allocations[cria_gpu_locate(gpu, address) - gpu->allocations];
    gpu->vk.DestroyBuffer(gpu->device, a->buffer, NULL);
    gpu->vk.FreeMemory(gpu->device, a->memory, NULL);
    *a = gpu->allocations[--gpu->n_allocations];
}

cria_address cria_gpu_take(cria_gpu *gpu, uint64_t size)
{
    size = CRIA_ROUND_UP(CRIA_MAX(size, 1), ALIGNMENT);
    const uint64_t coming = gpu->expected - CRIA_MIN(gpu->taken, gpu->expected);
    gpu->taken += size;
    if (cria_gpu_works(gpu) && size > gpu->end - gpu->next) {
        const uint64_t slab = CRIA_MAX(size, CRIA_MIN(coming, SLAB));
        gpu->next = cria_gpu_allocate(gpu, slab);
        gpu->end = gpu->next + slab;
        if (!gpu->next) cria_gpu_check(gpu, VK_ERROR_OUT_OF_DEVICE_MEMORY, "hold the model");
    }
    if (!cria_gpu_works(gpu)) return ALIGNMENT;
    gpu->next += size;
    return gpu->next - size;
}

cria_address cria_gpu_constant(cria_gpu *gpu, const void *data, size_t size)
{
    if (!data) return 0;
    const cria_address address = cria_gpu_take(gpu, size);
    cria_gpu_upload(gpu, address, data, size);
    return address;
}
