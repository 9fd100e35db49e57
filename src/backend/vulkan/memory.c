/* Device memory. */
#include <assert.h>

#include "backend/vulkan/device.h"

/* Only local memory comes from what is set aside for an integrated GPU, which may exceed its heap.
 */
static uint64_t capacity(const cria_gpu_device *d, VkMemoryType type)
{
    const bool local = type.propertyFlags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    return CRIA_MAX(d->traits.memory.memoryHeaps[type.heapIndex].size,
                    local ? d->traits.set_aside : 0);
}

/* Tries the memory types that have all of `wanted`, in the driver's order, which is best first. */
static bool bind_memory(cria_gpu_device *d, cria_allocation *a, VkMemoryPropertyFlags wanted)
{
    const cria_vulkan *vk = &d->vk;
    const VkMemoryPropertyFlags ordinary = wanted | (VK_MEMORY_PROPERTY_LAZILY_ALLOCATED_BIT - 1);
    VkMemoryRequirements needs;
    vk->GetBufferMemoryRequirements(d->device, a->buffer, &needs);
    for (uint32_t i = 0; i < d->traits.memory.memoryTypeCount; i++) {
        const VkMemoryType type = d->traits.memory.memoryTypes[i];
        if (!(needs.memoryTypeBits >> i & 1) || (type.propertyFlags & wanted) != wanted ||
            type.propertyFlags & ~ordinary)
            continue;
        uint64_t used = needs.size;
        for (size_t j = 0; j < d->n_allocations; j++)
            if (d->allocations[j].heap == type.heapIndex) used += d->allocations[j].size;
        if (used > capacity(d, type)) continue;

        const VkMemoryAllocateFlagsInfo flags = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                                 .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
        const VkMemoryAllocateInfo info = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags,
                                           needs.size, i};
        if (vk->AllocateMemory(d->device, &info, NULL, &a->memory) != VK_SUCCESS) continue;
        a->heap = type.heapIndex;
        if (vk->BindBufferMemory(d->device, a->buffer, a->memory, 0) == VK_SUCCESS) return true;
        vk->FreeMemory(d->device, a->memory, NULL);
    }
    return false;
}

static const cria_allocation *allocate(cria_gpu_device *d, uint64_t size,
                                       VkMemoryPropertyFlags wanted,
                                       VkMemoryPropertyFlags otherwise)
{
    const cria_vulkan *vk = &d->vk;
    const VkBufferCreateInfo info = {
        VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = size,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
                 VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    cria_allocation a = {.size = size};
    if (size > d->traits.largest_allocation ||
        !cria_grow(&d->allocations, &d->allocation_capacity, d->n_allocations + 1, sizeof a) ||
        vk->CreateBuffer(d->device, &info, NULL, &a.buffer) != VK_SUCCESS)
        return NULL;
    if (!bind_memory(d, &a, wanted) && (otherwise == wanted || !bind_memory(d, &a, otherwise))) {
        vk->DestroyBuffer(d->device, a.buffer, NULL);
        return NULL;
    }
    const VkBufferDeviceAddressInfo address = {VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                               .buffer = a.buffer};
    a.address = vk->GetBufferDeviceAddress(d->device, &address);
    d->allocations[d->n_allocations] = a;
    return &d->allocations[d->n_allocations++];
}

/* To an integrated GPU, the memory that is not called its own is just as near. */
cria_address cria_vulkan_allocate(cria_gpu_device *d, uint64_t size)
{
    const VkMemoryPropertyFlags local = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    const bool discrete = d->traits.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
    const cria_allocation *a = allocate(d, size, local, discrete ? local : 0);
    return a ? a->address : 0;
}

int cria_vulkan_allocate_staging(cria_gpu_device *d, size_t size, cria_staged *out)
{
    const VkMemoryPropertyFlags shared =
        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    const cria_allocation *a =
        allocate(d, size, shared | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, shared);
    if (!a) return VK_ERROR_OUT_OF_HOST_MEMORY;
    out->address = a->address;
    return d->vk.MapMemory(d->device, a->memory, 0, VK_WHOLE_SIZE, 0, &out->data);
}

cria_allocation *cria_vulkan_locate(const cria_gpu_device *d, cria_address address)
{
    cria_allocation *a = d->allocations;
    while (address - a->address >= a->size) a++;
    assert(a < d->allocations + d->n_allocations);
    return a;
}

void cria_vulkan_release(cria_gpu_device *d, cria_address address)
{
    cria_allocation *a = cria_vulkan_locate(d, address);
    d->vk.DestroyBuffer(d->device, a->buffer, NULL);
    d->vk.FreeMemory(d->device, a->memory, NULL);
    *a = d->allocations[--d->n_allocations];
}
