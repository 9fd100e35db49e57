/* Whose turn it is. Requests wait in one line, first come, first served; but those of one group,
 * such as the choices or inputs of one call, take a single turn between them. */
#include "engine/engine.h"

#include <limits.h>

#include "cache/footprint.h"

enum {
    EMBEDDINGS = -1,    /* The group of embeddings that name none. */
    NEWEST_ENTRIES = 8, /* The last turn's snapshots, which stay until memory runs short. */
};

static int64_t group_of(const cria_request *request)
{
    if (request->group > 0) return request->group;
    return request->pooled ? EMBEDDINGS : EMBEDDINGS - request->id;
}

/* The state that a request will soon hold, were none of it shared. */
static uint64_t footprint(const cria_request *request)
{
    const cria_engine *engine = request->engine;
    const int length = CRIA_MIN((int)request->tokens.count + 1, engine->max_context);
    return cria_cache_footprint(engine->context.cache, length);
}

/* The requests that run, in the order of the line. */
typedef struct roster {
    cria_request *requests[CRIA_MAX_RUNNING];
    int64_t groups[CRIA_MAX_RUNNING];
    int count;
    uint64_t promised, to_embeddings; /* Their footprints. */
    bool embeddings_wait;
} roster;

static void enrol(roster *running, cria_request *request)
{
    running->groups[running->count] = group_of(request);
    running->requests[running->count++] = request;
    running->promised += footprint(request);
    if (request->pooled) running->to_embeddings += footprint(request);
}

static void call_roll(roster *running, const cria_engine *engine)
{
    *running = (roster){0};
    for (cria_request *request = engine->line; request; request = request->next)
        if (request->sequence) enrol(running, request);
}

/* How many of a request's group run. */
static int share_of(const roster *running, const cria_request *request)
{
    const int64_t group = group_of(request);
    int share = 0;
    for (int i = 0; i < running->count; i++) share += running->groups[i] == group;
    return share;
}

/* The last request of the largest group, if at least `least` of that group run; or NULL. */
static cria_request *best_served(const roster *running, int least)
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
static void send_back(cria_request *request, const char *reason)
{
    cria_engine *engine = request->engine;
    cria_engine_log(engine, CRIA_LOG_INFO, "request %lld waits: %s", (long long)request->id,
                    reason);
    cria_request_keep_state(request);
    cria_mutex_lock(&engine->lock);
    engine->counters.preemptions++;
    cria_mutex_unlock(&engine->lock);
}

bool cria_preempt(cria_engine *engine)
{
    roster running;
    call_roll(&running, engine);
    if (running.count < 2) return false;
    send_back(best_served(&running, 1), "memory is short");
    return true;
}

static bool fits(const roster *running, const cria_request *request)
{
    const cria_engine *engine = request->engine;
    return running->count < engine->max_running &&
           running->promised + footprint(request) <= cria_cache_budget(engine->context.cache);
}

/* Who gives way to a request: no group is left with less than that request's will have. */
static cria_request *who_yields(const roster *running, const cria_request *request)
{
    return best_served(running, share_of(running, request) + 2);
}

static bool make_room(roster *running, const cria_request *request)
{
    for (cria_request *other; !fits(running, request) && (other = who_yields(running, request));) {
        send_back(other, "it is another's turn");
        call_roll(running, request->engine);
    }
    return fits(running, request);
}

/* One embedding may evict to get its memory. More run beside it only in what is free, and in their
 * order. */
static bool spares_cache(roster *running, const cria_request *request)
{
    const cria_cache *cache = request->engine->context.cache;
    if (!request->pooled || !running->to_embeddings) return true;
    const uint64_t needed = cria_cache_used(cache) + running->to_embeddings + footprint(request);
    running->embeddings_wait |= needed > cria_cache_budget(cache);
    return !running->embeddings_wait;
}

/* Admits requests of the groups that have `share` running, and returns the next share that a
 * waiting one has, or INT_MAX. A request that does not fit yet holds back all the rest. */
static int admit_share(cria_engine *engine, roster *running, int share)
{
    int next = INT_MAX;
    for (cria_request *request = engine->line; request; request = request->next) {
        if (request->sequence || request->ended || atomic_load(&request->cancelled)) continue;
        const int own = share_of(running, request);
        if (own > share) next = CRIA_MIN(next, own);
        if (own != share || !spares_cache(running, request)) continue;
        if (!fits(running, request) && !who_yields(running, request)) return INT_MAX;
        if (cria_share_running(request)) continue;
        if (!make_room(running, request)) return INT_MAX;
        cria_error err;
        const cria_status status = cria_resume(request, &err);
        if (status == CRIA_OK) enrol(running, request);
        else cria_request_fail(request, status, &err);
    }
    return next;
}

void cria_admit(cria_engine *engine)
{
    roster running;
    call_roll(&running, engine);
    for (int share = 0; share < INT_MAX;) share = admit_share(engine, &running, share);
}

void cria_pass_turn(cria_request *request)
{
    cria_engine *engine = request->engine;
    const int64_t group = group_of(request);
    cria_request **link = &engine->line, *moved = NULL, **moved_end = &moved;
    cria_mutex_lock(&engine->lock);
    for (cria_request *other; (other = *link);) {
        if (other == request || group_of(other) != group || other->first_token_at > 0) {
            link = &other->next;
        } else {
            *link = other->next;
            *moved_end = other;
            moved_end = &other->next;
        }
    }
    *moved_end = NULL;
    *link = moved;
    cria_mutex_unlock(&engine->lock);
}

/* What embeddings hold is soon freed. */
void cria_trim_cache(cria_engine *engine)
{
    roster running;
    call_roll(&running, engine);
    while (cria_cache_used(engine->context.cache) > engine->cache_goal + running.to_embeddings &&
           cria_prefixes_count(engine->prefixes) > NEWEST_ENTRIES)
        cria_evict(engine);
}
