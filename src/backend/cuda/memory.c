/* A device's memory, and the machine's that it has mapped. */
#include <stdlib.h>

#include "backend/cuda/device.h"
#include "base/memory.h"

enum { PORTABLE = 1, MAPPED = 2 };             /* Flags that both vendors share. */
static const unsigned NON_COHERENT = 1u << 31; /* AMD's: the GPU caches it as it does its own. */

/* The runtime puts code and its own buffers in what is set aside, some of them late. */
static uint64_t less_reserve(uint64_t available, uint64_t total)
{
    return available - CRIA_MIN(available, CRIA_MIN(total / 8, (uint64_t)512 << 20));
}

/* HIP gives an integrated GPU either what is set aside for it or what it may borrow, whichever
 * Linux prefers, and its total tells which. Only the second can also be had in another way. */
void cria_cuda_find_set_aside(cria_device *device)
{
    const cria_gpu_memory memory = cria_device_memory(device);
    const int64_t total = (int64_t)device->total;
    const bool is_own = device->total <= memory.own &&
                        (int64_t)memory.own - total <= llabs((int64_t)memory.borrowed - total);
    device->out_of_reach = is_own ? 0 : memory.own;
    if (!is_own) return;
    device->set_aside = CRIA_MAX(less_reserve(device->free, device->total), 1);
    device->free = device->set_aside + memory.borrowed;
    device->total += memory.borrowed;
}

static int make_room(cria_gpu_device *d)
{
    if (!cria_grow(&d->allocations, &d->allocation_capacity, d->n_allocations + 1,
                   sizeof *d->allocations))
        return CUDA_NO_MEMORY;
    return cria_cuda_use(d);
}

static int map_host(cria_gpu_device *d, size_t size, unsigned flags, cria_staged *out)
{
    CUDA_TRY(make_room(d));
    CUDA_TRY(d->cu.allocate_host(&out->data, size, PORTABLE | MAPPED | flags));
    const int failure = d->cu.locate_host(&out->address, out->data, 0);
    d->allocations[d->n_allocations++] = (cria_staged){out->data, failure ? 0 : out->address};
    return failure;
}

int cria_cuda_allocate_staging(cria_gpu_device *d, size_t size, cria_staged *out)
{
    return map_host(d, size, 0, out);
}

static bool has_own(const cria_gpu_device *d, uint64_t size)
{
    size_t available, total;
    return !d->cu.get_free(&available, &total) && size <= less_reserve(available, total);
}

cria_address cria_cuda_allocate(cria_gpu_device *d, uint64_t size)
{
    cria_staged block = {0};
    if (make_room(d)) return 0;
    if ((!d->borrows || has_own(d, size)) && !d->cu.allocate(&block.address, size))
        return (d->allocations[d->n_allocations++] = block).address;
    return d->borrows && !map_host(d, size, NON_COHERENT, &block) ? block.address : 0;
}

static void give_back(const cria_gpu_device *d, cria_staged block)
{
    cria_cuda_use(d);
    if (block.data) d->cu.release_host(block.data);
    else d->cu.release(block.address);
}

void cria_cuda_release(cria_gpu_device *d, cria_address address)
{
    cria_staged *at = d->allocations;
    while (at->address != address) at++;
    give_back(d, *at);
    *at = d->allocations[--d->n_allocations];
}

void cria_cuda_release_all(cria_gpu_device *d)
{
    for (size_t i = 0; i < d->n_allocations; i++) give_back(d, d->allocations[i]);
    cria_free(d->allocations);
}
