/* Replays runs of commands. A run is known by the hash of its bytes, and is captured when it comes
 * for the second time. From then on it is neither merged nor launched piecemeal. */
#include "backend/gpu/commands.h"

/* Arguments are hashed, so no record may have padding, whose bytes could be anything. */
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wpadded"
#include "backend/gpu/records/attention.h"
#pragma GCC diagnostic pop

enum {
    SHORTEST_REPLAY = 3,   /* Fewer launches are as quick by themselves. */
    MOST_CAPTURED = 16384, /* Launches in all replays, each of which takes a driver some KiB. */
};

static int forget(const cria_gpu_calls *api, cria_gpu_device *device, cria_gpu_run *run,
                  cria_gpu_known *known)
{
    const int launches = known->launches;
    run->captured_launches -= launches;
    *known = (cria_gpu_known){0};
    return launches ? api->forget(device, (int)(known - run->known)) : 0;
}

static cria_gpu_known *oldest(cria_gpu_run *run, bool captured)
{
    cria_gpu_known *found = NULL;
    for (cria_gpu_known *known = run->known; known < run->known + run->n_known; known++)
        if ((known->launches || !captured) && (!found || known->last_seen < found->last_seen))
            found = known;
    return found;
}

static int capture(const cria_gpu_calls *api, cria_gpu_device *device, cria_gpu_run *run,
                   cria_gpu_known *known)
{
    while (run->captured_launches + run->n_launches > MOST_CAPTURED)
        CRIA_GPU_TRY(forget(api, device, run, oldest(run, true)));
    if (!api->capture(device, (int)(known - run->known), run, run->n_launches)) return 0;
    known->launches = run->n_launches;
    run->captured_launches += run->n_launches;
    return 0;
}

/* *out is NULL if the commands are new. */
static int recall(const cria_gpu_calls *api, cria_gpu_device *device, cria_gpu_run *run,
                  cria_gpu_known **out)
{
    const XXH128_hash_t key = XXH3_128bits(run->commands, run->command_bytes);
    cria_gpu_known *known = run->known, *end = run->known + run->n_known;
    while (known < end && !XXH128_isEqual(known->key, key)) known++;
    if (known < end) *out = known;
    else if (run->n_known < CRIA_GPU_REPLAYS) run->n_known++;
    else CRIA_GPU_TRY(forget(api, device, run, known = oldest(run, false)));
    if (known->launches && api->is_stale && api->is_stale(device, (int)(known - run->known)))
        CRIA_GPU_TRY(forget(api, device, run, known));
    known->key = key;
    known->last_seen = ++run->clock;
    return 0;
}

int cria_gpu_start_run(const cria_gpu_calls *api, cria_gpu_device *device, cria_gpu_run *run)
{
    cria_gpu_known *known = NULL;
    if (run->latest->order.recurs && run->n_commands >= SHORTEST_REPLAY)
        CRIA_GPU_TRY(recall(api, device, run, &known));
    if (!known || !known->launches) {
        cria_gpu_merge(run);
        if (known && run->n_launches >= SHORTEST_REPLAY)
            CRIA_GPU_TRY(capture(api, device, run, known));
    }
    return known && known->launches ? api->replay(device, (int)(known - run->known))
                                    : api->launch(device, run, 0, run->n_launches);
}
