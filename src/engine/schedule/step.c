/* Starting and finishing steps, and the lanes that they run in. */
#include "engine/schedule/schedule.h"

#include "base/os/clock.h"

/* One for each stage. A lone device gets a second, which hides the host's time. */
cria_status cria_lanes_open(cria_scheduler *scheduler, cria_error *err)
{
    const int most = CRIA_MIN(1 + scheduler->context.backend->overlap, scheduler->max_running);
    scheduler->n_lanes = CRIA_MIN(CRIA_MAX(cria_stages(scheduler), 2), most);
    scheduler->lanes = cria_alloc((size_t)scheduler->n_lanes, sizeof *scheduler->lanes);
    cria_pace_start(scheduler);
    return scheduler->lanes ? CRIA_OK : cria_fail_memory(err);
}

static bool drop_snapshots(cria_step *step)
{
    bool any = false;
    for (int i = 0; i < step->count; i++) {
        any |= step->feeds[i].snapshot != NULL;
        step->feeds[i].snapshot = NULL;
    }
    return any;
}

/* One request that needs whole rows has them fetched for all. */
static int size_shortlists(const cria_scheduler *scheduler, const cria_step *step)
{
    int size = 0;
    for (int i = 0; i < step->count && !step->embeds; i++) {
        if (!step->feeds[i].outputs) continue;
        const int needed = cria_output_needs(scheduler, step->requests[i]);
        if (!needed) return 0;
        size = CRIA_MAX(size, needed);
    }
    return size;
}

/* Memory is found by evicting, then by letting other steps finish, then by doing without drafts or
 * snapshots, then by preempting. Leaves the lane free if the step is put off. */
static cria_status submit(cria_scheduler *scheduler, cria_step *step, cria_error *err)
{
    while (step->count) {
        const cria_batch outputs = {
            .logits = step->embeds ? NULL : step->rows,
            .hidden = step->embeds ? step->rows : NULL,
            .carried = step->embeds ? NULL : step->carried,
            .cancel = step->count == 1 ? &step->requests[0]->cancelled : NULL,
            .shortlists = cria_shortlists_ask(&step->shortlists, size_shortlists(scheduler, step)),
        };
        step->began = cria_clock();
        const cria_status status =
            cria_cache_submit(scheduler->context.cache, step->feeds, step->count, &outputs, err);
        if (status != CRIA_NO_MEMORY || scheduler->context.backend->lost) return status;
        if (cria_evict(scheduler)) continue;
        scheduler->draining = true;
        if (scheduler->oldest) break;
        if (!cria_drafts_drop(scheduler)) {
            if (drop_snapshots(step)) continue;
            if (!cria_preempt(scheduler)) return status;
        }
        cria_step_choose(scheduler, step, false);
    }
    step->count = 0;
    return CRIA_OK;
}

static void fail(cria_scheduler *scheduler, cria_step *step, cria_status status,
                 const cria_error *err)
{
    for (int i = 0; i < step->count && status != CRIA_CANCELLED; i++)
        if (!step->requests[i]->ended) cria_request_fail(step->requests[i], status, err);
    scheduler->counters.failing |= status == CRIA_IO;
    step->count = 0;
}

bool cria_step_start(cria_scheduler *scheduler)
{
    cria_step *step = scheduler->lanes, *end = step + scheduler->n_lanes;
    while (step < end && step->count) step++;
    if (step == end) return false;
    cria_step_choose(scheduler, step, true);
    cria_error err;
    const cria_status status = submit(scheduler, step, &err);
    if (!scheduler->oldest) scheduler->draining = false;
    if (status != CRIA_OK) fail(scheduler, step, status, &err);
    if (!step->count) return false;

    step->alone = cria_is_quiet(scheduler);
    step->next = NULL;
    cria_step **link = &scheduler->oldest;
    for (; *link; link = &(*link)->next) (*link)->alone = false;
    *link = step;
    for (int i = 0; i < step->count; i++) step->requests[i]->steps++;
    return true;
}

void cria_step_finish(cria_scheduler *scheduler)
{
    cria_step *step = scheduler->oldest;
    if (!step) return;
    cria_error err;
    const cria_status status =
        cria_cache_wait(scheduler->context.cache, step->feeds, step->count, &err);
    scheduler->oldest = step->next;
    for (int i = 0; i < step->count; i++) step->requests[i]->steps--;
    if (status != CRIA_OK) {
        fail(scheduler, step, status, &err);
        return;
    }
    const char *warning = cria_context_warning(&scheduler->context);
    if (warning) cria_engine_log(scheduler->config, CRIA_LOG_WARNING, "%s", warning);
    scheduler->counters.failing = false;
    cria_pace_note(scheduler, step);
    cria_step_deliver(scheduler, step);
    step->count = 0;
}
