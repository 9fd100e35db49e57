#include "support/late.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

typedef struct order {
    enum { RUN, REPLAY, COPY, FREE } kind;
    cria_block a, b;
    int count;
    cria_batch batch;
    cria_arena arena;
    bool has_outputs, loses;
    cria_status status;
} order;

static struct {
    const cria_backend_calls *inner;
    order *orders;
    size_t count, capacity, done, waited;
    int due, exports;
    late_story story;
} late;

static order *add(order o)
{
    if (!cria_grow(&late.orders, &late.capacity, late.count + 1, sizeof o)) abort();
    late.orders[late.count] = o;
    return &late.orders[late.count++];
}

static void *copy(order *o, const void *from, size_t count, size_t size)
{
    return from ? memcpy(cria_arena_alloc(&o->arena, count, size), from, count * size) : NULL;
}

static void catch_up(cria_backend *backend, size_t end)
{
    for (; late.done < end; late.done++) {
        order *o = &late.orders[late.done];
        backend->lost |= o->loses;
        if (o->kind == REPLAY) late.inner->replay(backend, o->a, o->b, o->count);
        if (o->kind == COPY) late.inner->block_copy(backend, o->a, o->b);
        if (o->kind == FREE) late.inner->block_free(backend, o->a);
        if (o->kind != RUN || o->loses) continue;
        o->status = late.inner->submit(backend, &o->batch, NULL);
        if (o->status == CRIA_OK && late.inner->wait) o->status = late.inner->wait(backend, NULL);
    }
}

static cria_status submit(cria_backend *backend, const cria_batch *batch, cria_error *err)
{
    (void)err;
    assert(late.due <= backend->overlap && !(batch->draft && late.due));
    order *o = add((order){RUN, .batch = *batch});
    cria_span *spans = copy(o, batch->spans, (size_t)batch->n_spans, sizeof *spans);
    late_batch told = {.spans = batch->n_spans, .beside = late.due++, .exports = late.exports};
    for (cria_span *s = spans; s < spans + batch->n_spans; s++) {
        s->tokens = copy(o, s->tokens, (size_t)s->count, sizeof *s->tokens);
        for (int t = 0; t < CRIA_PAGE_TABLES; t++)
            s->pages[t] = copy(o, s->pages[t], cria_span_pages(s), sizeof(cria_block));
        told.tokens += s->count;
        told.outputs += s->outputs;
    }
    o->batch.spans = spans;
    o->has_outputs = told.outputs > 0;
    late_story *story = &late.story;
    if (story->count < LATE_RECORDS) story->batches[story->count++] = told;
    o->loses = story->loses_at && story->count >= story->loses_at && !o->has_outputs;
    if (o->loses) story->loses_at = 0;
    return CRIA_OK;
}

/* Batches after a loss seem to succeed, so that only `lost` tells of it. */
static cria_status wait_for_oldest(cria_backend *backend, cria_error *err)
{
    assert(late.due > 0);
    late.due--;
    while (late.orders[late.waited].kind != RUN) late.waited++;
    order *o = &late.orders[late.waited++];
    if (o->has_outputs || (o->batch.cancel && atomic_load(o->batch.cancel)))
        catch_up(backend, late.waited);
    o->batch.cancel = NULL;
    return o->status == CRIA_OK ? CRIA_OK : cria_fail(err, o->status, "the batch failed");
}

static void replay(cria_backend *backend, cria_block fixed, cria_block log, int count)
{
    (void)backend;
    add((order){REPLAY, fixed, log, count});
}

static void block_copy(cria_backend *backend, cria_block to, cria_block from)
{
    (void)backend;
    add((order){COPY, to, from});
}

static void block_free(cria_backend *backend, cria_block block)
{
    (void)backend;
    add((order){FREE, block});
}

static void block_export(cria_backend *backend, cria_block block, void *bytes)
{
    catch_up(backend, late.count);
    late.exports++;
    late.inner->block_export(backend, block, bytes);
}

static void block_import(cria_backend *backend, cria_block block, const void *bytes)
{
    catch_up(backend, late.count);
    late.inner->block_import(backend, block, bytes);
}

static void close_late(cria_backend *backend)
{
    assert(late.due == 0);
    catch_up(backend, late.count);
    for (size_t i = 0; i < late.count; i++) cria_arena_free(&late.orders[i].arena);
    cria_free(late.orders);
    late.inner->close(backend);
}

late_story *late_wrap(cria_backend *backend, int stages)
{
    static cria_backend_calls calls;
    memset(&late, 0, sizeof late);
    calls = *(late.inner = backend->calls);
    calls.submit = submit;
    calls.wait = wait_for_oldest;
    calls.replay = replay;
    calls.block_copy = block_copy;
    calls.block_free = block_free;
    calls.block_export = block_export;
    calls.block_import = block_import;
    calls.close = close_late;
    backend->calls = &calls;
    backend->stages = stages;
    backend->overlap = CRIA_MAX(stages - 1, 1);
    return &late.story;
}
