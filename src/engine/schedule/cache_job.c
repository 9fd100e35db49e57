/* Exporting and importing a prompt's state, for a caller that waits. */
#include "engine/schedule/schedule.h"

static cria_status export_prompt(cria_scheduler *scheduler, const cria_cache_job *job)
{
    cria_sequence *sequence;
    cria_status status =
        cria_prefixes_resume(&sequence, NULL, scheduler->prefixes, job->history, job->err);
    if (status == CRIA_OK && cria_sequence_length(sequence) == 0 && job->history.count > 0)
        status = cria_fail(job->err, CRIA_BAD_INPUT,
                           "none of the prompt is in the cache; save it just after it has run, "
                           "with `cache_prompt` on and memory to spare");
    if (status == CRIA_OK) status = cria_sequence_export(sequence, job->bytes, job->err);
    cria_sequence_free(sequence);
    return status;
}

static cria_status import_saved(cria_scheduler *scheduler, const cria_cache_job *job)
{
    cria_sequence *sequence;
    cria_status status;
    do
        status = cria_sequence_import(&sequence, scheduler->context.cache, job->saved,
                                      job->history.salt, job->err);
    while (status == CRIA_NO_MEMORY && cria_evict(scheduler));
    cria_prefixes_keep(scheduler->prefixes, sequence);
    return status;
}

void cria_run_cache_job(cria_scheduler *scheduler)
{
    cria_mutex_lock(&scheduler->queue->lock);
    cria_cache_job *job = scheduler->queue->cache_job;
    cria_mutex_unlock(&scheduler->queue->lock);
    if (!job) return;
    job->status = job->bytes ? export_prompt(scheduler, job) : import_saved(scheduler, job);
    cria_mutex_lock(&scheduler->queue->lock);
    job->done = true;
    scheduler->queue->cache_job = NULL;
    cria_condition_broadcast(&scheduler->queue->cache_job_done);
    cria_mutex_unlock(&scheduler->queue->lock);
}
