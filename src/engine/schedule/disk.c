/* The engine's use of the disk cache: the prefix tree is saved to it, and prompts resume from it.
 */
#include "engine/engine.h"

#include "base/fields.h"
#include "cache/identity.h"

enum { MOST_BAD_READS = 8 }; /* For one request; a bad file may refuse to be removed. */

static const double DEFAULT_LIMIT = 10.0 * (1 << 30);

static void warn(void *engine, const char *line)
{
    cria_engine_log(engine, CRIA_LOG_WARNING, "%s", line);
}

static void nudge(void *context)
{
    cria_engine *engine = context;
    cria_mutex_lock(&engine->lock);
    engine->nudged = true;
    cria_condition_signal(&engine->wake);
    cria_mutex_unlock(&engine->lock);
}

cria_status cria_disk_open(cria_engine *engine, const json_t *options, cria_error *err)
{
    cria_block_files_options how = {.notice = warn, .written = nudge, .context = engine};
    const char *folder = NULL;
    double limit = DEFAULT_LIMIT;
    CRIA_TRY(cria_field_string(options, "cache_dir", &folder, err));
    CRIA_TRY(cria_field_number(options, "cache_dir_size", 1, 0x1p62, &limit, err));
    if (folder && !*folder)
        return cria_fail(err, CRIA_BAD_INPUT, "`cache_dir` is empty; name a folder");
    how.limit = (uint64_t)limit;
    cria_cache *cache = engine->context.cache;
    CRIA_TRY(
        cria_identity(&engine->identity, cria_cache_computation(cache), engine->model->gguf, err));
    if (!folder) return CRIA_OK;

    cria_error why;
    if (cria_disk_cache_open(&engine->disk, cache, &engine->identity, folder, &how, &why) ==
        CRIA_OK)
        cria_engine_log(engine, CRIA_LOG_INFO, "disk cache in %s, up to %.0f MiB", folder,
                        limit / (1 << 20));
    else cria_engine_log(engine, CRIA_LOG_WARNING, "the disk cache is off: %s", why.message);
    return CRIA_OK;
}

void cria_disk_save_next(cria_engine *engine)
{
    if (!engine->disk) return;
    while (!cria_disk_cache_busy(engine->disk)) {
        int *progress;
        const cria_sequence *due = cria_prefixes_pick(engine->prefixes, 0, false, &progress);
        if (!due) return;
        cria_disk_cache_save(engine->disk, due, progress);
        if (*progress >= 0) return;
    }
}

static void save_whole(cria_disk_cache *disk, const cria_sequence *sequence, int *progress)
{
    if (*progress == CRIA_SAVE_DEFERRED) *progress = 0;
    while (*progress >= 0) cria_disk_cache_save(disk, sequence, progress);
    *progress = CRIA_SAVE_DONE;
}

/* Newest first, as whoever stops a server may not wait for the rest. */
void cria_disk_save_all(cria_engine *engine)
{
    if (!engine->disk) return;
    cria_disk_cache_reset_quota(engine->disk);
    int *progress;
    const cria_sequence *next;
    while ((next = cria_prefixes_pick(engine->prefixes, CRIA_SAVE_DEFERRED, true, &progress)))
        save_whole(engine->disk, next, progress);
}

bool cria_evict(cria_engine *engine)
{
    int *progress;
    const cria_sequence *oldest =
        engine->disk ? cria_prefixes_pick(engine->prefixes, CRIA_SAVE_DONE, false, &progress)
                     : NULL;
    if (oldest) save_whole(engine->disk, oldest, progress);
    return cria_prefixes_evict(engine->prefixes);
}

void cria_forget_request(const cria_request *request)
{
    cria_engine *engine = request->engine;
    const cria_history history = cria_request_history(request, (int)request->tokens.count);
    cria_prefixes_discard(engine->prefixes, history);
    if (engine->disk) cria_disk_cache_discard(engine->disk, history);
}

void cria_disk_load(const cria_request *request, cria_history history)
{
    cria_engine *engine = request->engine;
    for (int bad_reads = 0; engine->disk && bad_reads < MOST_BAD_READS;) {
        const cria_prefix_hit hit = cria_prefixes_find(engine->prefixes, history);
        const int length = cria_disk_cache_find(engine->disk, history, hit.length);
        if (length == 0) return;
        cria_sequence *sequence;
        const cria_status status = cria_disk_cache_load(
            &sequence, engine->disk, cria_history_first(history, length), hit.sequence);
        if (status == CRIA_OK) {
            cria_prefixes_keep(engine->prefixes, sequence);
            cria_engine_log(engine, CRIA_LOG_INFO, "request %lld: read %d tokens from disk",
                            (long long)request->id, length - hit.length);
            return;
        }
        if (status == CRIA_IO) bad_reads++;
        else if (!cria_evict(engine)) return;
    }
}
