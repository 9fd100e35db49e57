/* Runs requests on an engine whose back end acts as a pipeline, and prints what happened as JSON.
 *
 *     lanes MODEL SCENE
 *
 * SCENE is JSON: the engine's `options`; the back end's `stages`, `best_tokens` and `loses_at`; a
 * `budget` for state, in tokens; and `rounds`, each a list of requests that start together. A
 * request may have `marks`, a `cancel_after` so many events, and a start `after` so many of the
 * first one's. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

#include "cache/internal.h"
#include "engine/engine.h"
#include "support/late.h"

static cria_error err;

static void must(cria_status status)
{
    if (status == CRIA_OK) return;
    fprintf(stderr, "%s\n", err.message);
    exit(1);
}

static int number(const json_t *object, const char *key)
{
    return (int)json_integer_value(json_object_get(object, key));
}

static cria_request *open_request(cria_engine *engine, const json_t *body)
{
    char *text = json_dumps(body, 0);
    cria_request *request;
    must(cria_request_open(&request, engine, text, strlen(text), &err));
    cria_free(text);
    const json_t *marks = json_object_get(body, "marks");
    for (size_t i = 0; i < json_array_size(marks); i++)
        cria_tokens_push(&request->marks, (int32_t)json_integer_value(json_array_get(marks, i)));
    return request;
}

/* Returns false once the request is done. */
static bool follow(cria_request *request, const json_t *body, json_t *reply)
{
    json_t *outputs = json_object_get(reply, "outputs");
    for (const cria_event *e; (e = cria_request_next(request, 0));) {
        const int events = number(reply, "events") + 1;
        json_object_set_new(reply, "events", json_integer(events));
        if (events == number(body, "cancel_after")) cria_request_cancel(request);
        if (e->kind == CRIA_EVENT_TOKEN)
            json_array_append_new(outputs,
                                  json_sprintf("%d %a", e->chosen.token, e->chosen.logprob));
        if (e->kind == CRIA_EVENT_EMBEDDING)
            json_array_append_new(
                outputs, json_integer(XXH32(e->embedding, e->count * sizeof *e->embedding, 0)));
        if (e->kind != CRIA_EVENT_DONE) continue;
        json_object_set_new(reply, "finish", json_integer(e->finish));
        json_object_set_new(reply, "cached", json_integer(e->cached_tokens));
        return false;
    }
    return true;
}

static void stop_thread(cria_engine *engine)
{
    cria_queue_signal(&engine->queue, &engine->queue.closing);
    cria_thread_join(&engine->thread);
    engine->queue.closing = false;
}

static void start_thread(cria_engine *engine)
{
    if (!cria_thread_start(&engine->thread, cria_schedule, &engine->scheduler)) exit(1);
}

static json_t *run_round(cria_engine *engine, const json_t *bodies)
{
    enum { MOST = 256 };
    cria_request *requests[MOST];
    const size_t count = CRIA_MIN(json_array_size(bodies), MOST);
    json_t *replies = json_array();
    for (size_t i = 0; i < count; i++) {
        requests[i] = open_request(engine, json_array_get(bodies, i));
        json_array_append_new(replies, json_pack("{s[]}", "outputs"));
    }
    stop_thread(engine);
    for (size_t i = 0; i < count; i++)
        if (!number(json_array_get(bodies, i), "after"))
            must(cria_request_start(requests[i], &err));
    start_thread(engine);
    for (size_t left = count; left > 0; cria_thread_yield())
        for (size_t i = 0; i < count; i++) {
            if (requests[i] && !requests[i]->started &&
                number(json_array_get(replies, 0), "events") >=
                    number(json_array_get(bodies, i), "after"))
                must(cria_request_start(requests[i], &err));
            if (!requests[i] ||
                follow(requests[i], json_array_get(bodies, i), json_array_get(replies, i)))
                continue;
            cria_request_close(requests[i]);
            requests[i] = NULL;
            left--;
        }
    return replies;
}

static late_story *make_late(cria_engine *engine, const json_t *scene)
{
    cria_scheduler *scheduler = &engine->scheduler;
    stop_thread(engine);
    cria_free(scheduler->lanes);
    late_story *story = late_wrap(scheduler->context.backend, number(scene, "stages"));
    story->loses_at = number(scene, "loses_at");
    scheduler->context.backend->best_tokens = number(scene, "best_tokens");
    cria_cache *cache = scheduler->context.cache;
    if (number(scene, "budget"))
        cache->budget = cria_cache_footprint(cache, number(scene, "budget"));
    must(cria_lanes_open(scheduler, &err));
    start_thread(engine);
    return story;
}

int main(int argc, char **argv)
{
    json_t *scene = argc == 3 ? json_load_file(argv[2], 0, NULL) : NULL;
    if (!scene) return 2;
    cria_model *model;
    cria_engine *engine;
    char *options = json_dumps(json_object_get(scene, "options"), 0);
    must(cria_model_open(&model, argv[1], &err));
    must(cria_engine_open(&engine, model, options, NULL, NULL, &err));
    const late_story *story = number(scene, "stages") ? make_late(engine, scene) : NULL;

    const json_t *rounds = json_object_get(scene, "rounds");
    json_t *replies = json_array(), *batches = json_array();
    for (size_t i = 0; i < json_array_size(rounds); i++)
        json_array_append_new(replies, run_round(engine, json_array_get(rounds, i)));
    char *statistics = cria_engine_statistics(engine);
    cria_engine_close(engine);
    for (int i = 0; story && i < story->count; i++) {
        const late_batch *b = &story->batches[i];
        json_array_append_new(batches, json_pack("{si si si si si}", "tokens", b->tokens, "spans",
                                                 b->spans, "outputs", b->outputs, "beside",
                                                 b->beside, "exports", b->exports));
    }
    json_t *report = json_pack("{so so so}", "rounds", replies, "batches", batches, "statistics",
                               json_loads(statistics, 0, NULL));
    json_dumpf(report, stdout, 0);
    json_decref(report);
    json_decref(scene);
    cria_free(statistics);
    cria_free(options);
    cria_model_close(model);
    return 0;
}
