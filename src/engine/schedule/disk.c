/* The engine's use of the disk cache: the prefix tree is saved to it, and prompts resume from it.
 */
#include "engine/schedule/schedule.h"

#include "base/os/clock.h"

enum {
    MOST_BAD_READS = 8, /* For one request; a bad file may refuse to be removed. */
    SAVING_SHARE = 20,  /* Saving holds up steps that overlap for at most 1/20 of the time. */
};

static void warn(void *scheduler, const char *line)
{
    cria_engine_log(((cria_scheduler *)scheduler)->config, CRIA_LOG_WARNING, "%s", line);
}

static void wake(void *scheduler)
{
    cria_queue *queue = ((cria_scheduler *)scheduler)->queue;
    cria_queue_signal(queue, &queue->has_cache_work);
}

void cria_disk_open(cria_scheduler *scheduler, const char *folder, uint64_t limit)
{
    const cria_config *config = scheduler->config;
    const cria_block_files_options how = {limit, warn, wake, scheduler};
    cria_error why;
    if (cria_disk_cache_open(&scheduler->disk, scheduler->context.cache, &config->identity, folder,
                             &how, &why) == CRIA_OK)
        cria_engine_log(config, CRIA_LOG_INFO, "disk cache in %s, up to %.0f MiB", folder,
                        (double)limit / (1 << 20));
    else cria_engine_log(config, CRIA_LOG_WARNING, "the disk cache is off: %s", why.message);
}

/* Waits for the disk if it is busy. Returns false if it lacks nothing. */
static bool save_block(const cria_scheduler *scheduler)
{
    int *progress;
    for (const cria_sequence *due;
         (due = cria_prefixes_pick(scheduler->prefixes, 0, false, &progress));) {
        cria_disk_cache_save(scheduler->disk, due, progress);
        if (*progress >= 0) return true;
    }
    return false;
}

/* An export waits for all the work that is under way. Further ones are then quick, so they follow
 * for as long again. */
void cria_disk_save_next(cria_scheduler *scheduler)
{
    if (!scheduler->disk || cria_disk_cache_busy(scheduler->disk)) return;
    const bool interrupts =
        scheduler->n_lanes > 1 && scheduler->queue->requests && !cria_is_quiet(scheduler);
    const double began = cria_clock();
    if ((interrupts && began < scheduler->next_save) || !save_block(scheduler) || !interrupts)
        return;
    const double until = 2 * cria_clock() - began;
    while (cria_clock() < until && save_block(scheduler)) continue;
    scheduler->next_save = began + SAVING_SHARE * (cria_clock() - began);
}

static void save_whole(cria_disk_cache *disk, const cria_sequence *sequence, int *progress)
{
    if (*progress == CRIA_SAVE_DEFERRED) *progress = 0;
    while (*progress >= 0) cria_disk_cache_save(disk, sequence, progress);
    *progress = CRIA_SAVE_DONE;
}

/* Newest first, as whoever stops a server may not wait for the rest. */
void cria_disk_save_all(cria_scheduler *scheduler)
{
    if (!scheduler->disk) return;
    cria_disk_cache_reset_quota(scheduler->disk);
    int *progress;
    const cria_sequence *next;
    while ((next = cria_prefixes_pick(scheduler->prefixes, CRIA_SAVE_DEFERRED, true, &progress)))
        save_whole(scheduler->disk, next, progress);
}

bool cria_evict(cria_scheduler *scheduler)
{
    int *progress;
    const cria_sequence *oldest =
        scheduler->disk ? cria_prefixes_pick(scheduler->prefixes, CRIA_SAVE_DONE, false, &progress)
                        : NULL;
    if (oldest) save_whole(scheduler->disk, oldest, progress);
    return cria_prefixes_evict(scheduler->prefixes);
}

void cria_forget_request(cria_scheduler *scheduler, const cria_request *request)
{
    const cria_history history = cria_request_history(request, (int)request->tokens.count);
    cria_prefixes_discard(scheduler->prefixes, history);
    if (scheduler->disk) cria_disk_cache_discard(scheduler->disk, history);
}

void cria_disk_load(cria_scheduler *scheduler, const cria_request *request, cria_history history)
{
    for (int bad_reads = 0; scheduler->disk && bad_reads < MOST_BAD_READS;) {
        const cria_prefix_hit hit = cria_prefixes_find(scheduler->prefixes, history);
        const int length = cria_disk_cache_find(scheduler->disk, history, hit.length);
        if (length == 0) return;
        cria_sequence *sequence;
        const cria_status status = cria_disk_cache_load(
            &sequence, scheduler->disk, cria_history_first(history, length), hit.sequence);
        if (status == CRIA_OK) {
            cria_prefixes_keep(scheduler->prefixes, sequence);
            cria_engine_log(scheduler->config, CRIA_LOG_INFO,
                            "request %lld: read %d tokens from disk", (long long)request->id,
                            length - hit.length);
            return;
        }
        if (status == CRIA_IO) bad_reads++;
        else if (!cria_evict(scheduler)) return;
    }
}
