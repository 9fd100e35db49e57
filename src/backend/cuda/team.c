#include "backend/cuda/team.h"

#include <string.h>

#include "backend/cuda/device.h"
#include "base/os/clock.h"

/* Where the bus blocks traffic between cards, the libraries hang. */
enum { TRIAL_SECONDS = 30, TRIAL_FLOATS = 1 << 20 };
#define GUARD_SECONDS 0.1

/* Flags of memory on the host, of which the last is AMD's; and an attribute of NVIDIA's links. */
enum { SHARED_WITH_DEVICES = 3, COHERENT = 1073741824, NATIVE_ATOMICS = 3 };

enum { ALARM_SIZE = 256 };

/* Letters are twice the size of their words. Over PCIe, that outweighs the launches that they save
 * from about here on (simulated, on eight lanes of PCIe 4). */
enum { MAIL_ROWS_BY_HOST = 8 };

static bool has_failed(const cuda_team *t)
{
    return t->team->failed && *t->team->failed;
}

/* The kernels then go on with garbage, which `stopped` keeps from being taken for a result. */
static void stop(cuda_team *t)
{
    t->stopped = true;
    if (t->mail) *t->mail = 1;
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

static bool all_agree(cuda_team *t, bool own)
{
    bool all[CRIA_MAX_RANKS], agreed = true;
    all[t->team->rank] = own;
    if (!cria_team_tell(t->team, all, sizeof *all)) return false;
    for (int r = 0; r < t->team->ranks; r++) agreed &= all[r];
    return agreed;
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

/* Only NVLink has such atomics. Over PCIe, a write to a peer can be lost without any error. */
static bool has_links(const cuda_team *t)
{
    cria_gpu_device *d = t->gpu->device;
    bool linked = d->cu.get_link != NULL;
    for (int r = 0; linked && r < t->team->ranks; r++) {
        const cria_gpu_device *peer = t->peers[r].gpu->device;
        int atomics = 0;
        linked = peer == d || (!d->cu.get_link(&atomics, NATIVE_ATOMICS, d->context.device,
                                               peer->context.device) &&
                               atomics && cria_cuda_reach(d, peer));
    }
    return linked;
}

static int allocate_mail(cuda_team *t, size_t size)
{
    const cria_gpu_device *d = t->gpu->device;
    void *mail;
    CUDA_TRY(cria_cuda_use(d));
    CUDA_TRY(d->cu.allocate_host(&mail, size,
                                 SHARED_WITH_DEVICES | (d->cu.vendor == CRIA_AMD ? COHERENT : 0)));
    t->mail = memset(mail, 0, size);
    return 0;
}

/* A row's group waits for its fellows on the other cards, so all must fit a card at once. */
static void open_mail(cuda_team *t)
{
    const cria_team *team = t->team;
    const cria_cuda *cu = &t->gpu->device->cu;
    const bool linked = all_agree(t, has_links(t)), holds_box = !linked && team->rank == 0;
    void *all[CRIA_MAX_RANKS] = {0};
    cuda_post post = {.line = t->widest, .inbox = t->peers[team->rank].inbox};
    allocate_mail(t, ALARM_SIZE + (holds_box ? cria_cuda_box_size(t->widest) : 0));
    all[team->rank] = (void *)t->mail;
    bool ready = cria_team_tell(t->team, all, sizeof *all) && all[0] && t->mail &&
                 !cu->locate_host(&post.alarm, all[team->rank], 0) &&
                 (linked || !cu->locate_host(&post.inbox, all[0], 0));
    if (!linked) post.outboxes[post.n_outboxes++] = post.inbox += ALARM_SIZE;
    int rows = linked ? CUDA_MAIL_ROWS : MAIL_ROWS_BY_HOST;
    for (int r = 0; r < team->ranks; r++) {
        if (linked && r != team->rank) post.outboxes[post.n_outboxes++] = t->peers[r].inbox;
        rows = CRIA_MIN(rows, t->peers[r].multiprocessors);
    }
    cria_gpu_upload(t->gpu, t->post, &post, sizeof post);
    if (linked) cria_gpu_clear(t->gpu, post.inbox, cria_cuda_box_size(t->widest));
    cria_gpu_finish(t->gpu);
    if (all_agree(t, ready)) t->mail_rows = rows;
}

static void set_trial(cuda_team *t, double ends)
{
    cria_mutex_lock(&t->mutex);
    t->trial_ends = ends;
    cria_mutex_unlock(&t->mutex);
}

/* Gathers the numbers from 1 on. Large pieces go another way than small ones, and over a faulty bus
 * either can arrive wrong, with no error. */
static bool gathers_numbers(cuda_team *t, uint32_t count)
{
    const size_t total = (size_t)count * (size_t)t->team->ranks, size = sizeof count;
    const cria_address packed = t->peers[t->team->rank].packed[0];
    uint32_t *numbers = cria_alloc(total, size);
    if (!cria_gpu_allocated(t->gpu, numbers) || !numbers) return false;
    for (uint32_t i = 0; i < count; i++) numbers[i] = (uint32_t)t->team->rank * count + i + 1;
    cria_gpu_upload(t->gpu, packed, numbers, count * size);
    cria_gpu_clear(t->gpu, t->pieces, total * size);
    bool works =
        !cria_collective_gather(&t->collective, t->pieces, packed, count, t->gpu->device->stream);
    cria_gpu_download(t->gpu, numbers, t->pieces, total * size);
    cria_gpu_finish(t->gpu);
    for (size_t i = 0; i < total; i++) works &= numbers[i] == i + 1;
    cria_free(numbers);
    return works;
}

static bool open_library(cuda_team *t)
{
    const cria_gpu_device *d = t->gpu->device;
    cria_collective_open(&t->collective, &d->cu, d->context, t->team);
    cria_cuda_use(d);
    set_trial(t, cria_clock() + TRIAL_SECONDS);
    bool works =
        all_agree(t, t->collective.communicator != NULL) && all_agree(t, gathers_numbers(t, 1)) &&
        gathers_numbers(t, (uint32_t)CRIA_MIN(t->piece_size / sizeof(float), TRIAL_FLOATS));
    cria_mutex_lock(&t->mutex);
    works = all_agree(t, works && t->collective.communicator);
    if (!works) cria_collective_abort(&t->collective);
    t->trial_ends = 0;
    cria_mutex_unlock(&t->mutex);
    return works;
}

static cria_status connect_team(void *context, cria_error *err)
{
    cuda_team *t = context;
    cria_team *team = t->team;
    if (!cria_team_tell(team, t->peers, sizeof *t->peers)) return cria_team_failure(err);
    const bool differ = !team->one_process || cards_differ(t);
    if (differ && team->one_process && team->ranks <= CUDA_MAIL_PEERS + 1) open_mail(t);
    CRIA_TRY(cria_gpu_status(t->gpu, err));
    t->guarded = true;
    if (!cria_thread_start(&t->guard, guard, t)) {
        t->guarded = false;
        return cria_fail_memory(err);
    }
    t->gpu->abandoned = &t->stopped;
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
    if (t->mail) d->cu.release_host((void *)t->mail);
    cria_condition_destroy(&t->leaving);
    cria_mutex_destroy(&t->mutex);
}
