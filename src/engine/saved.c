/* One sequence in a file of the caller's choosing: a header that names the model, then an export.
 * The caller's thread reads and writes the file; the engine's thread, which owns the cache, does
 * the rest as an errand between two steps. */
#include "engine/engine.h"

#include <string.h>

#include "base/disk.h"

static const char MAGIC[8] = "criapmt";
enum { VERSION = 1 };

typedef struct header {
    char magic[sizeof MAGIC];
    uint32_t version, reserved;
    cria_key identity;
} header;

struct cria_errand {
    const cria_tokens *prompt; /* To export to `bytes`; or NULL, to import `saved`. */
    cria_buffer *bytes;
    cria_text saved;
    cria_error *err;
    cria_status status;
    bool done;
};

static cria_status export_prompt(cria_engine *engine, const cria_errand *errand)
{
    /* The last token is always run again, for its logits. */
    const int most = CRIA_MAX((int)errand->prompt->count - 1, 0);
    const cria_prefix_hit hit = cria_prefixes_find(engine->prefixes, errand->prompt->ids, most);
    cria_sequence *sequence;
    if (hit.sequence)
        CRIA_TRY(cria_sequence_fork(&sequence, hit.sequence, hit.length, errand->err));
    else if (most == 0) CRIA_TRY(cria_sequence_new(&sequence, engine->context.cache, errand->err));
    else
        return cria_fail(errand->err, CRIA_BAD_INPUT,
                         "none of the prompt is in the cache; save it just after it has run, "
                         "with memory to spare");
    const cria_status status = cria_sequence_export(sequence, errand->bytes, errand->err);
    cria_sequence_free(sequence);
    return status;
}

static cria_status import_saved(cria_engine *engine, const cria_errand *errand)
{
    cria_sequence *sequence;
    cria_status status;
    do status = cria_sequence_import(&sequence, engine->context.cache, errand->saved, errand->err);
    while (status == CRIA_NO_MEMORY && cria_evict(engine));
    cria_prefixes_keep(engine->prefixes, sequence);
    return status;
}

void cria_run_errand(cria_engine *engine)
{
    pthread_mutex_lock(&engine->lock);
    cria_errand *errand = engine->errand;
    pthread_mutex_unlock(&engine->lock);
    if (!errand) return;
    errand->status = errand->prompt ? export_prompt(engine, errand) : import_saved(engine, errand);
    pthread_mutex_lock(&engine->lock);
    errand->done = true;
    engine->errand = NULL;
    pthread_cond_broadcast(&engine->errand_done);
    pthread_mutex_unlock(&engine->lock);
}

static cria_status send_errand(cria_engine *engine, cria_errand *errand)
{
    pthread_mutex_lock(&engine->lock);
    while (engine->errand) pthread_cond_wait(&engine->errand_done, &engine->lock);
    engine->errand = errand;
    engine->nudged = true;
    pthread_cond_signal(&engine->wake);
    while (!errand->done) pthread_cond_wait(&engine->errand_done, &engine->lock);
    pthread_mutex_unlock(&engine->lock);
    return errand->status;
}

static bool begins_as_ours(const cria_file *file)
{
    return file->size == 0 || memcmp(file->data, MAGIC, CRIA_MIN(file->size, sizeof MAGIC)) == 0;
}

/* A mistyped name must not cost the user a file. */
static cria_status check_replaceable(const char *path, cria_error *err)
{
    if (cria_path_is_absent(path)) return CRIA_OK;
    cria_file file;
    CRIA_TRY(cria_file_open(&file, path, err));
    const bool ours = begins_as_ours(&file);
    cria_file_close(&file);
    if (ours) return CRIA_OK;
    return cria_fail(err, CRIA_BAD_INPUT,
                     "%s is not cria's, so it is left as it is; delete it or name another file",
                     path);
}

cria_status cria_request_save(const cria_request *request, const char *path, cria_error *err)
{
    CRIA_TRY(check_replaceable(path, err));
    header head = {.version = VERSION, .identity = request->engine->identity};
    memcpy(head.magic, MAGIC, sizeof MAGIC);
    cria_buffer bytes = {0};
    cria_buffer_add(&bytes, &head, sizeof head);
    cria_errand errand = {.prompt = &request->prompt, .bytes = &bytes, .err = err};
    cria_status status = send_errand(request->engine, &errand);
    if (status == CRIA_OK) status = cria_write_private(path, bytes.data, bytes.size, err);
    cria_buffer_free(&bytes);
    return status;
}

static cria_status restore(cria_engine *engine, const cria_file *file, cria_error *err)
{
    header head;
    const char *fault = NULL;
    if (file->size >= sizeof head) memcpy(&head, file->data, sizeof head);
    if (!begins_as_ours(file)) fault = "is not cria's";
    else if (file->size < sizeof head) fault = "is cut short";
    else if (head.version != VERSION) fault = "comes from another version of cria";
    else if (memcmp(&head.identity, &engine->identity, sizeof head.identity) != 0)
        fault = "is for another model file, cache type or version of cria";
    if (fault)
        return cria_fail(err, CRIA_BAD_INPUT, "the saved state %s; run its prompt again", fault);
    const cria_text saved = {(const char *)file->data + sizeof head, file->size - sizeof head};
    return send_errand(engine, &(cria_errand){.saved = saved, .err = err});
}

cria_status cria_engine_restore(cria_engine *engine, const char *path, cria_error *err)
{
    cria_file file;
    CRIA_TRY(cria_file_open(&file, path, err));
    const cria_status status = restore(engine, &file, err);
    if (status != CRIA_OK) cria_error_prefix(err, "%s: ", path);
    cria_file_close(&file);
    return status;
}
