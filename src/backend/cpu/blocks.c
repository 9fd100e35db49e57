/* Lays the plan's states out in blocks, and owns those blocks. */
#include <string.h>

#include "backend/cpu/state.h"
#include "backend/pages.h"
#include "base/cpu.h"

enum { HUGE_PAGE = 2 << 20 };

/* Tiles suit rows that are read in order, in one role. Gathered rows stay whole. */
static void choose_orders(cria_cpu *cpu)
{
    const cria_plan *plan = cpu->plan;
    for (int gathered = 0; gathered < 2; gathered++)
        for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++) {
            if (op->kind == CRIA_OP_SELECT) cpu->places[op->select.keys].order = CRIA_KEY_TILES;
            for (int s = 0; op->kind == CRIA_OP_ATTENTION && s < 2; s++) {
                const cria_source *source = &op->attention.source[s];
                if (gathered != (op->in[1 + s] || source->keys == source->values)) continue;
                cpu->places[source->keys].order = gathered ? CRIA_WHOLE_ROWS : CRIA_KEY_TILES;
                cpu->places[source->values].order = gathered ? CRIA_WHOLE_ROWS : CRIA_VALUE_TILES;
            }
        }
}

static cria_status place_rows(cria_cpu *cpu, const cria_state_info *info, cria_cpu_place *place,
                              cria_error *err)
{
    CRIA_TRY(cria_rows_assign_table(&cpu->backend.geometry, &cpu->options, info, &place->type,
                                    &place->kind, err));
    const cria_type_info *type = place->type;
    const int rows = CRIA_PAGE_TOKENS / info->stride;
    const bool fits = place->order == CRIA_KEY_TILES
                          ? rows % CRIA_MAX_TILE == 0
                          : info->stride == 1 && info->width % CRIA_MAX_TILE == 0;
    if (!fits || type->form != CRIA_FORM_FLOAT) place->order = CRIA_WHOLE_ROWS;
    place->part_size = cria_type_size(type, (size_t)info->width) * (size_t)rows;
    return CRIA_OK;
}

cria_status cria_cpu_place_states(cria_cpu *cpu, cria_error *err)
{
    const cria_plan *plan = cpu->plan;
    cpu->places = cria_arena_alloc(&cpu->arena, (size_t)plan->n_states, sizeof *cpu->places);
    if (!cpu->places) return cria_fail_memory(err);
    choose_orders(cpu);
    for (cria_state state = 1; state < plan->n_states; state++) {
        const cria_state_info *info = &plan->states[state];
        cria_cpu_place *place = &cpu->places[state];
        if (info->kind == CRIA_STATE_ROWS) CRIA_TRY(place_rows(cpu, info, place, err));
        else
            *place =
                (cria_cpu_place){.kind = CRIA_BLOCK_FIXED, .part_size = (size_t)info->width * 4};
        place->part_size = CRIA_ROUND_UP(place->part_size, 64);
        place->offset = cpu->backend.geometry.block_size[place->kind];
        cpu->backend.geometry.block_size[place->kind] += place->part_size * (size_t)info->parts;
    }
    return CRIA_OK;
}

static size_t size_of(const cria_cpu *cpu, cria_block block)
{
    return cpu->backend.geometry.block_size[cpu->blocks[block].kind];
}

void cria_cpu_release_blocks(cria_cpu *cpu, bool all)
{
    for (size_t i = 1; i < cpu->block_capacity; i++) {
        cria_cpu_block *block = &cpu->blocks[i];
        if (!block->data || (block->in_use && !all)) continue;
        cria_pages_free(block->data, size_of(cpu, (cria_block)i));
        block->data = NULL;
    }
}

typedef struct clearing {
    uint8_t *data;
    size_t size;
} clearing;

static void clear_task(void *context, int task, int thread)
{
    const clearing *job = context;
    const size_t at = (size_t)task * HUGE_PAGE;
    (void)thread;
    memset(job->data + at, 0, CRIA_MIN(HUGE_PAGE, job->size - at));
}

/* A freed block is kept for the next of its kind, since faulting memory in costs as much as a
 * decoding step. Spares go before anything fresh comes, so they never raise the peak. */
cria_status cria_cpu_block_new(cria_backend *backend, int kind, cria_block *out, cria_error *err)
{
    cria_cpu *cpu = (cria_cpu *)backend;
    const size_t size = backend->geometry.block_size[kind];
    for (size_t i = 1; i < cpu->block_capacity; i++) {
        cria_cpu_block *spare = &cpu->blocks[i];
        if (!spare->data || spare->in_use || spare->kind != kind) continue;
        cria_pool_run(cpu->pool, (int)CRIA_CEIL_DIV(size, HUGE_PAGE), clear_task,
                      &(clearing){spare->data, size});
        spare->in_use = true;
        *out = (cria_block)i;
        return CRIA_OK;
    }
    cria_cpu_release_blocks(cpu, false);

    size_t handle = 1;
    while (handle < cpu->block_capacity && cpu->blocks[handle].data) handle++;
    if (!cria_grow(&cpu->blocks, &cpu->block_capacity, handle + 1, sizeof *cpu->blocks))
        return cria_fail_memory(err);
    uint8_t *data = cria_pages_alloc(size, size >= HUGE_PAGE);
    if (!data) return cria_fail_memory(err);
    cria_cpu_interleave(data, size);
    cpu->blocks[handle] = (cria_cpu_block){data, kind, true};
    *out = (cria_block)handle;
    return CRIA_OK;
}

void cria_cpu_block_free(cria_backend *backend, cria_block block)
{
    ((cria_cpu *)backend)->blocks[block].in_use = false;
}

void cria_cpu_block_copy(cria_backend *backend, cria_block to, cria_block from)
{
    cria_cpu_block_import(backend, to, ((cria_cpu *)backend)->blocks[from].data);
}

void cria_cpu_block_export(cria_backend *backend, cria_block block, void *bytes)
{
    const cria_cpu *cpu = (cria_cpu *)backend;
    memcpy(bytes, cpu->blocks[block].data, size_of(cpu, block));
}

void cria_cpu_block_import(cria_backend *backend, cria_block block, const void *bytes)
{
    const cria_cpu *cpu = (cria_cpu *)backend;
    memcpy(cpu->blocks[block].data, bytes, size_of(cpu, block));
}
