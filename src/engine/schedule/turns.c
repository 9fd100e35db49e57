/* Whose turn it is. Requests wait in one queue, first come, first served; but those of one group,
 * such as the choices or inputs of one call, take a single turn between them. */
#include "engine/schedule/schedule.h"

#include <limits.h>

enum { NEWEST_ENTRIES = 8 }; /* The last turn's snapshots, which stay until memory runs short. */

/* The state that a request will soon hold, were none of it shared. */
static uint64_t footprint(const cria_cache *cache, const cria_request *request)
{
    const int length = CRIA_MIN((int)request->tokens.count + 1, request->config->max_context);
    return cria_cache_footprint(cache, length);
}

/* The requests that run, in the order of the queue. */
typedef struct running_set {
    cria_scheduler *scheduler;
    cria_request *requests[CRIA_MAX_RUNNING];
    int count;
    uint64_t promised, to_embeddings; /* Their footprints. */
    bool embeddings_wait;
} running_set;

static void add_running(running_set *running, cria_request *request)
{
    running->requests[running->count++] = request;
    const uint64_t size = footprint(running->scheduler->context.cache, request);
    running->promised += size;
    if (request->pooled) running->to_embeddings += size;
}

static running_set list_running(cria_scheduler *scheduler)
{
    running_set running = {scheduler};
    for (cria_request *request = scheduler->queue->requests; request; request = request->next)
        if (request->sequence) add_running(&running, request);
    return running;
}

/* How many of a request's group run. */
static int share_of(const running_set *running, const cria_request *request)
{
    int share = 0;
    for (int i = 0; i < running->count; i++) share += running->requests[i]->group == request->group;
    return share;
}

/* The last request of the largest group, if at least `least` of that group run; or NULL. */
static cria_request *last_of_largest_group(const running_set *running, int least)
{
    cria_request *last = NULL;
    for (int i = 0; i < running->count; i++) {
        const int share = share_of(running, running->requests[i]);
        if (share < least) continue;
        least = share;
        last = running->requests[i];
    }
    return last;
}

/* Being exact, it will resume to the same reply. */
static void preempt(cria_scheduler *scheduler, cria_request *request, const char *reason)
{
    cria_engine_log(scheduler->config, CRIA_LOG_INFO, "request %lld waits: %s",
                    (long long)request->id, reason);
    scheduler->counters.preemptions++;
    cria_request_keep_state(scheduler, request);
}

bool cria_preempt(cria_scheduler *scheduler)
{
    running_set running = list_running(scheduler);
    if (running.count < 2) return false;
    preempt(scheduler, last_of_largest_group(&running, 1), "memory is short");
    return true;
}

static bool fits(const running_set *running, const cria_request *request)
{
    const cria_cache *cache = running->scheduler->context.cache;
    return running->count < running->scheduler->max_running &&
           running->promised + footprint(cache, request) <= cria_cache_budget(cache);
}

/* Who gives way to a request: no group is left with less than that request's will have. */
static cria_request *who_yields(const running_set *running, const cria_request *request)
{
    return last_of_largest_group(running, share_of(running, request) + 2);
}

static bool make_room(running_set *running, const cria_request *request)
{
    for (cria_request *other; !fits(running, request) && (other = who_yields(running, request));) {
        if (other->steps) {
            running->scheduler->draining = true;
            return false;
        }
        preempt(running->scheduler, other, "it is another's turn");
        *running = list_running(running->scheduler);
    }
    return fits(running, request);
}

/* One embedding may evict to get its memory. More run beside it only in what is free, and in their
 * order. */
static bool spares_cache(running_set *running, const cria_request *request)
{
    const cria_cache *cache = running->scheduler->context.cache;
    if (!request->pooled || !running->to_embeddings) return true;
    const uint64_t needed =
        cria_cache_used(cache) + running->to_embeddings + footprint(cache, request);
    running->embeddings_wait |= needed > cria_cache_budget(cache);
    return !running->embeddings_wait;
}

/* Admits requests of the groups that have `share` running, and returns the next share that a
 * waiting one has, or INT_MAX. A request that does not fit yet holds back all the rest. */
static int admit_share(cria_scheduler *scheduler, running_set *running, int share)
{
    int next = INT_MAX;
    for (cria_request *request = scheduler->queue->requests; request; request = request->next) {
        if (request->sequence || request->ended || atomic_load(&request->cancelled)) continue;
        const int own = share_of(running, request);
        if (own > share) next = CRIA_MIN(next, own);
        if (own != share || !spares_cache(running, request)) continue;
        if (!fits(running, request) && !who_yields(running, request)) return INT_MAX;
        if (cria_share_running(scheduler, request)) continue;
        if (!make_room(running, request)) return INT_MAX;
        cria_error err;
        const cria_status status = cria_resume(scheduler, request, &err);
        if (status == CRIA_OK) add_running(running, request);
        else cria_request_fail(request, status, &err);
    }
    return next;
}

void cria_admit(cria_scheduler *scheduler)
{
    running_set running = list_running(scheduler);
    for (int share = 0; share < INT_MAX;) share = admit_share(scheduler, &running, share);
}

void cria_pass_turn(cria_request *request)
{
    cria_queue *queue = request->queue;
    cria_request **link = &queue->requests, *moved = NULL, **moved_end = &moved;
    cria_mutex_lock(&queue->lock);
    for (cria_request *other; (other = *link);) {
        if (other == request || other->group != request->group || other->first_token_at > 0) {
            link = &other->next;
        } else {
            *link = other->next;
            *moved_end = other;
            moved_end = &other->next;
        }
    }
    *moved_end = NULL;
    *link = moved;
    cria_mutex_unlock(&queue->lock);
}

/* What embeddings hold is soon freed. */
void cria_trim_cache(cria_scheduler *scheduler)
{
    running_set running = list_running(scheduler);
    while (cria_cache_used(scheduler->context.cache) >
               scheduler->cache_goal + running.to_embeddings &&
           cria_prefixes_count(scheduler->prefixes) > NEWEST_ENTRIES)
        cria_evict(scheduler);
}
