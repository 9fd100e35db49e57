#include "backend/cpu/expert_cache.h"

#include <math.h>

#include "base/direct.h"
#include "base/memory.h"
#include "base/os/thread.h"

enum {
    READERS = 6,
    RING = 16,
    READ_BYTES = 1 << 20,
    /* In tokens: a use of an expert counts half as much after this many. Replaying the routing of
     * Granite 3.1 1B-A400M (six texts of code and prose, ten pairs of cache size and experts per
     * token), 16 to 128 did about as well, and evicting the least recently used missed 4 to 25%
     * more often. No larger model's routing has been replayed. */
    HALF_LIFE = 32,
};

typedef struct expert {
    uint8_t *tiles;
    float usage;    /* The share of recent tokens that chose it. */
    bool resident;  /* In the resident set, rather than in the ring or on disk. */
    uint64_t round; /* The last list that it was on. */
} expert;

typedef struct cria_resident_set {
    expert *experts;
    uint8_t *unused, *end; /* Room that was never used. */
    uint64_t round;        /* The last list that any of them was on. */
} resident_set;

typedef struct expert_read {
    const cria_weights *stack;
    int index, tokens;
    int after; /* Its place in the ring is free once this many are done. */
    bool arrived;
} expert_read;

typedef struct reader {
    cria_expert_cache *cache;
    cria_direct direct;
    cria_thread thread;
} reader;

struct cria_expert_cache {
    const cria_kernels *k;
    cria_arena arena;
    uint8_t *memory, *ring;
    size_t size, slot_size;
    reader readers[READERS];
    int started;
    uint64_t round;
    int listed; /* The readers see none of them until the list is complete. */

    cria_mutex lock; /* Guards what follows. */
    cria_condition work, arrival;
    expert_read *list;
    int asked, taken, arrived, done; /* Each counts from the start of the list. */
    bool closing, failed;
    cria_error why;
};

static size_t matrix_size(const cria_weights *stack)
{
    return CRIA_ROUND_UP(stack->tile_size * (size_t)stack->tiles, 64);
}

static int tiles_per_read(const cria_weights *stack)
{
    return (int)CRIA_MIN(CRIA_CEIL_DIV(READ_BYTES, stack->tile_size), (size_t)stack->tiles);
}

static cria_status read_matrix(reader *r, const expert_read *job, cria_error *err)
{
    const cria_kernels *k = r->cache->k;
    const cria_weights *stack = job->stack;
    const cria_tensor *tensor = stack->matrix->tensor;
    uint8_t *tiles = stack->resident->experts[job->index].tiles;
    for (int first = 0; first < stack->tiles; first += tiles_per_read(stack)) {
        const cria_extent rows =
            cria_weights_extent(k, stack, job->index, first, tiles_per_read(stack));
        const uint8_t *from;
        CRIA_TRY(cria_direct_read(&r->direct, tensor->file, rows.offset, rows.row_size * rows.rows,
                                  &from, err));
        for (int row = 0, tile = first; row < rows.rows; row += k->tile, tile++)
            cria_pack_tile(
                k, tensor->type,
                cria_tile_at(k, tensor->type, tiles, stack->tile_size, stack->tiles, tile),
                from + row * rows.row_size, CRIA_MIN(k->tile, rows.rows - row), rows.row_size);
    }
    return CRIA_OK;
}

/* Under the lock: the next matrix to read, if its place is free. */
static expert_read *take_read(cria_expert_cache *cache)
{
    while (cache->taken < cache->asked && cache->list[cache->taken].arrived) cache->taken++;
    return cache->taken < cache->asked && cache->list[cache->taken].after <= cache->done
               ? &cache->list[cache->taken++]
               : NULL;
}

