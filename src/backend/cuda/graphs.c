/* Replays runs of commands. A run is known by the hash of its bytes, and is captured as a graph
 * when it comes for the second time. From then on it is neither merged nor launched piecemeal. */
#include "backend/cuda/device.h"

enum {
    SHORTEST_GRAPH = 3,    /* Fewer launches are as quick by themselves. */
    MOST_CAPTURED = 16384, /* Launches in all graphs, each of which takes some KiB of the device. */
    THIS_THREAD = 1,       /* A mode of capture, which leaves other threads alone. */
};

/* Some drivers cannot destroy a graph that is still running. */
static int forget(cria_gpu_device *d, cuda_graph *graph)
{
    if (graph->replay) {
        CUDA_TRY(cria_cuda_wait(d));
        d->cu.destroy_replay(graph->replay);
        d->captured_launches -= graph->launches;
    }
    *graph = (cuda_graph){0};
    return 0;
}

static cuda_graph *oldest(cria_gpu_device *d, bool captured)
{
    cuda_graph *found = NULL;
    for (cuda_graph *graph = d->graphs; graph < d->graphs + d->n_graphs; graph++)
        if ((graph->replay || !captured) && (!found || graph->last_seen < found->last_seen))
            found = graph;
    return found;
}

/* Runs nothing. */
static int capture(cria_gpu_device *d, cuda_graph *graph)
{
    void *captured = NULL, *replay = NULL;
    while (d->captured_launches + d->n_launches > MOST_CAPTURED)
        CUDA_TRY(forget(d, oldest(d, true)));
    CUDA_TRY(d->cu.begin_capture(d->captures, THIS_THREAD));
    int code = cria_cuda_launch_all(d, d->captures);
    const int ended = d->cu.end_capture(d->captures, &captured);
    if (!code) code = ended ? ended : d->cu.instantiate(&replay, captured, 0);
    if (!ended) d->cu.destroy_graph(captured);
    if (code) return code;
    graph->replay = replay;
    graph->launches = d->n_launches;
    d->captured_launches += d->n_launches;
    return 0;
}

/* *out is NULL if the commands are new. */
static int recall(cria_gpu_device *d, cuda_graph **out)
{
    const XXH128_hash_t key = XXH3_128bits(d->commands, d->command_bytes);
    cuda_graph *graph = d->graphs, *end = d->graphs + d->n_graphs;
    while (graph < end && !XXH128_isEqual(graph->key, key)) graph++;
    if (graph < end) *out = graph;
    else if (d->n_graphs < CUDA_GRAPHS) d->n_graphs++;
    else CUDA_TRY(forget(d, graph = oldest(d, false)));
    graph->key = key;
    graph->last_seen = ++d->clock;
    return 0;
}

/* A graph only saves time. If the driver cannot make one, the launches go by themselves, and a
 * device that has failed says so there. */
int cria_cuda_start(cria_gpu_device *d)
{
    cuda_graph *graph = NULL;
    if (d->latest->order.recurs && d->n_commands >= SHORTEST_GRAPH) CUDA_TRY(recall(d, &graph));
    if (!graph || !graph->replay) {
        cria_cuda_merge(d);
        if (graph && !d->cannot_capture && d->n_launches >= SHORTEST_GRAPH)
            d->cannot_capture = capture(d, graph) != 0;
    }
    return graph && graph->replay ? d->cu.launch_replay(graph->replay, d->stream)
                                  : cria_cuda_launch_all(d, d->stream);
}
