/* Sets up the mail of records/gather.h, and tries it before it is trusted. */
#include <string.h>

#include "backend/cuda/device.h"
#include "backend/cuda/team.h"
#include "base/os/clock.h"

/* Flags of memory on the host, of which the last is AMD's; and an attribute of NVIDIA's links. */
enum { SHARED_WITH_DEVICES = 3, COHERENT = 1073741824, NATIVE_ATOMICS = 3 };

enum { ALARM_SIZE = 256 };

/* Letters are twice the size of their words. Over PCIe, that outweighs the launches that they save
 * from about here on (simulated, on eight lanes of PCIe 4). */
enum { ROWS_BY_HOST = 8 };

/* Milliseconds. A trial must end before a display's watchdog would, even where the kernels cannot
 * see an alarm. Later on, a member may have to wait while another reads experts from a disk. */
enum { TRIAL_PATIENCE = 1000, PATIENCE = 120000 };
enum { TRIALS = 4 };

/* A group waits for its fellows on the other cards, so all must fit a card at once. */
void cria_cuda_mail(const cuda_team *t, const gpu_gather_arguments *a, u32 rows)
{
    u32 slices = GPU_MAIL_SLICES;
    while (slices > 1 && slices * rows > (u32)t->gpu->info.multiprocessors) slices /= 2;
    cria_gpu_dispatch(t->gpu, t->kernel, a, sizeof *a, (cria_grid){slices, rows, 1});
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

static int allocate(cuda_team *t, size_t size)
{
    const cria_gpu_device *d = t->gpu->device;
    void *mail;
    CUDA_TRY(cria_cuda_use(d));
    CUDA_TRY(d->cu.allocate_host(&mail, size,
                                 SHARED_WITH_DEVICES | (d->cu.vendor == CRIA_AMD ? COHERENT : 0)));
    t->mail = memset(mail, 0, size);
    return 0;
}

/* Cards that are linked write to each other's boxes. Others share one, which rank 0 holds. */
static bool make_post(cuda_team *t, bool linked)
{
    cria_team *team = t->team;
    const cria_cuda *cu = &t->gpu->device->cu;
    const uint64_t size = cria_cuda_box_size(t->widest);
    void *all[CRIA_MAX_RANKS] = {0};
    gpu_post post = {
        .line = t->widest, .patience = TRIAL_PATIENCE, .inbox = t->peers[team->rank].inbox};
    allocate(t, ALARM_SIZE + (!linked && team->rank == 0 ? size : 0));
    all[team->rank] = (void *)t->mail;
    const bool ready = cria_team_tell(team, all, sizeof *all) && all[0] && t->mail &&
                       !cu->locate_host(&post.alarm, all[team->rank], 0) &&
                       (linked || !cu->locate_host(&post.inbox, all[0], 0));
    if (!linked) post.outboxes[post.n_outboxes++] = post.inbox += ALARM_SIZE;
    for (int r = 0; linked && r < team->ranks; r++)
        if (r != team->rank) post.outboxes[post.n_outboxes++] = t->peers[r].inbox;
    cria_gpu_upload(t->gpu, t->post, &post, sizeof post);
    if (linked) cria_gpu_clear(t->gpu, post.inbox, size);
    return cria_team_agree(team, ready);
}

/* Half of the members start late, so that readers are already waiting when letters come. */
static bool mail_numbers(cuda_team *t, u32 rows, u32 count)
{
    const u32 rank = (u32)t->team->rank, width = (u32)t->team->ranks * count;
    const gpu_gather_arguments a = {
        t->post, t->pieces, width, 1, {{rank * count, 0, 1, width, rank * count, count}}};
    if ((rank + (rows == 1)) % 2) cria_sleep(1e-3);
    cria_cuda_mail(t, &a, rows);
    cria_gpu_finish(t->gpu);
    return !*t->mail;
}

/* Each line of a box is used twice, since a cache might keep what it had the first time. */
static bool passes_trial(cuda_team *t, u32 rows)
{
    const u32 count = t->widest / (u32)t->team->ranks;
    rows = (u32)CRIA_MIN(rows, t->piece_size / (count * sizeof(float)));
    for (int i = 0; i < TRIALS; i++)
        if (!cria_cuda_try_gather(t, i < TRIALS - 1 ? rows : 1, count, mail_numbers)) return false;
    return true;
}

void cria_cuda_open_mail(cuda_team *t)
{
    const bool linked = cria_team_agree(t->team, has_links(t));
    int rows = linked ? GPU_MAIL_ROWS : ROWS_BY_HOST;
    for (int r = 0; r < t->team->ranks; r++) rows = CRIA_MIN(rows, t->peers[r].multiprocessors);
    if (!make_post(t, linked) || !passes_trial(t, (u32)rows)) {
        cria_error_add(&t->team->notice,
                       "the GPUs' kernels cannot reach each other, so replies will be slow; try "
                       "-sm layer");
        return;
    }
    cria_gpu_upload(t->gpu, t->post + offsetof(gpu_post, patience), &(u32){PATIENCE}, sizeof(u32));
    cria_gpu_finish(t->gpu);
    t->alarm = t->mail;
    t->mail_rows = rows;
}
