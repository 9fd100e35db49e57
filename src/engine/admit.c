/* Which waiting requests may run, where each resumes from, and where it leaves snapshots. */
#include "engine/engine.h"

#include <limits.h>
#include <string.h>

#include "base/clock.h"
#include "cache/footprint.h"

enum {
    SNAPSHOT_INTERVAL = 4096,
    WORTH_SHARING = 32, /* Fewer tokens are cheaper to compute than to wait for or to snapshot. */
};

int cria_next_mark(const cria_request *request, int length)
{
    if (cria_cache_rewinds(request->engine->context.cache)) return INT_MAX;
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

static void set_running(cria_request *request, bool running)
{
    pthread_mutex_lock(&request->engine->lock);
    request->running = running;
    pthread_mutex_unlock(&request->engine->lock);
}

void cria_shelve(cria_request *request)
{
    if (request->sequence) cria_sequence_drop_log(request->sequence);
    cria_prefixes_keep(request->engine->prefixes, request->sequence);
    request->sequence = NULL;
    cria_small_shelve(request);
    set_running(request, false);
}

/* How many tokens may come from the cache. The last one is run for its output, and a mean needs the
 * output of all. */
static int reusable(const cria_request *request)
{
    if (request->settings.pooling == CRIA_POOL_MEAN) return 0;
    if (!request->settings.use_cache && request->admitted_at == 0) return 0;
    return (int)request->tokens.count - 1;
}

/* Puts what running requests share with this one in the tree. Returns true if one of them is about
 * to compute much more of it, which is then better waited for than computed twice. */
static bool share_running(cria_engine *engine, const cria_request *request)
{
    const int32_t *tokens = request->tokens.ids;
    const int most = reusable(request);
    int cached = cria_prefixes_find(engine->prefixes, tokens, most).length;
    bool wait = false;
    for (cria_request *other = engine->line; other; other = other->next) {
        if (!other->sequence) continue;
        const int same =
            cria_common_prefix(tokens, other->tokens.ids, CRIA_MIN(most, (int)other->tokens.count));
        const int ready = CRIA_MIN(same, cria_sequence_length(other->sequence));
        cria_sequence *fork;
        if (same - CRIA_MAX(ready, cached) >= WORTH_SHARING) {
            add_mark(other, same);
            wait = true;
        } else if (ready > cached && cria_sequence_reaches(other->sequence, ready) &&
                   cria_sequence_fork(&fork, other->sequence, ready, NULL) == CRIA_OK) {
            cria_prefixes_keep(engine->prefixes, fork);
            cached = ready;
        }
    }
    return wait;
}

/* A prompt that merely extends a cached one is no miss. */
static void explain_miss(const cria_request *request, const cria_prefix_hit *hit)
{
    const cria_engine *engine = request->engine;
    cria_error why;
    if (reusable(request) == 0) return;
    if (hit->length < hit->matched)
        cria_error_set(&why, "the first %d match, but no snapshot is later than %d", hit->matched,
                       hit->length);
    else if (hit->matched == 0) cria_error_set(&why, "nothing in the cache begins the same way");
    else if (hit->diverged)
        cria_error_set(&why, "it differs from the nearest cached prompt at token %d", hit->matched);
    else return;
    cria_engine_log(engine, CRIA_LOG_INFO,
                    "request %lld: cache miss, computing %d of %d tokens: %s",
                    (long long)request->id, (int)request->tokens.count - hit->length,
                    (int)request->tokens.count, why.message);
}

static cria_status resume(cria_engine *engine, cria_request *request, cria_error *err)
{
    cria_recall(engine, request, reusable(request));
    const cria_prefix_hit hit =
        cria_prefixes_find(engine->prefixes, request->tokens.ids, reusable(request));
    if (hit.sequence)
        CRIA_TRY(cria_sequence_fork(&request->sequence, hit.sequence, hit.length, err));
    else CRIA_TRY(cria_sequence_new(&request->sequence, engine->context.cache, err));
    explain_miss(request, &hit);
    /* Where two prompts parted, a third is likely to. */
    if (hit.matched - hit.length >= WORTH_SHARING) add_mark(request, hit.matched);
    if (request->pooled)
        memset(request->pooled, 0, (size_t)cria_hidden_width(engine->model) * sizeof(double));
    set_running(request, true);
    if (request->admitted_at > 0) return CRIA_OK;

    request->admitted_at = cria_clock();
    request->totals.cached_tokens = hit.length;
    pthread_mutex_lock(&engine->lock);
    engine->counters.cached_tokens += hit.length;
    pthread_mutex_unlock(&engine->lock);
    cria_request_emit(request, &(cria_event){.kind = CRIA_EVENT_PROGRESS});
    return CRIA_OK;
}

/* The state that a request will soon hold, were none of it shared. */
static uint64_t footprint(const cria_request *request)
{
    const cria_engine *engine = request->engine;
    const int length = CRIA_MIN((int)request->tokens.count + 1, engine->max_context);
    return cria_cache_footprint(engine->context.cache, length);
}

/* First come, first served: a request that does not fit yet holds back those behind it. */
void cria_admit(cria_engine *engine)
{
    int running = 0;
    uint64_t promised = 0;
    for (const cria_request *request = engine->line; request; request = request->next) {
        if (!request->sequence) continue;
        running++;
        promised += footprint(request);
    }
    for (cria_request *request = engine->line; request; request = request->next) {
        if (request->sequence || atomic_load(&request->cancelled)) continue;
        if (running == engine->max_running ||
            promised + footprint(request) > cria_cache_budget(engine->context.cache))
            return;
        if (share_running(engine, request)) continue;
        cria_error err;
        const cria_status status = resume(engine, request, &err);
        if (status != CRIA_OK) cria_request_fail(request, status, &err);
        running++;
        promised += footprint(request);
    }
}
