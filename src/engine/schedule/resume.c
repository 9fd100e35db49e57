/* Where a request resumes from, and what state it leaves for others. */
#include "engine/schedule/schedule.h"

#include <limits.h>
#include <string.h>

#include "base/os/clock.h"

enum {
    SNAPSHOT_INTERVAL = 4096,
    WORTH_SHARING = 32, /* Fewer tokens are cheaper to compute than to wait for or to snapshot. */
};

int cria_next_mark(const cria_request *request, int length)
{
    if (!cria_shares_state(request) || !request->config->needs_snapshots) return INT_MAX;
    /* The state before the last token lets the same prompt be answered again. */
    const int last = (int)request->prompt.count - 1;
    if (length >= last) return INT_MAX;
    int next = CRIA_MIN(last, CRIA_ROUND_UP(length + 1, SNAPSHOT_INTERVAL));
    for (size_t i = 0; i < request->marks.count; i++)
        if (request->marks.ids[i] > length) next = CRIA_MIN(next, request->marks.ids[i]);
    return next;
}

/* A mark only saves later work, so one that finds no memory can be left out. */
static void add_mark(cria_request *request, int length)
{
    if (cria_next_mark(request, length - 1) != length) cria_tokens_push(&request->marks, length);
}

/* Tells the statistics that a request began or ceased to run, and what that changed. */
static void publish(const cria_scheduler *scheduler, cria_request *request)
{
    cria_mutex_lock(&request->queue->lock);
    request->running = request->sequence != NULL;
    request->queue->counters = scheduler->counters;
    cria_mutex_unlock(&request->queue->lock);
}

void cria_request_keep_state(cria_scheduler *scheduler, cria_request *request)
{
    if (request->sequence) cria_sequence_drop_log(request->sequence);
    if (cria_shares_state(request)) cria_prefixes_keep(scheduler->prefixes, request->sequence);
    else cria_sequence_free(request->sequence);
    request->sequence = NULL;
    cria_draft_model_keep(&scheduler->drafter, &request->draft);
    publish(scheduler, request);
}

/* What may come from the cache. The last token is run for its output. */
static cria_history reusable(const cria_request *request)
{
    const int count = cria_shares_state(request) ? (int)request->tokens.count - 1 : 0;
    return cria_request_history(request, count);
}

bool cria_share_running(cria_scheduler *scheduler, const cria_request *request)
{
    const cria_history wanted = reusable(request);
    if (wanted.count == 0) return false;
    int cached = cria_prefixes_find(scheduler->prefixes, wanted).length;
    bool wait = false;
    for (cria_request *other = scheduler->queue->requests; other; other = other->next) {
        if (!other->sequence || !cria_shares_state(other)) continue;
        const int same =
            cria_history_common(wanted, cria_request_history(other, (int)other->tokens.count), 0);
        const int ready = CRIA_MIN(same, cria_sequence_length(other->sequence));
        const bool reaches = cria_sequence_reaches(other->sequence, ready);
        cria_sequence *fork;
        if (ready < same && same - CRIA_MAX(reaches ? ready : 0, cached) >= WORTH_SHARING) {
            add_mark(other, same);
            wait = true;
        } else if (ready > cached && reaches &&
                   cria_sequence_fork(&fork, other->sequence, ready, NULL) == CRIA_OK) {
            cria_prefixes_keep(scheduler->prefixes, fork);
            cached = ready;
        }
    }
    return wait;
}

/* A prompt that merely extends a cached one is no miss. */
static void explain_miss(const cria_request *request, const cria_prefix_hit *hit)
{
    cria_error why;
    if (reusable(request).count == 0) return;
    if (hit->length < hit->matched)
        cria_error_set(&why, "the first %d match, but no snapshot is later than %d", hit->matched,
                       hit->length);
    else if (hit->matched == 0) cria_error_set(&why, "nothing in the cache begins the same way");
    else if (hit->diverged)
        cria_error_set(&why, "it differs from the nearest cached prompt at token %d", hit->matched);
    else return;
    cria_engine_log(request->config, CRIA_LOG_INFO,
                    "request %lld: cache miss, computing %d of %d tokens: %s",
                    (long long)request->id, (int)request->tokens.count - hit->length,
                    (int)request->tokens.count, why.message);
}

cria_status cria_resume(cria_scheduler *scheduler, cria_request *request, cria_error *err)
{
    const cria_history wanted = reusable(request);
    cria_disk_load(scheduler, request, wanted);
    cria_prefix_hit hit;
    CRIA_TRY(cria_prefixes_resume(&request->sequence, &hit, scheduler->prefixes, wanted, err));
    explain_miss(request, &hit);
    /* Where two prompts parted, a third is likely to. */
    if (hit.matched - hit.length >= WORTH_SHARING) add_mark(request, hit.matched);
    if (request->pooled)
        memset(request->pooled, 0, (size_t)scheduler->config->model->hidden_width * sizeof(double));
    const bool first_time = request->admitted_at == 0;
    if (first_time) scheduler->counters.cached_tokens += hit.length;
    publish(scheduler, request);
    if (!first_time) return CRIA_OK;

    request->admitted_at = cria_clock();
    request->totals.cached_tokens = hit.length;
    cria_request_emit(request, &(cria_event){.kind = CRIA_EVENT_PROGRESS});
    return CRIA_OK;
}
