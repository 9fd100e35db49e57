#include "backend/cpu/expert_cache.h"

#include <math.h>

#include "base/direct.h"
#include "base/memory.h"
#include "base/os/thread.h"

enum {
    READERS = 6,
    RING = 16,
    READ_BYTES = 1 << 20,
    HALF_LIFE = 32, /* Of an expert's heat, in tokens. */
};

typedef struct expert {
    uint8_t *tiles;
    float heat;     /* The share of recent tokens that chose it. */
    bool kept;      /* On the shelf, rather than in the ring or on disk. */
    uint64_t round; /* The last list that it was on. */
} expert;

typedef struct cria_resident_set {
    expert *experts;
    uint8_t *vacant, *end; /* Room that was never used. */
    uint64_t round;        /* The last list that any of them was on. */
} resident_set;

typedef struct expert_read {
    const cria_weights *stack;
    int index, tokens;
    int after; /* Its place in the ring is free once this many are done. */
    bool arrived;
} expert_read;

typedef struct reader {
    cria_expert_cache *stream;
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

static cria_status read_matrix(reader *r, const expert_read *w, cria_error *err)
{
    const cria_kernels *k = r->stream->k;
    const cria_weights *stack = w->stack;
    const cria_tensor *tensor = stack->matrix->tensor;
    uint8_t *tiles = stack->resident->experts[w->index].tiles;
    for (int first = 0; first < stack->tiles; first += tiles_per_read(stack)) {
        const cria_extent rows =
            cria_weights_extent(k, stack, w->index, first, tiles_per_read(stack));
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
static expert_read *take_read(cria_expert_cache *s)
{
    while (s->taken < s->asked && s->list[s->taken].arrived) s->taken++;
    return s->taken < s->asked && s->list[s->taken].after <= s->done ? &s->list[s->taken++] : NULL;
}

static void *reader_main(void *argument)
{
    reader *r = argument;
    cria_expert_cache *s = r->stream;
    cria_mutex_lock(&s->lock);
    while (!s->closing) {
        expert_read *w = take_read(s);
        if (!w) {
            cria_condition_wait(&s->work, &s->lock);
            continue;
        }
        cria_mutex_unlock(&s->lock);
        cria_error why;
        const cria_status status = read_matrix(r, w, &why);
        cria_mutex_lock(&s->lock);
        if (status != CRIA_OK) {
            s->failed = true;
            s->why = why;
            w->stack->resident->experts[w->index].kept = false;
        }
        w->arrived = true;
        cria_condition_signal(&s->arrival);
    }
    cria_mutex_unlock(&s->lock);
    return NULL;
}

/* Room on the shelf: unused, or that of the coldest expert off the list, if the newcomer is hotter.
 */
static uint8_t *resident_room(const cria_expert_cache *s, const cria_weights *stack, float heat)
{
    resident_set *home = stack->resident;
    if (home->vacant < home->end) return (home->vacant += matrix_size(stack)) - matrix_size(stack);
    expert *coldest = NULL;
    for (expert *e = home->experts; e < home->experts + stack->matrix->count; e++)
        if (e->kept && e->round != s->round && e->heat < (coldest ? coldest->heat : heat))
            coldest = e;
    if (!coldest) return NULL;
    coldest->kept = false;
    return coldest->tiles;
}

/* Moves the heat of every stack on the list on by a batch. */
static void warm(const cria_expert_cache *s, int tokens)
{
    const float fade = exp2f((float)-tokens / HALF_LIFE);
    for (const expert_read *w = s->list; w < s->list + s->listed; w++) {
        resident_set *home = w->stack->resident;
        if (home->round != s->round)
            for (int i = 0; i < w->stack->matrix->count; i++) home->experts[i].heat *= fade;
        expert *e = &home->experts[w->index];
        e->heat += (1 - fade) * (float)w->tokens / (float)tokens;
        e->round = home->round = s->round;
    }
}

void cria_expert_cache_ask(cria_expert_cache *s, const cria_weights *stack, int index, int tokens)
{
    s->list[s->listed++] = (expert_read){stack, index, tokens};
}

void cria_expert_cache_start(cria_expert_cache *s, int tokens)
{
    int turn = 0, free_after[RING] = {0};
    warm(s, tokens);
    for (int i = 0; i < s->listed; i++) {
        expert_read *w = &s->list[i];
        expert *e = &w->stack->resident->experts[w->index];
        w->arrived = e->kept;
        if (!e->kept) e->kept = (e->tiles = resident_room(s, w->stack, e->heat)) != NULL;
        if (e->kept) continue;
        const int slot = turn++ % RING;
        e->tiles = s->ring + slot * s->slot_size;
        w->after = free_after[slot];
        free_after[slot] = i + 1;
    }
    cria_mutex_lock(&s->lock);
    s->asked = s->listed;
    cria_condition_broadcast(&s->work);
    cria_mutex_unlock(&s->lock);
}

int cria_expert_cache_await(cria_expert_cache *s, int done, int least)
{
    cria_mutex_lock(&s->lock);
    s->done = done;
    if (s->taken < s->asked && s->list[s->taken].after) cria_condition_broadcast(&s->work);
    for (;;) {
        while (s->arrived < s->asked && s->list[s->arrived].arrived) s->arrived++;
        if (s->arrived >= least) break;
        cria_condition_wait(&s->arrival, &s->lock);
    }
    const int arrived = s->arrived;
    cria_mutex_unlock(&s->lock);
    return arrived;
}

cria_status cria_expert_cache_finish(cria_expert_cache *s, cria_error *err)
{
    cria_mutex_lock(&s->lock);
    const cria_status status = s->failed ? cria_fail(err, CRIA_IO, "%s", s->why.message) : CRIA_OK;
    s->listed = s->asked = s->taken = s->arrived = s->done = 0;
    s->failed = false;
    s->round++;
    cria_mutex_unlock(&s->lock);
    return status;
}

const uint8_t *cria_resident_tiles(const resident_set *home, int index)
{
    return home->experts[index].tiles;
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
static bool build(cria_expert_cache *s, cria_weights *const *stacks, int count)
{
    const sizes most = measure(stacks, count);
    const double share =
        (double)(s->size - cria_expert_cache_least(stacks, count)) / (double)most.all;
    s->list = cria_arena_alloc(&s->arena, (size_t)most.experts * CRIA_OP_OUTPUTS, sizeof *s->list);
    s->memory = cria_pages_alloc(s->size, true);
    if (!s->list || !s->memory) return false;
    s->slot_size = most.slot;
    s->ring = s->memory + READERS * most.room;
    uint8_t *next = s->ring + RING * most.slot;
    for (int i = 0; i < count; i++) {
        const int experts = stacks[i]->matrix->count;
        resident_set *home = stacks[i]->resident = cria_arena_alloc(&s->arena, 1, sizeof *home);
        if (!home) return false;
        home->experts = cria_arena_alloc(&s->arena, (size_t)experts, sizeof *home->experts);
        if (!home->experts) return false;
        home->vacant = next;
        home->end = next += (size_t)(share * experts) * matrix_size(stacks[i]);
    }
    for (; s->started < READERS; s->started++) {
        reader *r = &s->readers[s->started];
        *r = (reader){s, {.room = s->memory + s->started * most.room}};
        if (!cria_thread_start(&r->thread, reader_main, r)) return false;
    }
    return true;
}

cria_status cria_expert_cache_open(cria_expert_cache **out, const cria_kernels *k,
                                   cria_weights *const *stacks, int count, size_t budget,
                                   cria_error *err)
{
    cria_expert_cache *s = *out = cria_alloc(1, sizeof *s);
    if (!s) return cria_fail_memory(err);
    *s = (cria_expert_cache){.k = k, .size = budget, .round = 1};
    cria_mutex_init(&s->lock);
    cria_condition_init(&s->work);
    cria_condition_init(&s->arrival);
    if (build(s, stacks, count)) return CRIA_OK;
    cria_expert_cache_close(s);
    *out = NULL;
    return cria_fail_memory(err);
}

void cria_expert_cache_close(cria_expert_cache *s)
{
    if (!s) return;
    cria_mutex_lock(&s->lock);
    s->closing = true;
    cria_condition_broadcast(&s->work);
    cria_mutex_unlock(&s->lock);
    for (int i = 0; i < s->started; i++) {
        cria_thread_join(&s->readers[i].thread);
        cria_direct_close(&s->readers[i].direct);
    }
    cria_condition_destroy(&s->arrival);
    cria_condition_destroy(&s->work);
    cria_mutex_destroy(&s->lock);
    if (s->memory) cria_pages_free(s->memory, s->size);
    cria_arena_free(&s->arena);
    cria_free(s);
}