static void *reader_main(void *argument)
{
    reader *r = argument;
    cria_expert_cache *cache = r->cache;
    cria_mutex_lock(&cache->lock);
    while (!cache->closing) {
        expert_read *job = take_read(cache);
        if (!job) {
            cria_condition_wait(&cache->work, &cache->lock);
            continue;
        }
        cria_mutex_unlock(&cache->lock);
        cria_error why;
        const cria_status status = read_matrix(r, job, &why);
        cria_mutex_lock(&cache->lock);
        if (status != CRIA_OK) {
            cache->failed = true;
            cache->why = why;
            job->stack->resident->experts[job->index].resident = false;
        }
        job->arrived = true;
        cria_condition_signal(&cache->arrival);
    }
    cria_mutex_unlock(&cache->lock);
    return NULL;
}

/* Unused room in the resident set, or else that of its least used expert off the list, if the new
 * one is used more. */
static uint8_t *resident_room(const cria_expert_cache *cache, const cria_weights *stack,
                              float usage)
{
    resident_set *set = stack->resident;
    if (set->unused < set->end) return (set->unused += matrix_size(stack)) - matrix_size(stack);
    expert *rarest = NULL;
    for (expert *e = set->experts; e < set->experts + stack->matrix->count; e++)
        if (e->resident && e->round != cache->round && e->usage < (rarest ? rarest->usage : usage))
            rarest = e;
    if (!rarest) return NULL;
    rarest->resident = false;
    return rarest->tiles;
}

/* Moves the usage of every stack on the list on by a batch. */
static void update_usage(const cria_expert_cache *cache, int tokens)
{
    const float decay = exp2f((float)-tokens / HALF_LIFE);
    for (const expert_read *job = cache->list; job < cache->list + cache->listed; job++) {
        resident_set *set = job->stack->resident;
        if (set->round != cache->round)
            for (int i = 0; i < job->stack->matrix->count; i++) set->experts[i].usage *= decay;
        expert *e = &set->experts[job->index];
        e->usage += (1 - decay) * (float)job->tokens / (float)tokens;
        e->round = set->round = cache->round;
    }
}

void cria_expert_cache_ask(cria_expert_cache *cache, const cria_weights *stack, int index,
                           int tokens)
{
    cache->list[cache->listed++] = (expert_read){stack, index, tokens};
}

void cria_expert_cache_start(cria_expert_cache *cache, int tokens)
{
    int passing = 0, free_after[RING] = {0};
    update_usage(cache, tokens);
    for (int i = 0; i < cache->listed; i++) {
        expert_read *job = &cache->list[i];
        expert *e = &job->stack->resident->experts[job->index];
        job->arrived = e->resident;
        if (!e->resident)
            e->resident = (e->tiles = resident_room(cache, job->stack, e->usage)) != NULL;
        if (e->resident) continue;
        const int slot = passing++ % RING;
        e->tiles = cache->ring + slot * cache->slot_size;
        job->after = free_after[slot];
        free_after[slot] = i + 1;
    }
    cria_mutex_lock(&cache->lock);
    cache->asked = cache->listed;
    cria_condition_broadcast(&cache->work);
    cria_mutex_unlock(&cache->lock);
}

int cria_expert_cache_await(cria_expert_cache *cache, int done, int least)
{
    cria_mutex_lock(&cache->lock);
    cache->done = done;
    if (cache->taken < cache->asked && cache->list[cache->taken].after)
        cria_condition_broadcast(&cache->work);
    for (;;) {
        while (cache->arrived < cache->asked && cache->list[cache->arrived].arrived)
            cache->arrived++;
        if (cache->arrived >= least) break;
        cria_condition_wait(&cache->arrival, &cache->lock);
    }
    const int arrived = cache->arrived;
    cria_mutex_unlock(&cache->lock);
    return arrived;
}

cria_status cria_expert_cache_finish(cria_expert_cache *cache, cria_error *err)
{
    cria_mutex_lock(&cache->lock);
    const cria_status status =
        cache->failed ? cria_fail(err, CRIA_IO, "%s", cache->why.message) : CRIA_OK;
    cache->listed = cache->asked = cache->taken = cache->arrived = cache->done = 0;
    cache->failed = false;
    cache->round++;
    cria_mutex_unlock(&cache->lock);
    return status;
}

