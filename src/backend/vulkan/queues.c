/* Marks, and copies to and from the host's ordinary memory. */
#include <string.h>

#include "backend/vulkan/device.h"
#include "base/os/clock.h"

/* Every submission is timed anyway. */
static int mark_new(cria_gpu_device *d, bool timed, cria_mark *out)
{
    (void)timed;
    cria_mark mark = cria_alloc(1, sizeof *mark);
    if (!mark) return VK_ERROR_OUT_OF_HOST_MEMORY;
    mark->device = d;
    mark->next = d->stream.marks;
    *out = d->stream.marks = mark;
    return VK_SUCCESS;
}

static int set_mark(cria_gpu_device *d, cria_gpu_queue queue, cria_mark mark)
{
    cria_vulkan_queue *q = &d->stream.queues[queue];
    CRIA_GPU_TRY(cria_vulkan_end(d, q));
    mark->point = cria_vulkan_latest(d, q);
    mark->busy = q->busy;
    return VK_SUCCESS;
}

static int reached(cria_gpu_device *d, cria_mark mark, bool *out)
{
    (void)d;
    return cria_vulkan_reached(mark->device, mark->point, out);
}

static int await(cria_gpu_device *d, cria_mark mark)
{
    (void)d;
    return cria_vulkan_await(mark->device, mark->point);
}

/* No semaphore serves two devices, so there the host waits. */
static int follow(cria_gpu_device *d, cria_gpu_queue queue, cria_mark mark)
{
    cria_vulkan_queue *q = &d->stream.queues[queue];
    if (mark->device != d) return await(d, mark);
    if (mark->point < CRIA_VULKAN_QUEUES || mark->point % CRIA_VULKAN_QUEUES == queue) return 0;
    CRIA_GPU_TRY(cria_vulkan_end(d, q));
    q->follows = mark->point;
    return cria_vulkan_begin(d, q);
}

/* It leaves out the time in which the queue was idle, unless the host was filling a bounce. */
static int time_between(cria_gpu_device *d, cria_mark from, cria_mark to, double *seconds)
{
    CRIA_GPU_TRY(cria_vulkan_retire(d, &d->stream.queues[to->point % CRIA_VULKAN_QUEUES],
                                    to->point / CRIA_VULKAN_QUEUES));
    *seconds = to->busy - from->busy;
    return VK_SUCCESS;
}

static cria_staged bounce(const cria_gpu_device *d, unsigned number)
{
    const size_t at = (size_t)number * CRIA_VULKAN_BOUNCE;
    return (cria_staged){(char *)d->stream.bounces.data + at, d->stream.bounces.address + at};
}

static int read_now(cria_gpu_device *d, void *to, cria_address from, uint64_t size)
{
    cria_vulkan_queue *q = &d->stream.queues[CRIA_QUEUE_READS];
    const cria_staged through = bounce(d, CRIA_VULKAN_BOUNCES);
    int code = VK_SUCCESS;
    cria_mutex_lock(&d->stream.reading);
    for (uint64_t at = 0, piece; at < size && !code; at += piece) {
        piece = size - at;
        const cria_address reached = cria_vulkan_reach(d, (char *)to + at, &piece);
        if (!reached) piece = CRIA_MIN(piece, CRIA_VULKAN_BOUNCE);
        code = cria_vulkan_copy_on(d, q, reached ? reached : through.address, from + at, piece);
        if (!code) code = cria_vulkan_drain(d, q);
        if (!code && !reached) memcpy((char *)to + at, through.data, piece);
    }
    cria_mutex_unlock(&d->stream.reading);
    return code;
}

/* Up to CRIA_VULKAN_BOUNCE bytes, from the host's memory or else from a peer's. The host fills one
 * piece while the device empties another. */
static int relay(cria_gpu_device *d, cria_vulkan_queue *q, cria_address to, const void *host,
                 cria_gpu_device *peer, cria_address from, size_t size)
{
    const unsigned turn = d->stream.n_bounced++ % CRIA_VULKAN_BOUNCES;
    const cria_staged through = bounce(d, turn);
    CRIA_GPU_TRY(cria_vulkan_await(d, d->stream.bounced[turn]));
    const double began = cria_clock();
    if (peer) CRIA_GPU_TRY(read_now(peer, through.data, from, size));
    else if (host) memcpy(through.data, host, size);
    const double filling = cria_clock() - began;
    CRIA_GPU_TRY(cria_vulkan_copy_on(d, q, to, through.address, size));
    q->open.filling = filling;
    CRIA_GPU_TRY(cria_vulkan_end(d, q));
    d->stream.bounced[turn] = cria_vulkan_latest(d, q);
    return VK_SUCCESS;
}

static int upload(cria_gpu_device *d, cria_gpu_queue queue, cria_address to, const void *from,
                  uint64_t size)
{
    cria_vulkan_queue *q = &d->stream.queues[queue];
    for (uint64_t at = 0, piece; at < size; at += piece) {
        const char *host = (const char *)from + at;
        piece = size - at;
        const cria_address reached = cria_vulkan_reach(d, host, &piece);
        if (!reached) piece = CRIA_MIN(piece, CRIA_VULKAN_BOUNCE);
        CRIA_GPU_TRY(reached ? cria_vulkan_copy_on(d, q, to + at, reached, piece)
                             : relay(d, q, to + at, host, NULL, 0, piece));
    }
    return VK_SUCCESS;
}

/* The queue has followed the mark that guards `from`, and so the host has waited for that. */
static int copy_from(cria_gpu_device *d, cria_address to, cria_gpu_device *peer, cria_address from,
                     uint64_t size, bool *spoils)
{
    (void)spoils;
    if (peer == d) return cria_vulkan_copy(d, to, from, size);
    for (uint64_t at = 0; at < size; at += CRIA_VULKAN_BOUNCE)
        CRIA_GPU_TRY(relay(d, &d->stream.queues[CRIA_QUEUE_WORK], to + at, NULL, peer, from + at,
                           CRIA_MIN(size - at, CRIA_VULKAN_BOUNCE)));
    return VK_SUCCESS;
}

const cria_queue_calls cria_vulkan_queues = {
    .mark_new = mark_new,
    .mark = set_mark,
    .follow = follow,
    .reached = reached,
    .await = await,
    .time = time_between,
    .pin = cria_vulkan_pin,
    .unpin = cria_vulkan_unpin,
    .upload = upload,
    .copy_from = copy_from,
    .read = read_now,
};
