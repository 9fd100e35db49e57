/* Decides where the weights go, and reads them. They are packed in memory if they fit; failing
 * that, experts stream from disk; failing that too, all stay in the file, for the system to
 * cache. */
#include "backend/cpu/cpu.h"
#include "base/cpu.h"

enum { TILES_PER_TASK = 16 };

typedef struct loading {
    const cria_cpu *cpu;
    const cria_weights *weights;
    size_t tiles; /* Of the whole stack. */
} loading;

static void load_task(void *context, int task, int thread)
{
    loading *job = context;
    const cria_weights *weights = job->weights;
    uint8_t *room = cria_local_scratch(job->cpu, thread).base;
    const size_t first = (size_t)task * TILES_PER_TASK,
                 end = CRIA_MIN(first + TILES_PER_TASK, job->tiles);
    for (size_t i = first; i < end; i++) {
        const int index = (int)(i / weights->tiles), tile = (int)(i % weights->tiles);
        cria_weights_fetch(job->cpu, weights, index, tile,
                           cria_weights_tile(job->cpu, weights, index, tile, NULL), room);
    }
}

/* The earlier table with the same rows: a tied output's embeddings, or what a draft head shares
 * with the trunk. */
static const cria_weights *table_of(const cria_cpu *cpu, const cria_weights *weights)
{
    const cria_matrix *matrix = weights->matrix;
    for (const cria_step *step = cpu->steps; step->weights + CRIA_OP_OUTPUTS <= weights; step++) {
        const cria_matrix *table = step->weights->matrix;
        if (table && table->tensor == matrix->tensor && table->first_row == matrix->first_row &&
            table->rows == matrix->rows && table->run == matrix->run &&
            table->columns == matrix->columns && table->count == 1 && matrix->count == 1)
            return step->weights;
    }
    return NULL;
}

static size_t matrix_size(const cria_weights *weights)
{
    return CRIA_ROUND_UP(weights->tile_size * weights->tiles, CRIA_PACKED_ALIGNMENT);
}

static size_t packed_size(const cria_cpu *cpu, const cria_weights *weights)
{
    if (weights->resident || table_of(cpu, weights)) return 0;
    return matrix_size(weights) * weights->matrix->count;
}

typedef struct inventory {
    cria_weights **all, **stacks; /* Stacks are those of routed experts. */
    int n_all, n_stacks;
    size_t size, stacks_size;
} inventory;

static cria_status take_inventory(cria_cpu *cpu, inventory *list, cria_error *err)
{
    const size_t most = (size_t)cpu->plan->n_ops * CRIA_OP_OUTPUTS;
    list->all = cria_arena_alloc(&cpu->arena, 2 * most, sizeof(cria_weights *));
    if (!list->all) return cria_fail_memory(err);
    list->stacks = list->all + most;
    for (cria_step *step = cpu->steps; step < cpu->steps + cpu->plan->n_ops; step++)
        for (cria_weights *w = step->weights; w < step->weights + CRIA_OP_OUTPUTS; w++) {
            if (!w->matrix) continue;
            if (!w->product->multiply)
                return cria_fail(
                    err, CRIA_BAD_MODEL,
                    "%s is a matrix of %s, which cannot be multiplied; convert the model again",
                    w->matrix->tensor->name, w->matrix->tensor->type->name);
            list->all[list->n_all++] = w;
            list->size += packed_size(cpu, w);
            if (!cria_has_experts(step->op)) continue;
            list->stacks[list->n_stacks++] = w;
            list->stacks_size += packed_size(cpu, w);
        }
    return CRIA_OK;
}

/* Returns where they end. An expert's matrices lie together, so that a GPU takes them in one copy.
 */
static uint8_t *place_weights(const cria_cpu *cpu, cria_step *step, uint8_t *next)
{
    cria_weights *const end = step->weights + CRIA_OP_OUTPUTS;
    size_t expert = 0, before = 0;
    for (cria_weights *w = step->weights; w < end; w++)
        if (w->matrix && packed_size(cpu, w)) expert += matrix_size(w);
    uint8_t *const start = next;
    for (cria_weights *w = step->weights; w < end; w++) {
        if (!w->matrix || w->resident) continue;
        const cria_weights *table = table_of(cpu, w);
        w->packed = table ? table->packed : cria_is_ffn(step->op) ? start + before : next;
        w->pitch = cria_is_ffn(step->op) ? expert : matrix_size(w);
        before += table ? 0 : matrix_size(w);
        next += packed_size(cpu, w);
    }
    return next;
}

static cria_status pack(cria_cpu *cpu, const inventory *list, size_t size, cria_error *err)
{
    cpu->packed_size = size;
    uint8_t *next = cpu->packed = cria_pages_alloc(size, true);
    if (!next)
        return cria_fail(err, CRIA_NO_MEMORY,
                         "no memory for %zu MiB of weights; --no-repack leaves them in the file",
                         size >> 20);
    cria_cpu_interleave(next, size);
    cpu->err = err;
    for (int i = 0; i < cpu->plan->n_ops; i++) next = place_weights(cpu, &cpu->steps[i], next);
    for (int i = 0; i < list->n_all; i++) {
        cria_weights *w = list->all[i];
        if (!packed_size(cpu, w)) continue;
        loading job = {.cpu = cpu, .weights = w, .tiles = (size_t)w->tiles * w->matrix->count};
        cria_pool_run(cpu->pool, (int)CRIA_CEIL_DIV(job.tiles, TILES_PER_TASK), load_task, &job);
        if (*cpu->read_failed) return CRIA_IO;
    }
    return CRIA_OK;
}

cria_status cria_weights_measure(cria_cpu *cpu, cria_device_needs *needs, cria_error *err)
{
    inventory list = {0};
    CRIA_TRY(take_inventory(cpu, &list, err));
    needs->weights = list.size;
    needs->experts = list.stacks_size;
    needs->least_cache = cria_expert_cache_least(list.stacks, list.n_stacks);
    return CRIA_OK;
}

cria_status cria_weights_load(cria_cpu *cpu, cria_error *err)
{
    cria_backend *backend = &cpu->backend;
    inventory list = {0};
    CRIA_TRY(take_inventory(cpu, &list, err));
    const uint64_t budget = cpu->options.memory ? cpu->options.memory : UINT64_MAX;
    const size_t room = budget - CRIA_MIN(budget, backend->memory.scratch);
    const size_t dense = list.size - list.stacks_size;
    backend->memory.weights = list.size;
    if (list.size <= room)
        return cpu->options.in_place ? CRIA_OK : pack(cpu, &list, list.size, err);

    backend->memory.paged =
        cpu->options.in_place || dense + cria_expert_cache_least(list.stacks, list.n_stacks) > room;
    if (backend->memory.paged) return CRIA_OK;
    backend->memory.weights = room;
    backend->memory.streamed = list.stacks_size;
    backend->memory.expert_cache = room - dense;
    CRIA_TRY(cria_expert_cache_open(&cpu->expert_cache, &cpu->k, list.stacks, list.n_stacks,
                                    room - dense, err));
    return pack(cpu, &list, dense, err);
}
