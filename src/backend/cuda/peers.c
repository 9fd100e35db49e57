/* Copies between devices. Behind some PCIe bridges and IOMMUs they arrive wrong, and neither
 * vendor's driver knows. So the first is checked, and again as they grow; after a wrong one, the
 * host carries them all. */
#include <string.h>

#include "backend/cuda/device.h"

enum { UNCHECKED_GROWTH = 4, UNLIKELY_BYTE = 0xa5 };

static cuda_route *route_from(cria_gpu_device *d, const cria_gpu_device *peer)
{
    return &d->routes[peer->context.device % CUDA_PEERS];
}

bool cria_cuda_reach(cria_gpu_device *d, const cria_gpu_device *peer)
{
    const cria_cuda *cu = &d->cu;
    const cuda_context *other = &peer->context;
    cuda_route *route = route_from(d, peer);
    int can = 0;
    if (other->device == d->context.device) return true;
    if (!route->tried && !cria_cuda_use(d) &&
        !cu->can_reach(&can, d->context.device, other->device) && can) {
        const int code = cu->reach_context ? cu->reach_context(other->handle, 0)
                                           : cu->reach_device(other->device, 0);
        route->reached = !code || code == CUDA_PEER_ENABLED;
    }
    route->tried = true;
    return route->reached && !route->spoils;
}

static int copy(cria_gpu_device *d, cria_address to, cria_gpu_device *peer, cria_address from,
                uint64_t size)
{
    const cuda_context *target = &d->context, *source = &peer->context;
    cria_cuda_reach(d, peer);
    if (d->borrows || peer->borrows) return cria_cuda_copy_on(d, d->stream, to, from, size);
    return d->cu.copy_by_context
               ? d->cu.copy_by_context(to, target->handle, from, source->handle, size, d->stream)
               : d->cu.copy_by_device(to, target->device, from, source->device, size, d->stream);
}

static int copy_and_check(cria_gpu_device *d, cria_address to, cria_gpu_device *peer,
                          cria_address from, uint64_t size)
{
    cuda_route *route = route_from(d, peer);
    CUDA_TRY(d->cu.fill(to, UNLIKELY_BYTE, size, d->stream));
    CUDA_TRY(copy(d, to, peer, from, size));
    CUDA_TRY(cria_cuda_wait(d));
    for (uint64_t at = 0; at < size && !route->spoils; at += CUDA_BOUNCE) {
        const size_t piece = CRIA_MIN(size - at, CUDA_BOUNCE);
        CUDA_TRY(cria_cuda_queues.read(peer, d->bounce[0], from + at, piece));
        CUDA_TRY(cria_cuda_queues.read(d, d->bounce[1], to + at, piece));
        route->spoils = memcmp(d->bounce[0], d->bounce[1], piece) != 0;
    }
    route->checked = size;
    return 0;
}

static int carry(cria_gpu_device *d, cria_address to, cria_gpu_device *peer, cria_address from,
                 uint64_t size)
{
    CUDA_TRY(cria_cuda_wait(d));
    for (uint64_t at = 0; at < size; at += CUDA_BOUNCE) {
        const size_t piece = CRIA_MIN(size - at, CUDA_BOUNCE);
        CUDA_TRY(cria_cuda_queues.read(peer, d->bounce[0], from + at, piece));
        CUDA_TRY(cria_cuda_queues.upload(d, CRIA_QUEUE_WORK, to + at, d->bounce[0], piece));
        CUDA_TRY(cria_cuda_wait(d));
    }
    return 0;
}

int cria_cuda_copy_from(cria_gpu_device *d, cria_address to, cria_gpu_device *peer,
                        cria_address from, uint64_t size, bool *spoils)
{
    const cuda_route *route = route_from(d, peer);
    CUDA_TRY(cria_cuda_use(d));
    if (!route->spoils && size <= UNCHECKED_GROWTH * route->checked)
        return copy(d, to, peer, from, size);
    if (!route->spoils) CUDA_TRY(copy_and_check(d, to, peer, from, size));
    *spoils |= route->spoils;
    return route->spoils ? carry(d, to, peer, from, size) : 0;
}
