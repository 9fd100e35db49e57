/* The engine's thread: it takes requests in, keeps steps under way, and hands requests back. */
#include "engine/schedule/schedule.h"

#include "base/os/clock.h"

/* Call it under the queue's lock. A device can also be lost in drafting, saving or restoring. */
static void publish_counters(cria_scheduler *scheduler)
{
    const cria_context *drafting = scheduler->drafter.context;
    scheduler->counters.failing |=
        scheduler->context.backend->lost || (drafting && drafting->backend->lost);
    scheduler->counters.state_bytes = (int64_t)cria_cache_used(scheduler->context.cache);
    scheduler->counters.cache_entries = cria_prefixes_count(scheduler->prefixes);
    scheduler->queue->counters = scheduler->counters;
}

/* Hands requests that have ended back to their callers, once no step needs them. */
static void retire(cria_scheduler *scheduler)
{
    for (cria_request **link = &scheduler->queue->requests, *request; (request = *link);) {
        if (atomic_load(&request->cancelled)) cria_output_finish(request, CRIA_FINISH_CANCELLED);
        if (request->out_of_memory) {
            cria_error err;
            cria_request_fail(request, cria_fail_memory(&err), &err);
        }
        if (!request->ended || request->steps) {
            link = &request->next;
            continue;
        }
        cria_request_keep_state(scheduler, request);
        cria_mutex_lock(&scheduler->queue->lock);
        publish_counters(scheduler);
        *link = request->next;
        request->finished = true;
        const bool abandoned = request->abandoned;
        cria_condition_signal(&request->ready);
        cria_mutex_unlock(&scheduler->queue->lock);
        if (abandoned) cria_request_free(request);
    }
}

/* Waits until there is work, and takes in new requests. Returns false when the engine closes. */
static bool take_arrivals(cria_scheduler *scheduler)
{
    cria_queue *queue = scheduler->queue;
    cria_mutex_lock(&queue->lock);
    publish_counters(scheduler);
    queue->step_began = 0;
    while (!queue->requests && !queue->arrivals && !queue->has_cache_work && !queue->closing)
        cria_condition_wait(&queue->wake, &queue->lock);
    queue->has_cache_work = false;
    cria_request **end = &queue->requests;
    while (*end) end = &(*end)->next;
    *end = queue->arrivals;
    queue->arrivals = NULL;
    queue->step_began = cria_clock();
    const bool goes_on = queue->requests || !queue->closing;
    cria_mutex_unlock(&queue->lock);
    return goes_on;
}

void *cria_schedule(void *context)
{
    cria_scheduler *scheduler = context;
    while (take_arrivals(scheduler)) {
        cria_admit(scheduler);
        while (cria_step_start(scheduler)) continue;
        cria_step_finish(scheduler);
        retire(scheduler);
        cria_run_cache_job(scheduler);
        cria_disk_save_next(scheduler);
        cria_trim_cache(scheduler);
    }
    cria_disk_save_all(scheduler);
    return NULL;
}