const uint8_t *cria_resident_tiles(const resident_set *set, int index)
{
    return set->experts[index].tiles;
}

typedef struct sizes {
    size_t room, slot, all; /* Of a reader, of the largest matrix, and of every matrix. */
    int experts;
} sizes;

static sizes measure(cria_weights *const *stacks, int count)
{
    sizes most = {0};
    for (int i = 0; i < count; i++) {
        const size_t read = tiles_per_read(stacks[i]) * stacks[i]->tile_size;
        most.room = CRIA_MAX(most.room, CRIA_ROUND_UP(read, CRIA_DIRECT_SLACK) + CRIA_DIRECT_SLACK);
        most.slot = CRIA_MAX(most.slot, matrix_size(stacks[i]));
        most.experts = CRIA_MAX(most.experts, stacks[i]->matrix->count);
        most.all += matrix_size(stacks[i]) * stacks[i]->matrix->count;
    }
    return most;
}

size_t cria_expert_cache_least(cria_weights *const *stacks, int count)
{
    const sizes most = measure(stacks, count);
    return READERS * most.room + RING * most.slot;
}

/* Every stack keeps the same share of its experts. */
static bool build(cria_expert_cache *cache, cria_weights *const *stacks, int count)
{
    const sizes most = measure(stacks, count);
    const double share =
        (double)(cache->size - cria_expert_cache_least(stacks, count)) / (double)most.all;
    cache->list = cria_arena_alloc(&cache->arena, (size_t)most.experts * CRIA_OP_OUTPUTS,
                                   sizeof *cache->list);
    cache->memory = cria_pages_alloc(cache->size, true);
    if (!cache->list || !cache->memory) return false;
    cache->slot_size = most.slot;
    cache->ring = cache->memory + READERS * most.room;
    uint8_t *next = cache->ring + RING * most.slot;
    for (int i = 0; i < count; i++) {
        const int experts = stacks[i]->matrix->count;
        resident_set *set = stacks[i]->resident = cria_arena_alloc(&cache->arena, 1, sizeof *set);
        if (!set) return false;
        set->experts = cria_arena_alloc(&cache->arena, (size_t)experts, sizeof *set->experts);
        if (!set->experts) return false;
        set->unused = next;
        set->end = next += (size_t)(share * experts) * matrix_size(stacks[i]);
    }
    for (; cache->started < READERS; cache->started++) {
        reader *r = &cache->readers[cache->started];
        *r = (reader){cache, {.room = cache->memory + cache->started * most.room}};
        if (!cria_thread_start(&r->thread, reader_main, r)) return false;
    }
    return true;
}

cria_status cria_expert_cache_open(cria_expert_cache **out, const cria_kernels *k,
                                   cria_weights *const *stacks, int count, size_t budget,
                                   cria_error *err)
{
    cria_expert_cache *cache = *out = cria_alloc(1, sizeof *cache);
    if (!cache) return cria_fail_memory(err);
    *cache = (cria_expert_cache){.k = k, .size = budget, .round = 1};
    cria_mutex_init(&cache->lock);
    cria_condition_init(&cache->work);
    cria_condition_init(&cache->arrival);
    if (build(cache, stacks, count)) return CRIA_OK;
    cria_expert_cache_close(cache);
    *out = NULL;
    return cria_fail_memory(err);
}

void cria_expert_cache_close(cria_expert_cache *cache)
{
    if (!cache) return;
    cria_mutex_lock(&cache->lock);
    cache->closing = true;
    cria_condition_broadcast(&cache->work);
    cria_mutex_unlock(&cache->lock);
    for (int i = 0; i < cache->started; i++) {
        cria_thread_join(&cache->readers[i].thread);
        cria_direct_close(&cache->readers[i].direct);
    }
    cria_condition_destroy(&cache->arrival);
    cria_condition_destroy(&cache->work);
    cria_mutex_destroy(&cache->lock);
    if (cache->memory) cria_pages_free(cache->memory, cache->size);
    cria_arena_free(&cache->arena);
    cria_free(cache);
}
