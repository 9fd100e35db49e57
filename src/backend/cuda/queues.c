/* Streams and events as queues and marks, and copies to and from the host that need no staging. */
#include "backend/cuda/device.h"
#include "base/memory.h"

/* Flags, which both vendors share: a stream's, an event's and pinned memory's. */
enum { NON_BLOCKING = 1, UNTIMED = 2, FOR_ALL_DEVICES = 1 };

enum { ANY_DIRECTION = 4 }; /* hipMemcpyDefault */

/* HIP has few queues in hardware, and gives them out in this order. */
int cria_cuda_open_streams(cria_gpu_device *d)
{
    void **streams[] = {&d->stream, &d->uploads, &d->reads, &d->captures};
    for (size_t i = 0; i < CRIA_COUNT(streams); i++) {
        void *stream;
        CUDA_TRY(d->cu.create_stream(&stream, NON_BLOCKING));
        *streams[i] = stream;
    }
    return 0;
}

void cria_cuda_close_streams(cria_gpu_device *d)
{
    void *streams[] = {d->stream, d->uploads, d->reads, d->captures};
    if (d->uploads) d->cu.wait(d->uploads);
    for (cria_mark mark; (mark = d->marks); cria_free(mark)) {
        d->marks = mark->next;
        d->cu.destroy_event(mark->event);
    }
    for (size_t i = 0; i < CRIA_COUNT(streams) && streams[i]; i++) d->cu.destroy_stream(streams[i]);
}

/* Readies a queue for another command. */
static int enter(cria_gpu_device *d, cria_gpu_queue queue, void **stream)
{
    *stream = queue == CRIA_QUEUE_WORK ? d->stream : d->uploads;
    return cria_cuda_use(d);
}

static int mark_new(cria_gpu_device *d, bool timed, cria_mark *out)
{
    void *event;
    CUDA_TRY(cria_cuda_use(d));
    CUDA_TRY(d->cu.create_event(&event, timed ? 0 : UNTIMED));
    cria_mark mark = cria_alloc(1, sizeof *mark);
    if (!mark) {
        d->cu.destroy_event(event);
        return CUDA_NO_MEMORY;
    }
    *mark = (struct cria_gpu_mark){event, d->marks};
    *out = d->marks = mark;
    return 0;
}

static int set_mark(cria_gpu_device *d, cria_gpu_queue queue, cria_mark mark)
{
    void *stream;
    CUDA_TRY(enter(d, queue, &stream));
    return d->cu.record_event(mark->event, stream);
}

static int follow(cria_gpu_device *d, cria_gpu_queue queue, cria_mark mark)
{
    void *stream;
    CUDA_TRY(enter(d, queue, &stream));
    return d->cu.follow_event(stream, mark->event, 0);
}

static int reached(cria_gpu_device *d, cria_mark mark, bool *out)
{
    CUDA_TRY(cria_cuda_use(d));
    const int code = d->cu.query_event(mark->event);
    *out = code != CUDA_NOT_READY;
    return *out ? code : 0;
}

static int await(cria_gpu_device *d, cria_mark mark)
{
    CUDA_TRY(cria_cuda_use(d));
    return d->cu.await_event(mark->event);
}

static int time_between(cria_gpu_device *d, cria_mark from, cria_mark to, double *seconds)
{
    float milliseconds;
    CUDA_TRY(cria_cuda_use(d));
    CUDA_TRY(d->cu.time_events(&milliseconds, from->event, to->event));
    *seconds = 1e-3 * milliseconds;
    return 0;
}

static int pin(cria_gpu_device *d, void *data, size_t size)
{
    CUDA_TRY(cria_cuda_use(d));
    return d->cu.pin(data, size, FOR_ALL_DEVICES);
}

static void unpin(cria_gpu_device *d, void *data)
{
    cria_cuda_wait(d);
    d->cu.wait(d->uploads);
    d->cu.unpin(data);
}

int cria_cuda_copy_on(const cria_gpu_device *d, void *stream, cria_address to, cria_address from,
                      uint64_t size)
{
    return d->cu.copy ? d->cu.copy(to, from, size, stream)
                      : d->cu.copy_by_kind(to, from, size, ANY_DIRECTION, stream);
}

static int upload(cria_gpu_device *d, cria_gpu_queue queue, cria_address to, const void *from,
                  uint64_t size)
{
    void *stream;
    CUDA_TRY(enter(d, queue, &stream));
    return cria_cuda_copy_on(d, stream, to, (uintptr_t)from, size);
}

static int read_now(cria_gpu_device *d, void *to, cria_address from, uint64_t size)
{
    CUDA_TRY(cria_cuda_use(d));
    CUDA_TRY(cria_cuda_copy_on(d, d->reads, (uintptr_t)to, from, size));
    return d->cu.wait(d->reads);
}

const cria_queue_calls cria_cuda_queues = {
    .mark_new = mark_new,
    .mark = set_mark,
    .follow = follow,
    .reached = reached,
    .await = await,
    .time = time_between,
    .pin = pin,
    .unpin = unpin,
    .upload = upload,
    .copy_from = cria_cuda_copy_from,
    .read = read_now,
};
