/* The calls of a device's queues, with sticky errors. */
#include "backend/gpu/gpu.h"

#define CALL(gpu, name, ...)                                                                       \
    (void)(cria_gpu_works(gpu) &&                                                                  \
           cria_gpu_check(gpu, (gpu)->api->queues->name((gpu)->device, __VA_ARGS__), "run"))

static void enter(cria_gpu *gpu, cria_gpu_queue queue)
{
    if (queue == CRIA_QUEUE_WORK) cria_gpu_end_run(gpu);
}

cria_mark cria_gpu_mark_new(cria_gpu *gpu, bool timed)
{
    cria_mark mark = NULL;
    CALL(gpu, mark_new, timed, &mark);
    return mark;
}

void cria_gpu_mark(cria_gpu *gpu, cria_gpu_queue queue, cria_mark mark)
{
    enter(gpu, queue);
    CALL(gpu, mark, queue, mark);
}

void cria_gpu_follow(cria_gpu *gpu, cria_gpu_queue queue, cria_mark mark)
{
    enter(gpu, queue);
    CALL(gpu, follow, queue, mark);
}

bool cria_gpu_reached(cria_gpu *gpu, cria_mark mark)
{
    bool reached = true;
    CALL(gpu, reached, mark, &reached);
    return reached;
}

void cria_gpu_await(cria_gpu *gpu, cria_mark mark)
{
    CALL(gpu, await, mark);
}

double cria_gpu_time(cria_gpu *gpu, cria_mark from, cria_mark to)
{
    double seconds = 0;
    CALL(gpu, time, from, to, &seconds);
    return seconds;
}

bool cria_gpu_pin(cria_gpu *gpu, void *data, size_t size)
{
    return cria_gpu_works(gpu) && gpu->api->queues->pin(gpu->device, data, size) == 0;
}

void cria_gpu_unpin(cria_gpu *gpu, void *data)
{
    gpu->api->queues->unpin(gpu->device, data);
}

void cria_gpu_upload_on(cria_gpu *gpu, cria_gpu_queue queue, cria_address to, const void *from,
                        uint64_t size)
{
    enter(gpu, queue);
    CALL(gpu, upload, queue, to, from, size);
}

void cria_gpu_copy_from(cria_gpu *gpu, cria_address to, const cria_gpu *peer, cria_address from,
                        uint64_t size)
{
    enter(gpu, CRIA_QUEUE_WORK);
    CALL(gpu, copy_from, to, peer->device, from, size, &gpu->peers_spoil);
}
