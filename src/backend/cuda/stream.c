/* The stream, which starts whatever it gets at once. Replays are graphs. */
#include "backend/cuda/device.h"

/* Programmatic dependent launch: its attribute, and the first driver that can capture it. */
enum { OVERLAP_ATTRIBUTE = 6, OVERLAP_SM = 90, OVERLAP_DRIVER = 12030 };

enum { THIS_THREAD = 1 }; /* A mode of capture, which leaves other threads alone. */

static int launch_one(cria_gpu_device *d, void *stream, cria_launch launch, bool overlaps)
{
    const struct cria_gpu_code *code = launch.code;
    const uint32_t *grid = launch.grid;
    cuda_attribute overlap = {OVERLAP_ATTRIBUTE, {1}};
    cuda_configuration how = {
        {grid[0], grid[1], grid[2]}, {code->threads, 1, 1}, code->shared, stream, &overlap, 1};
    void *arguments = (void *)launch.arguments;
    if (overlaps) return d->cu.launch_with(&how, code->function, &arguments, NULL);
    return d->cu.launch(code->function, grid[0], grid[1], grid[2], code->threads, 1, 1,
                        code->shared, stream, &arguments, NULL);
}

/* The first launch may follow a copy of weights, which a kernel reads without waiting. */
static int launch_all(cria_gpu_device *d, void *stream, cria_gpu_run *run, int first, int end)
{
    const bool can_overlap = d->cu.vendor == CRIA_NVIDIA && d->architecture >= OVERLAP_SM &&
                             d->cu.version >= OVERLAP_DRIVER;
    for (int i = first; i < end; i++)
        CUDA_TRY(launch_one(d, stream, cria_gpu_launch(run, i), can_overlap && i > first));
    return 0;
}

int cria_cuda_launch(cria_gpu_device *d, cria_gpu_run *run, int first, int end)
{
    CUDA_TRY(cria_cuda_use(d));
    return launch_all(d, d->stream, run, first, end);
}

static int make_graph(cria_gpu_device *d, cria_gpu_run *run, int count, void **out)
{
    void *captured = NULL, *graph = NULL;
    CUDA_TRY(cria_cuda_use(d));
    CUDA_TRY(d->cu.begin_capture(d->captures, THIS_THREAD));
    int code = launch_all(d, d->captures, run, 0, count);
    const int ended = d->cu.end_capture(d->captures, &captured);
    if (!code) code = ended ? ended : d->cu.instantiate(&graph, captured, 0);
    if (!ended) d->cu.destroy_graph(captured);
    if (!code) *out = graph;
    return code;
}

bool cria_cuda_capture(cria_gpu_device *d, int replay, cria_gpu_run *run, int count)
{
    if (!d->cannot_capture) d->cannot_capture = make_graph(d, run, count, &d->graphs[replay]) != 0;
    return !d->cannot_capture;
}

int cria_cuda_replay(cria_gpu_device *d, int replay)
{
    CUDA_TRY(cria_cuda_use(d));
    return d->cu.launch_replay(d->graphs[replay], d->stream);
}

/* Some drivers cannot destroy a graph that is still running. */
int cria_cuda_forget(cria_gpu_device *d, int replay)
{
    CUDA_TRY(cria_cuda_wait(d));
    d->cu.destroy_replay(d->graphs[replay]);
    d->graphs[replay] = NULL;
    return 0;
}

int cria_cuda_copy(cria_gpu_device *d, cria_address to, cria_address from, uint64_t size)
{
    CUDA_TRY(cria_cuda_use(d));
    return cria_cuda_copy_on(d, d->stream, to, from, size);
}

int cria_cuda_clear(cria_gpu_device *d, cria_address address, uint64_t size)
{
    CUDA_TRY(cria_cuda_use(d));
    return d->cu.fill(address, 0, size, d->stream);
}

int cria_cuda_submit(cria_gpu_device *d)
{
    return cria_cuda_use(d);
}

int cria_cuda_wait(cria_gpu_device *d)
{
    if (!d->stream) return 0;
    CUDA_TRY(cria_cuda_use(d));
    return d->cu.wait(d->stream);
}
