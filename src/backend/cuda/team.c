#include "backend/cuda/team.h"

#include <string.h>

#include "backend/cuda/device.h"
#include "base/os/clock.h"

/* Where the bus blocks traffic between cards, the libraries hang. */
enum { TRIAL_SECONDS = 30, TRIAL_FLOATS = 1 << 20 };
#define GUARD_SECONDS 0.1

static bool has_failed(const cuda_team *t)
{
    return t->team->failed && *t->team->failed;
}

/* The kernels then go on with garbage, which the alarm keeps from being taken for a result. */
static void stop(cuda_team *t)
{
    *t->alarm = 1;
    cria_collective_abort(&t->collective);
}

/* The member's own thread could not do this, since it may be held up in any call of the driver. */
static void *guard(void *context)
{
    cuda_team *t = context;
    cria_mutex_lock(&t->mutex);
    while (t->guarded) {
        const bool broken = cria_collective_has_failed(&t->collective);
        if (has_failed(t) || (broken && !t->trial_ends)) stop(t);
        else if (t->trial_ends && (broken || cria_clock() > t->trial_ends))
            cria_collective_abort(&t->collective);
        cria_condition_wait_until(&t->leaving, &t->mutex, cria_clock() + GUARD_SECONDS);
    }
    cria_mutex_unlock(&t->mutex);
    return NULL;
}

static void leave(void *context)
{
    cuda_team *t = context;
    if (!t->guarded) return;
    cria_cuda_wait(t->gpu->device);
    cria_mutex_lock(&t->mutex);
    t->guarded = false;
    cria_condition_signal(&t->leaving);
    cria_mutex_unlock(&t->mutex);
    cria_thread_join(&t->guard);
    if (has_failed(t)) stop(t);
    cria_collective_close(&t->collective);
}

/* Two members on one card need not run at once, so neither may wait for the other there. Between
 * processes, the libraries see to that. */
static bool cards_differ(const cuda_team *t)
{
    for (const cuda_peer *a = t->peers; a < t->peers + t->team->ranks; a++)
        for (const cuda_peer *b = t->peers; b < a; b++)
            if (memcmp(a->uuid, b->uuid, sizeof a->uuid) == 0) return false;
    return true;
}

static void set_trial(cuda_team *t, double ends)
{
    cria_mutex_lock(&t->mutex);
    t->trial_ends = ends;
    cria_mutex_unlock(&t->mutex);
}

bool cria_cuda_try_gather(cuda_team *t, u32 rows, u32 count, cuda_trial *gather)
{
    const u32 ranks = (u32)t->team->ranks, total = rows * ranks * count, first = t->tried + 1;
    u32 *numbers = cria_alloc(total, sizeof *numbers);
    t->tried += total;
    cria_gpu_allocated(t->gpu, numbers);
    for (u32 i = 0; numbers && i < total; i++)
        numbers[i] = i / count % ranks == (u32)t->team->rank ? first + i : ~(first + i);
    cria_gpu_upload(t->gpu, t->pieces, numbers, total * sizeof *numbers);
    cria_gpu_finish(t->gpu);
    bool works = cria_team_agree(t->team, cria_gpu_works(t->gpu)) && gather(t, rows, count);
    cria_gpu_download(t->gpu, numbers, t->pieces, total * sizeof *numbers);
    cria_gpu_finish(t->gpu);
    for (u32 i = 0; numbers && i < total; i++) works &= numbers[i] == first + i;
    cria_free(numbers);
    return cria_team_agree(t->team, works);
}

static bool call_library(cuda_team *t, u32 rows, u32 count)
{
    const cria_address own = t->pieces + (uint64_t)t->team->rank * count * sizeof(float);
    (void)rows;
    return !cria_collective_gather(&t->collective, t->pieces, own, count, t->gpu->device->stream);
}

/* Large pieces go another way than small ones. */
static bool open_library(cuda_team *t)
{
    const cria_gpu_device *d = t->gpu->device;
    const u32 large = (u32)CRIA_MIN(t->piece_size / sizeof(float), TRIAL_FLOATS);
    if (!cria_collective_open(&t->collective, &d->cu, d->context, t->team)) return false;
    cria_cuda_use(d);
    set_trial(t, cria_clock() + TRIAL_SECONDS);
    bool works = cria_team_agree(t->team, t->collective.communicator != NULL) &&
                 cria_cuda_try_gather(t, 1, 1, call_library) &&
                 cria_cuda_try_gather(t, 1, large, call_library);
    cria_mutex_lock(&t->mutex);
    works = cria_team_agree(t->team, works && t->collective.communicator);
    if (!works) cria_collective_abort(&t->collective);
    t->trial_ends = 0;
    cria_mutex_unlock(&t->mutex);
    if (!works)
        cria_error_add(
            &t->team->notice,
            "%s failed its trial, so the GPUs do without it; NCCL_DEBUG=WARN may say why",
            d->cu.vendor == CRIA_AMD ? "RCCL" : "NCCL");
    return works;
}

static cria_status connect_team(void *context, cria_error *err)
{
    cuda_team *t = context;
    cria_team *team = t->team;
    if (!cria_team_tell(team, t->peers, sizeof *t->peers)) return cria_team_failure(err);
    const bool differ = !team->one_process || cards_differ(t);
    t->alarm = &t->stopped;
    if (differ && team->one_process && team->ranks <= GPU_MAIL_PEERS + 1) cria_cuda_open_mail(t);
    CRIA_TRY(cria_gpu_status(t->gpu, err));
    t->guarded = true;
    if (!cria_thread_start(&t->guard, guard, t)) {
        t->guarded = false;
        return cria_fail_memory(err);
    }
    t->gpu->abandoned = t->alarm;
    if (differ && open_library(t)) t->way = CUDA_BY_LIBRARY;
    else if (team->one_process) t->way = CUDA_BY_COPIES;
    CRIA_TRY(cria_gpu_status(t->gpu, err));
    return has_failed(t) ? cria_team_failure(err) : CRIA_OK;
}

void cria_cuda_offer_team(cuda_team *t)
{
    cuda_peer *own = &t->peers[t->team->rank];
    own->gpu = t->gpu;
    own->multiprocessors = t->gpu->info.multiprocessors;
    memcpy(own->uuid, t->gpu->info.uuid, sizeof own->uuid);
    for (int i = 0; i < 2; i++) own->ready[i] = cria_gpu_mark_new(t->gpu, false);
    cria_mutex_init(&t->mutex);
    cria_condition_init(&t->leaving);
    t->gpu->device->team = t;
    t->team->carrier = (cria_carrier){t->gpu->info.driver->name, connect_team, leave, t};
}

void cria_cuda_close_team(cria_gpu_device *d)
{
    cuda_team *t = d->team;
    leave(t);
    if (t->team->carrier.context == t) t->team->carrier = (cria_carrier){0};
    t->gpu->abandoned = NULL;
    if (t->mail) d->cu.release_host((void *)t->mail);
    cria_condition_destroy(&t->leaving);
    cria_mutex_destroy(&t->mutex);
}
