/* One sequence in a file of the caller's choosing: a header that names the model, then an export.
 * The caller's thread reads and writes the file; the engine's thread, which owns the cache, does
 * the rest as a job between two steps. docs/contributors/formats.md has the format. */
#include "engine/engine.h"

#include <stddef.h>
#include <string.h>
#include <xxhash.h>

#include "base/writer.h"
#include "cache/identity.h"

static const char MAGIC[8] = "criapmt";
static const cria_file_kind SAVED_PROMPT = {"a saved prompt", MAGIC};
enum { VERSION = 2 };

typedef struct header {
    char magic[sizeof MAGIC];
    uint32_t version, checksum;
    cria_key identity;
    cria_key fingerprint; /* Version 1 ends before this, and has no checksum. */
    cria_salt salt;
} header;

static cria_status send_job(cria_queue *queue, cria_cache_job *job)
{
    cria_mutex_lock(&queue->lock);
    while (queue->cache_job) cria_condition_wait(&queue->cache_job_done, &queue->lock);
    queue->cache_job = job;
    queue->has_cache_work = true;
    cria_condition_signal(&queue->wake);
    while (!job->done) cria_condition_wait(&queue->cache_job_done, &queue->lock);
    cria_mutex_unlock(&queue->lock);
    return job->status;
}

static uint32_t checksum_of(header head)
{
    head.checksum = 0;
    return (uint32_t)XXH3_64bits(&head, sizeof head);
}

cria_status cria_request_save(const cria_request *request, const char *path, cria_error *err)
{
    const cria_config *config = request->config;
    const cria_destination to = {path, &SAVED_PROMPT, .private = true};
    CRIA_TRY(cria_check_process(config, err));
    CRIA_TRY(cria_destination_check(&to, err));
    /* The last token is always run again, for its logits. */
    const cria_history history = {request->settings.salt, request->prompt.ids,
                                  CRIA_MAX((int)request->prompt.count - 1, 0)};
    header head = {.version = VERSION, .identity = config->identity, .salt = history.salt};
    memcpy(head.magic, MAGIC, sizeof MAGIC);
    CRIA_TRY(cria_fingerprint(&head.fingerprint, config->model->gguf, err));
    head.checksum = checksum_of(head);
    cria_buffer bytes = {0};
    cria_buffer_add(&bytes, &head, sizeof head);
    cria_status status = send_job(
        request->queue, &(cria_cache_job){.history = history, .bytes = &bytes, .err = err});
    if (status == CRIA_OK) status = cria_write_to(&to, bytes.data, bytes.size, err);
    cria_buffer_free(&bytes);
    return status;
}

/* Also finds the export that follows. */
static cria_status read_header(header *head, cria_text *saved, const cria_file *file,
                               cria_error *err)
{
    size_t size = offsetof(header, fingerprint);
    if (file->size && memcmp(file->data, MAGIC, CRIA_MIN(file->size, sizeof MAGIC)) != 0)
        return cria_refuse_saved(err, "is not cria's");
    if (file->size < size) return cria_refuse_saved(err, "is cut short");
    memcpy(head, file->data, size);
    if (head->version == VERSION) {
        size = sizeof *head;
        if (file->size < size) return cria_refuse_saved(err, "is cut short");
        memcpy(head, file->data, size);
        if (head->checksum != checksum_of(*head)) return cria_refuse_saved(err, "is damaged");
    } else if (head->version != 1) {
        return cria_refuse_saved(err, "comes from another version of cria");
    }
    *saved = (cria_text){(const char *)file->data + size, file->size - size};
    return CRIA_OK;
}

/* Whether the tokens are worth computing again, which can waste time but never give a wrong result.
 * Version 1 has no fingerprint, so it must be of this very file, or else of a model of this shape.
 */
static cria_status check_weights(const cria_engine *engine, const header *head, uint64_t layout,
                                 cria_error *err)
{
    cria_computation how = cria_cache_computation(engine->scheduler.context.cache);
    cria_key ours, theirs = head->fingerprint;
    if (head->version == 1) {
        if (layout == how.layout) return CRIA_OK;
        how.arithmetic = 1;
        how.layout = layout;
        theirs = head->identity;
        CRIA_TRY(cria_identity(&ours, how, engine->config.model->gguf, err));
    } else {
        CRIA_TRY(cria_fingerprint(&ours, engine->config.model->gguf, err));
    }
    if (memcmp(&ours, &theirs, sizeof ours) == 0) return CRIA_OK;
    return cria_refuse_saved(err, head->version == 1 ? "is for another model file or device"
                                                     : "is for another model file");
}

/* A request that only reads an export's ids into the cache, whatever the engine's defaults. */
static cria_status open_reader(cria_request **out, cria_engine *engine, const char *ids, int count,
                               cria_salt salt, cria_error *err)
{
    cria_buffer body = {0};
    cria_buffer_add_string(&body, "{\"prompt\":");
    for (int i = 0; i < count; i++) {
        int32_t id;
        memcpy(&id, ids + (size_t)i * sizeof id, sizeof id);
        cria_buffer_printf(&body, "%c%d", i ? ',' : '[', id);
    }
    cria_buffer_add_string(&body, "]}");
    const cria_status status = body.failed
                                   ? cria_fail_memory(err)
                                   : cria_request_open(out, engine, body.data, body.size, err);
    cria_buffer_free(&body);
    CRIA_TRY(status);
    cria_settings *settings = &(*out)->settings;
    settings->max_tokens = 0;
    settings->use_cache = true;
    settings->pooling = CRIA_POOL_NONE;
    settings->salt = salt;
    return CRIA_OK;
}

static cria_status compute_again(cria_engine *engine, const char *ids, int count, cria_salt salt,
                                 cria_error *err)
{
    cria_request *request;
    CRIA_TRY(open_reader(&request, engine, ids, count, salt, err));
    cria_status status = cria_request_start(request, err);
    if (status == CRIA_OK) {
        cria_engine_log(&engine->config, CRIA_LOG_WARNING,
                        "computing a saved prompt's %d tokens again: it comes from another "
                        "arithmetic, device, cache type or copy of the model",
                        count);
        const cria_event *event;
        do event = cria_request_next(request, -1);
        while (event->kind != CRIA_EVENT_DONE);
        if (event->status != CRIA_OK) status = cria_fail(err, event->status, "%s", event->text);
    }
    cria_request_close(request);
    return status;
}

static cria_status restore(cria_engine *engine, const cria_file *file, cria_error *err)
{
    header head = {0};
    cria_text bytes;
    CRIA_TRY(read_header(&head, &bytes, file, err));
    if (memcmp(&head.identity, &engine->config.identity, sizeof head.identity) == 0)
        return send_job(&engine->queue,
                        &(cria_cache_job){.history.salt = head.salt, .saved = bytes, .err = err});
    cria_export_header saved;
    CRIA_TRY(cria_export_read(&saved, bytes, err));
    CRIA_TRY(check_weights(engine, &head, saved.layout, err));
    if (saved.length == 0) return CRIA_OK;
    return compute_again(engine, bytes.data + sizeof saved, saved.length, head.salt, err);
}

cria_status cria_engine_restore(cria_engine *engine, const char *path, cria_error *err)
{
    CRIA_TRY(cria_check_process(&engine->config, err));
    cria_file file;
    CRIA_TRY(cria_file_open(&file, path, err));
    const cria_status status = restore(engine, &file, err);
    if (status != CRIA_OK) cria_error_prefix(err, "%s: ", path);
    cria_file_close(&file);
    return status;
}
