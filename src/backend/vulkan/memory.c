/* Device memory. */
#include <assert.h>

#include "backend/vulkan/device.h"
#include "backend/vulkan/features.h"

#define HOST_POINTER VK_EXTERNAL_MEMORY_HANDLE_TYPE_HOST_ALLOCATION_BIT_EXT
#define SHARED (VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT)

enum { PINNED_PIECE = 1 << 30, PAGE = 4096 };

/* Only local memory comes from what is set aside for an integrated GPU, which may exceed its heap.
 * A card without a large BAR has a second, small heap that the host can map. The driver needs that
 * too, so it is not for what the first has no room for. */
static uint64_t capacity(const cria_gpu_device *d, VkMemoryType type, VkMemoryPropertyFlags wanted)
{
    if (d->info.kind == CRIA_DEVICE_DISCRETE && !(wanted & SHARED) &&
        type.heapIndex != d->traits.card_heap)
        return 0;
    const bool local = type.propertyFlags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    return CRIA_MAX(d->traits.memory.memoryHeaps[type.heapIndex].size,
                    local ? d->traits.set_aside : 0);
}

static uint32_t types_for_pinned(const cria_gpu_device *d, const void *data)
{
    const PFN_vkGetMemoryHostPointerPropertiesEXT ask =
        (PFN_vkGetMemoryHostPointerPropertiesEXT)d->vk.find(d->vk.instance,
                                                            "vkGetMemoryHostPointerPropertiesEXT");
    VkMemoryHostPointerPropertiesEXT p = {VK_STRUCTURE_TYPE_MEMORY_HOST_POINTER_PROPERTIES_EXT};
    return ask && ask(d->device, HOST_POINTER, data, &p) == VK_SUCCESS ? p.memoryTypeBits : 0;
}

