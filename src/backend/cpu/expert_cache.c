#include "backend/cpu/expert_cache.h"

#include "backend/choices.h"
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
    float usage;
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
    cria_expert_cache *c;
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
    const cria_kernels *k = r->c->k;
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
static expert_read *take_read(cria_expert_cache *c)
{
    while (c->taken < c->asked && c->list[c->taken].arrived) c->taken++;
    return c->taken < c->asked && c->list[c->taken].after <= c->done ? &c->list[c->taken++] : NULL;
}

static void *reader_main(void *argument)
{
    reader *r = argument;
    cria_expert_cache *c = r->c;
    cria_mutex_lock(&c->lock);
    while (!c->closing) {
        expert_read *job = take_read(c);
        if (!job) {
            cria_condition_wait(&c->work, &c->lock);
            continue;
        }
        cria_mutex_unlock(&c->lock);
        cria_error why;
        const cria_status status = read_matrix(r, job, &why);
        cria_mutex_lock(&c->lock);
        if (status != CRIA_OK) {
            c->failed = true;
            c->why = why;
            job->stack->resident->experts[job->index].resident = false;
        }
        job->arrived = true;
        cria_condition_signal(&c->arrival);
    }
    cria_mutex_unlock(&c->lock);
    return NULL;
}

/* Unused room in the resident set, or else that of its least used expert off the list, if the new
 * one is used more. */
static uint8_t *resident_room(const cria_expert_cache *c, const cria_weights *stack, float usage)
{
    resident_set *set = stack->resident;
    if (set->unused < set->end) return (set->unused += matrix_size(stack)) - matrix_size(stack);
    expert *rarest = NULL;
    for (expert *e = set->experts; e < set->experts + stack->matrix->count; e++)
        if (e->resident && e->round != c->round && e->usage < (rarest ? rarest->usage : usage))
            rarest = e;
    if (!rarest) return NULL;
    rarest->resident = false;
    return rarest->tiles;
}

/* Moves the usage of every stack on the list on by a batch. */
static void update_usage(const cria_expert_cache *c, int tokens)
{
    const float decay = cria_usage_decay(tokens, HALF_LIFE);
    for (const expert_read *job = c->list; job < c->list + c->listed; job++) {
        resident_set *set = job->stack->resident;
        if (set->round != c->round)
            for (int i = 0; i < job->stack->matrix->count; i++) set->experts[i].usage *= decay;
        expert *e = &set->experts[job->index];
        e->usage += cria_usage_gain(decay, job->tokens, tokens);
        e->round = set->round = c->round;
    }
}

void cria_expert_cache_ask(cria_expert_cache *c, const cria_weights *stack, int index, int tokens)
{
    c->list[c->listed++] = (expert_read){stack, index, tokens};
}

void cria_expert_cache_start(cria_expert_cache *c, int tokens)
{
    int passing = 0, free_after[RING] = {0};
    update_usage(c, tokens);
    for (int i = 0; i < c->listed; i++) {
        expert_read *job = &c->list[i];
        expert *e = &job->stack->resident->experts[job->index];
        job->arrived = e->resident;
        if (!e->resident) e->resident = (e->tiles = resident_room(c, job->stack, e->usage)) != NULL;
        if (e->resident) continue;
        const int slot = passing++ % RING;
        e->tiles = c->ring + slot * c->slot_size;
        job->after = free_after[slot];
        free_after[slot] = i + 1;
    }
    cria_mutex_lock(&c->lock);
    c->asked = c->listed;
    cria_condition_broadcast(&c->work);
    cria_mutex_unlock(&c->lock);
}

int cria_expert_cache_await(cria_expert_cache *c, int done, int least)
{
    cria_mutex_lock(&c->lock);
    c->done = done;
    if (c->taken < c->asked && c->list[c->taken].after) cria_condition_broadcast(&c->work);
    for (;;) {
        while (c->arrived < c->asked && c->list[c->arrived].arrived) c->arrived++;
        if (c->arrived >= least) break;
        cria_condition_wait(&c->arrival, &c->lock);
    }
    const int arrived = c->arrived;
    cria_mutex_unlock(&c->lock);
    return arrived;
}

cria_status cria_expert_cache_finish(cria_expert_cache *c, cria_error *err)
{
    cria_mutex_lock(&c->lock);
    const cria_status status = c->failed ? cria_fail(err, CRIA_IO, "%s", c->why.message) : CRIA_OK;
    c->listed = c->asked = c->taken = c->arrived = c->done = 0;
    c->failed = false;
    c->round++;
    cria_mutex_unlock(&c->lock);
    return status;
}

void *cria_expert_cache_memory(const cria_expert_cache *c)
{
    return c->memory;
}

bool cria_is_resident(const resident_set *set, int index)
{
    return set->experts[index].resident;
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
static bool build(cria_expert_cache *c, cria_weights *const *stacks, int count)
{
    const sizes most = measure(stacks, count);
    const double share =
        (double)(c->size - cria_expert_cache_least(stacks, count)) / (double)most.all;
    c->list = cria_arena_alloc(&c->arena, (size_t)most.experts * CRIA_OP_OUTPUTS, sizeof *c->list);
    c->memory = cria_pages_alloc(c->size, true);
    if (!c->list || !c->memory) return false;
    c->slot_size = most.slot;
    c->ring = c->memory + READERS * most.room;
    uint8_t *next = c->ring + RING * most.slot;
    for (int i = 0; i < count; i++) {
        const int experts = stacks[i]->matrix->count;
        resident_set *set = stacks[i]->resident = cria_arena_alloc(&c->arena, 1, sizeof *set);
        if (!set) return false;
        set->experts = cria_arena_alloc(&c->arena, (size_t)experts, sizeof *set->experts);
        if (!set->experts) return false;
        set->unused = next;
        set->end = next += (size_t)(share * experts) * matrix_size(stacks[i]);
    }
    for (; c->started < READERS; c->started++) {
        reader *r = &c->readers[c->started];
        *r = (reader){c, {.room = c->memory + c->started * most.room}};
        if (!cria_thread_start(&r->thread, reader_main, r)) return false;
    }
    return true;
}

cria_status cria_expert_cache_open(cria_expert_cache **out, const cria_kernels *k,
                                   cria_weights *const *stacks, int count, size_t budget,
                                   cria_error *err)
{
    cria_expert_cache *c = *out = cria_alloc(1, sizeof *c);
    if (!c) return cria_fail_memory(err);
    *c = (cria_expert_cache){.k = k, .size = budget, .round = 1};
    cria_mutex_init(&c->lock);
    cria_condition_init(&c->work);
    cria_condition_init(&c->arrival);
    return build(c, stacks, count) ? CRIA_OK : cria_fail_memory(err);
}

void cria_expert_cache_close(cria_expert_cache *c)
{
    if (!c) return;
    cria_mutex_lock(&c->lock);
    c->closing = true;
    cria_condition_broadcast(&c->work);
    cria_mutex_unlock(&c->lock);
    for (int i = 0; i < c->started; i++) {
        cria_thread_join(&c->readers[i].thread);
        cria_direct_close(&c->readers[i].direct);
    }
    cria_condition_destroy(&c->arrival);
    cria_condition_destroy(&c->work);
    cria_mutex_destroy(&c->lock);
    if (c->memory) cria_pages_free(c->memory, c->size);
    cria_arena_free(&c->arena);
    cria_free(c);
}
