/* Memory and buffers. No address is given twice, and each allocation has a margin that stays
 * readable, so that a stray access is reported and does not crash. */
#include <sys/mman.h>

#include "shim.h"

enum { MARGIN = 1 << 20, ALIGNMENT = 256, PAGE = 4096 };

typedef struct VkDeviceMemory_T {
    char *data;
    VkDeviceSize size;
    VkMemoryPropertyFlags flags;
    bool imported;
} allocation;

static LIST(buffer *) buffers;

EXPORTED __typeof__(*(
    PFN_vkGetPhysicalDeviceMemoryProperties2)0) shim_vkGetPhysicalDeviceMemoryProperties2;

static VkPhysicalDeviceMemoryProperties memory_of(const device *d)
{
    VkPhysicalDeviceMemoryProperties2 all = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
    shim_vkGetPhysicalDeviceMemoryProperties2(d->physical, &all);
    return all.memoryProperties;
}

/* Local memory comes from the device's own and then from the machine, as Linux evicts what does
 * not fit. Other memory comes only from the machine. */
static bool has_room(const device *d)
{
    return !control("KIND") ||
           ((double)d->taken[0] <= number("BORROWED") &&
            (double)(d->taken[0] + d->taken[1]) <= number("MEMORY") + number("BORROWED"));
}

static VkDeviceSize *taken(device *d, const allocation *a)
{
    return &d->taken[a->flags & VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT];
}

CALL(VkResult, AllocateMemory)
(VkDevice handle, const VkMemoryAllocateInfo *info, const VkAllocationCallbacks *callbacks,
 VkDeviceMemory *out)
{
    static int count;
    LOCKED;
    device *d = device_of(handle);
    const VkImportMemoryHostPointerInfoEXT *import =
        find_link(info, VK_STRUCTURE_TYPE_IMPORT_MEMORY_HOST_POINTER_INFO_EXT);
    allocation a = {import ? import->pHostPointer : NULL, info->allocationSize,
                    memory_of(d).memoryTypes[info->memoryTypeIndex].propertyFlags, import};
    if (import && ((uintptr_t)a.data | a.size) % PAGE) complain("an import is not of whole pages");
    *taken(d, &a) += a.size;
    if (++count == number("FAIL_ALLOCATION") || !has_room(d)) {
        *taken(d, &a) -= a.size;
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    }
    if (!import) {
        a.data = mmap(NULL, a.size + 2 * MARGIN, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (a.data == MAP_FAILED) abort();
        a.data += MARGIN;
        if (control("WATCH")) memset(a.data, 0xff, a.size); /* A GPU's need not be clear. */
    }
    trace(d, "%s %lu %lu", import ? "import" : "allocate", (uintptr_t)a.data, a.size);
    *out = duplicate(&a, sizeof a);
    return VK_SUCCESS;
}

CALL(void, FreeMemory)(VkDevice handle, VkDeviceMemory a, const VkAllocationCallbacks *callbacks)
{
    LOCKED;
    if (!a) return;
    *taken(device_of(handle), a) -= a->size;
    trace(device_of(handle), "free %lu %lu", (uintptr_t)a->data, a->size);
    if (!a->imported) madvise(a->data, a->size, MADV_DONTNEED);
    free(a);
}

CALL(VkResult, MapMemory)
(VkDevice handle, VkDeviceMemory a, VkDeviceSize offset, VkDeviceSize size, VkMemoryMapFlags flags,
 void **out)
{
    LOCKED;
    if (!(a->flags & VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT)) return VK_ERROR_MEMORY_MAP_FAILED;
    trace(device_of(handle), "map %lu %lu", (uintptr_t)a->data, a->size);
    *out = a->data + offset;
    return VK_SUCCESS;
}

CALL(VkResult, GetMemoryHostPointerPropertiesEXT)
(VkDevice handle, VkExternalMemoryHandleTypeFlagBits type, const void *data,
 VkMemoryHostPointerPropertiesEXT *out)
{
    out->memoryTypeBits = control("KIND") ? 2 : 1;
    return VK_SUCCESS;
}

CALL(VkResult, CreateBuffer)
(VkDevice handle, const VkBufferCreateInfo *info, const VkAllocationCallbacks *callbacks,
 VkBuffer *out)
{
    *out = NEW(buffer, device_of(handle), 0, info->size,
               info->sharingMode == VK_SHARING_MODE_CONCURRENT);
    return VK_SUCCESS;
}

/* Commands that have yet to run may name it, so what is left of it stays. */
CALL(void, DestroyBuffer)(VkDevice handle, VkBuffer b, const VkAllocationCallbacks *callbacks)
{
    LOCKED;
    if (!b) return;
    size_t kept = 0;
    EACH (other, buffers)
        if (*other != b) buffers.at[kept++] = *other;
    buffers.count = kept;
    free(b->bits[READ]);
    free(b->bits[WRITE]);
    b->size = 0;
}

CALL(void, GetBufferMemoryRequirements)(VkDevice handle, VkBuffer b, VkMemoryRequirements *out)
{
    *out = (VkMemoryRequirements){(b->size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT, ALIGNMENT,
                                  (1u << memory_of(device_of(handle)).memoryTypeCount) - 1};
}

CALL(VkResult, BindBufferMemory)(VkDevice handle, VkBuffer b, VkDeviceMemory a, VkDeviceSize offset)
{
    LOCKED;
    if (offset + b->size > a->size) complain("a buffer is larger than its memory");
    b->address = (uintptr_t)a->data + offset;
    APPEND(buffers, b);
    return VK_SUCCESS;
}

CALL(VkDeviceAddress, GetBufferDeviceAddress)
(VkDevice handle, const VkBufferDeviceAddressInfo *info)
{
    return info->buffer->address;
}

buffer *buffer_at(const device *d, uint64_t address, uint64_t size)
{
    EACH (b, buffers)
        if ((*b)->device == d && address >= (*b)->address &&
            address + size <= (*b)->address + (*b)->size)
            return *b;
    return NULL;
}

void note_use(buffer *b, const queue *q)
{
    b->families |= 1u << q->family;
    if (!b->shared && b->families != 1u << q->family)
        complain("two families of queues use a buffer that is not shared");
}