/* Tries the memory types that have all of `wanted`, in the driver's order, which is best first. */
static bool bind_memory(cria_gpu_device *d, cria_allocation *a, VkMemoryPropertyFlags wanted)
{
    const cria_vulkan *vk = &d->vk;
    const VkMemoryPropertyFlags ordinary = wanted | (VK_MEMORY_PROPERTY_LAZILY_ALLOCATED_BIT - 1);
    VkMemoryRequirements needs;
    vk->GetBufferMemoryRequirements(d->device, a->buffer, &needs);
    if (a->pinned) needs.memoryTypeBits &= needs.size == a->size ? types_for_pinned(d, a->data) : 0;
    const VkImportMemoryHostPointerInfoEXT import = {
        VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT, NULL, HOST_POINTER, a->data};
    for (uint32_t i = 0; i < d->traits.memory.memoryTypeCount; i++) {
        const VkMemoryType type = d->traits.memory.memoryTypes[i];
        if (!(needs.memoryTypeBits >> i & 1) || (type.propertyFlags & wanted) != wanted ||
            type.propertyFlags & ~ordinary)
            continue;
        uint64_t used = needs.size;
        for (size_t j = 0; j < d->n_allocations; j++)
            if (d->allocations[j].heap == type.heapIndex) used += d->allocations[j].size;
        if (used > capacity(d, type, wanted)) continue;

        const VkMemoryAllocateFlagsInfo flags = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                                 a->pinned ? &import : NULL,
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

static bool grow_list(cria_gpu_device *d)
{
    cria_mutex_lock(&d->listing);
    const bool grown = cria_grow(&d->allocations, &d->allocation_capacity, d->n_allocations + 1,
                                 sizeof *d->allocations);
    cria_mutex_unlock(&d->listing);
    return grown;
}

/* `a` has its size, and if it is pinned, its data. All queues share it. */
static cria_allocation *allocate(cria_gpu_device *d, cria_allocation a,
                                 VkMemoryPropertyFlags wanted, VkMemoryPropertyFlags otherwise)
{
    const cria_vulkan *vk = &d->vk;
    const cria_vulkan_queue *queues = d->stream.queues;
    const uint32_t families[] = {queues[CRIA_QUEUE_WORK].family, queues[CRIA_QUEUE_UPLOADS].family};
    const VkExternalMemoryBufferCreateInfo external = {
        VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO, NULL, HOST_POINTER};
    const VkBufferCreateInfo info = {
        VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        a.pinned ? &external : NULL,
        .size = a.size,
        .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT |
                 VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT,
        .sharingMode =
            families[0] == families[1] ? VK_SHARING_MODE_EXCLUSIVE : VK_SHARING_MODE_CONCURRENT,
        .queueFamilyIndexCount = 2,
        .pQueueFamilyIndices = families};
    if (a.size > d->traits.largest_allocation || !grow_list(d) ||
        vk->CreateBuffer(d->device, &info, NULL, &a.buffer) != VK_SUCCESS)
        return NULL;
    if (!bind_memory(d, &a, wanted) && (otherwise == wanted || !bind_memory(d, &a, otherwise))) {
        vk->DestroyBuffer(d->device, a.buffer, NULL);
        return NULL;
    }
    const VkBufferDeviceAddressInfo address = {VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
                                               .buffer = a.buffer};
    a.address = vk->GetBufferDeviceAddress(d->device, &address);
    cria_mutex_lock(&d->listing);
    cria_allocation *listed = &d->allocations[d->n_allocations++];
    *listed = a;
    cria_mutex_unlock(&d->listing);
    return listed;
}

/* To an integrated GPU, the memory that is not called its own is just as near. */
cria_address cria_vulkan_allocate(cria_gpu_device *d, uint64_t size)
{
    const VkMemoryPropertyFlags local = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    const bool discrete = d->info.kind == CRIA_DEVICE_DISCRETE;
    const cria_allocation *a =
        allocate(d, (cria_allocation){.size = size}, local, discrete ? local : 0);
    return a ? a->address : 0;
}

static int allocate_mapped(cria_gpu_device *d, size_t size, VkMemoryPropertyFlags preferred,
                           cria_staged *out)
{
    cria_allocation *a = allocate(d, (cria_allocation){.size = size}, SHARED | preferred, SHARED);
    if (!a) return VK_ERROR_OUT_OF_HOST_MEMORY;
    CRIA_GPU_TRY(d->vk.MapMemory(d->device, a->memory, 0, VK_WHOLE_SIZE, 0, &out->data));
    out->address = a->address;
    cria_mutex_lock(&d->listing);
    a->data = out->data;
    cria_mutex_unlock(&d->listing);
    return VK_SUCCESS;
}

int cria_vulkan_allocate_staging(cria_gpu_device *d, size_t size, cria_staged *out)
{
    return allocate_mapped(d, size, VK_MEMORY_PROPERTY_HOST_CACHED_BIT, out);
}

int cria_vulkan_allocate_arguments(cria_gpu_device *d, size_t size, cria_staged *out)
{
    return allocate_mapped(d, size, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, out);
}

static cria_allocation *find(const cria_gpu_device *d, cria_address address)
{
    cria_allocation *a = d->allocations;
    while (address - a->address >= a->size) a++;
    assert(a < d->allocations + d->n_allocations);
    return a;
}

cria_vulkan_place cria_vulkan_locate(cria_gpu_device *d, cria_address address)
{
    cria_mutex_lock(&d->listing);
    const cria_allocation *a = find(d, address);
    const cria_vulkan_place place = {a->buffer, address - a->address};
    cria_mutex_unlock(&d->listing);
    return place;
}

cria_address cria_vulkan_reach(cria_gpu_device *d, const char *data, uint64_t *size)
{
    cria_address address = 0;
    cria_mutex_lock(&d->listing);
    for (const cria_allocation *a = d->allocations; a < d->allocations + d->n_allocations; a++) {
        const uint64_t offset = (uintptr_t)data - (uintptr_t)a->data;
        if (!a->data || offset >= a->size) continue;
        *size = CRIA_MIN(*size, a->size - offset);
        address = a->address + offset;
    }
    cria_mutex_unlock(&d->listing);
    return address;
}

static void destroy(cria_gpu_device *d, cria_allocation *a)
{
    d->vk.DestroyBuffer(d->device, a->buffer, NULL);
    d->vk.FreeMemory(d->device, a->memory, NULL);
    cria_mutex_lock(&d->listing);
    *a = d->allocations[--d->n_allocations];
    cria_mutex_unlock(&d->listing);
}

/* A queue that fails here says so at its next call. */
void cria_vulkan_release(cria_gpu_device *d, cria_address address)
{
    cria_vulkan_drain(d, &d->stream.queues[CRIA_QUEUE_WORK]);
    cria_vulkan_drain(d, &d->stream.queues[CRIA_QUEUE_UPLOADS]);
    destroy(d, find(d, address));
}

void cria_vulkan_release_all(cria_gpu_device *d)
{
    while (d->n_allocations) destroy(d, d->allocations);
    cria_free(d->allocations);
}

void cria_vulkan_unpin(cria_gpu_device *d, void *data)
{
    for (size_t i = d->n_allocations; i-- > 0;)
        if (d->allocations[i].pinned == data) cria_vulkan_release(d, d->allocations[i].address);
}

/* AMD's driver in Linux walks every imported page at every submission, which for a few GiB takes
 * longer than a decoding step. */
static bool can_pin(const cria_gpu_device *d, const void *data)
{
    VkPhysicalDevice physical = d->vk.physical[d->info.number];
    VkPhysicalDeviceExternalMemoryHostPropertiesEXT host = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_EXTERNAL_MEMORY_HOST_PROPERTIES_EXT};
    VkPhysicalDeviceProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &host};
    if (d->info.vendor == CRIA_VENDOR_AMD ||
        !cria_vulkan_has_extension(&d->vk, physical, VK_EXT_EXTERNAL_MEMORY_HOST_EXTENSION_NAME))
        return false;
    d->vk.GetPhysicalDeviceProperties2(physical, &all);
    return host.minImportedHostPointerAlignment <= PAGE && (uintptr_t)data % PAGE == 0;
}

int cria_vulkan_pin(cria_gpu_device *d, void *data, size_t size)
{
    if (!can_pin(d, data)) return VK_ERROR_FEATURE_NOT_PRESENT;
    size = CRIA_ROUND_UP(size, PAGE);
    for (size_t at = 0; at < size; at += PINNED_PIECE) {
        const cria_allocation piece = {
            .size = CRIA_MIN(size - at, PINNED_PIECE), .data = (char *)data + at, .pinned = data};
        if (allocate(d, piece, SHARED, SHARED)) continue;
        cria_vulkan_unpin(d, data);
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    }
    return VK_SUCCESS;
}
