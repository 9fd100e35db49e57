/* Lays the plan's states out in blocks, and cuts those blocks from slabs of device memory. What is
 * done to a block joins the stream of commands, and runs before the next batch. Experts that live
 * in the machine's memory are kept in whatever room the slabs leave. */
#include <string.h>

#include "backend/gpu/backend.h"
#include "backend/pages.h"

enum { LATER_SLAB = 64 << 20 };

/* Rows that are picked one by one are better left whole. */
static bool is_gathered(const cria_plan *plan, cria_state state)
{
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++) {
        if (op->kind == CRIA_OP_COMPRESS &&
            (op->compress.values == state || op->compress.scores == state))
            return true;
        for (int s = 0; op->kind == CRIA_OP_ATTENTION && s < 2; s++) {
            const cria_source *source = &op->attention.source[s];
            if (op->in[1 + s] && (source->keys == state || source->values == state)) return true;
        }
    }
    return false;
}

/* Returns the size of a part. */
static size_t place_rows(cria_gpu_backend *g, cria_state state, int *table)
{
    const cria_state_info *info = &g->plan->states[state];
    cria_gpu_place *place = &g->places[state];
    g->gpu.status = cria_rows_assign_table(&g->backend.geometry, &g->options, info, &place->type,
                                           table, &g->gpu.error);
    if (g->gpu.status != CRIA_OK) return 0;
    gpu_rows *rows = &place->rows;
    *rows =
        (gpu_rows){.table = (u32)*table, .width = (u32)info->width, .stride = (u32)info->stride};
    rows->per_page = CRIA_PAGE_TOKENS / rows->stride;
    rows->height = is_gathered(g->plan, state) ? 1 : CRIA_MIN(rows->per_page, GPU_TILE);
    rows->tile_size = cria_gpu_tile_size(place->type, info->width, (int)rows->height);
    return rows->part_size = rows->per_page / rows->height * rows->tile_size;
}

/* A delta net's columns are padded to four slices of whole quads. */
static size_t fixed_part_size(const cria_plan *plan, cria_state state)
{
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++)
        if (op->kind == CRIA_OP_DELTA && op->state == state)
            return CRIA_ROUND_UP((size_t)op->delta.key_size, 16) * (size_t)op->delta.value_size *
                   sizeof(float);
    return (size_t)plan->states[state].width * sizeof(float);
}

void cria_gpu_place_states(cria_gpu_backend *g)
{
    for (cria_state state = 1; state < g->plan->n_states && g->gpu.status == CRIA_OK; state++) {
        const cria_state_info *info = &g->plan->states[state];
        int kind = CRIA_BLOCK_FIXED;
        const size_t part = info->kind == CRIA_STATE_ROWS ? place_rows(g, state, &kind)
                                                          : fixed_part_size(g->plan, state);
        size_t *size = &g->backend.geometry.block_size[kind];
        g->places[state].rows.offset = (u32)*size;
        *size += CRIA_ROUND_UP(part * (size_t)info->parts, CRIA_GPU_ALIGNMENT);
        if (*size > INT32_MAX)
            cria_gpu_fail(&g->gpu, CRIA_BAD_MODEL,
                          "the model's state is too large for %s; use -dev none", g->gpu.info.name);
    }
}

static bool add_slab(cria_gpu_backend *g, uint64_t size)
{
    if (!cria_gpu_works(&g->gpu) ||
        !cria_grow(&g->slabs, &g->slab_capacity, g->n_slabs + 1, sizeof *g->slabs))
        return false;
    const cria_address start = g->gpu.api->allocate(g->gpu.device, size);
    if (start) g->slabs[g->n_slabs++] = (cria_gpu_extent){start, size};
    return start != 0;
}

static uint64_t room_for_slabs(const cria_gpu_backend *g)
{
    uint64_t room = g->backend.memory.state_limit;
    for (size_t i = 0; i < g->n_slabs; i++) room -= CRIA_MIN(g->slabs[i].size, room);
    return room;
}

/* Lets experts have up to `most` of that room, less `needed`. Returns how much they have. */
static uint64_t lend(cria_gpu_backend *g, uint64_t needed, uint64_t most)
{
    const uint64_t room = room_for_slabs(g);
    if (!g->experts) return 0;
    return cria_gpu_fit_experts(g, CRIA_MIN(room - CRIA_MIN(needed, room), most));
}

/* What experts hold is as good as reserved. */
void cria_gpu_reserve_blocks(cria_gpu_backend *g, uint64_t size)
{
    const uint64_t lent = lend(g, 0, UINT64_MAX);
    size = CRIA_MIN(size, g->backend.memory.state_limit);
    size -= CRIA_MIN(lent, size);
    for (uint64_t done = 0; done < size && cria_gpu_works(&g->gpu); done += CRIA_GPU_SLAB)
        if (!add_slab(g, CRIA_MIN(size - done, CRIA_GPU_SLAB)))
            cria_gpu_fail_memory(&g->gpu, "hold the context");
    g->reserved_slabs = g->n_slabs;
}

/* How many blocks lie below `address`. */
static size_t rank_of(const cria_gpu_backend *g, cria_address address)
{
    size_t low = 0, high = g->n_used;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (g->used[middle].start < address) low = middle + 1;
        else high = middle;
    }
    return low;
}

/* First fit, or 0. */
static cria_address find_room(const cria_gpu_backend *g, uint64_t size)
{
    for (const cria_gpu_extent *slab = g->slabs; slab < g->slabs + g->n_slabs; slab++) {
        cria_address at = slab->start;
        const cria_address end = at + slab->size;
        for (size_t i = rank_of(g, at);
             i < g->n_used && g->used[i].start < CRIA_MIN(at + size, end); i++)
            at = g->used[i].start + g->used[i].size;
        if (at + size <= end) return at;
    }
    return 0;
}

/* All but `spared` of them. Returns whether there were any. */
static bool release_empty_slabs(cria_gpu_backend *g, int spared)
{
    const size_t before = g->n_slabs;
    for (size_t i = g->n_slabs; i-- > g->reserved_slabs;) {
        if (rank_of(g, g->slabs[i].start) != rank_of(g, g->slabs[i].start + g->slabs[i].size) ||
            spared-- > 0)
            continue;
        cria_gpu_finish(&g->gpu);
        g->gpu.api->release(g->gpu.device, g->slabs[i].start);
        g->slabs[i] = g->slabs[--g->n_slabs];
    }
    return g->n_slabs < before;
}

/* Empty slabs that were cut for other sizes go first, so that they never raise the peak. If another
 * program has taken the room that experts left, they go on giving way. */
static cria_address grow(cria_gpu_backend *g, uint64_t size)
{
    release_empty_slabs(g, 0);
    const uint64_t room = CRIA_MAX(room_for_slabs(g) / size, 1) * size;
    const uint64_t slab = CRIA_MIN(CRIA_ROUND_UP(LATER_SLAB, size), room);
    for (uint64_t lent = lend(g, slab, UINT64_MAX); !add_slab(g, slab);
         lent = lend(g, slab, lent - 1))
        if (!lent) return add_slab(g, size) ? find_room(g, size) : 0;
    return find_room(g, size);
}

cria_status cria_gpu_block_new(cria_backend *backend, int kind, cria_block *out, cria_error *err)
{
    cria_gpu_backend *g = (cria_gpu_backend *)backend;
    const uint64_t size = backend->geometry.block_size[kind];
    size_t handle = 1;
    CRIA_TRY(cria_gpu_health(g, err));
    while (handle < g->block_capacity && g->blocks[handle].start) handle++;
    if (!cria_grow(&g->blocks, &g->block_capacity, handle + 1, sizeof *g->blocks) ||
        !cria_grow(&g->used, &g->used_capacity, g->n_used + 1, sizeof *g->used))
        return cria_fail_memory(err);
    cria_address address = find_room(g, size);
    if (!address && !(address = grow(g, size)))
        return cria_fail(
            err, CRIA_NO_MEMORY,
            "%s has no memory for more context; close what else uses it, or lower -ngl",
            g->gpu.info.name);

    const size_t rank = rank_of(g, address);
    memmove(g->used + rank + 1, g->used + rank, (g->n_used++ - rank) * sizeof *g->used);
    g->used[rank] = g->blocks[handle] = (cria_gpu_extent){address, size};
    cria_gpu_barrier(&g->gpu);
    cria_gpu_clear(&g->gpu, address, size);
    *out = (cria_block)handle;
    return CRIA_OK;
}

void cria_gpu_block_free(cria_backend *backend, cria_block block)
{
    cria_gpu_backend *g = (cria_gpu_backend *)backend;
    const size_t rank = rank_of(g, g->blocks[block].start);
    memmove(g->used + rank, g->used + rank + 1, (--g->n_used - rank) * sizeof *g->used);
    g->blocks[block].start = 0;
    /* One is spared, lest a block that comes and goes take a slab with it every time. */
    if (g->experts && release_empty_slabs(g, 1)) lend(g, 0, UINT64_MAX);
}

void cria_gpu_block_copy(cria_backend *backend, cria_block to, cria_block from)
{
    cria_gpu_backend *g = (cria_gpu_backend *)backend;
    cria_gpu_barrier(&g->gpu);
    cria_gpu_copy(&g->gpu, g->blocks[to].start, g->blocks[from].start, g->blocks[to].size);
}

void cria_gpu_block_export(cria_backend *backend, cria_block block, void *bytes)
{
    cria_gpu_backend *g = (cria_gpu_backend *)backend;
    cria_gpu_barrier(&g->gpu);
    cria_gpu_download(&g->gpu, bytes, g->blocks[block].start, g->blocks[block].size);
    cria_gpu_finish(&g->gpu);
}

void cria_gpu_block_import(cria_backend *backend, cria_block block, const void *bytes)
{
    cria_gpu_backend *g = (cria_gpu_backend *)backend;
    cria_gpu_barrier(&g->gpu);
    cria_gpu_upload(&g->gpu, g->blocks[block].start, bytes, g->blocks[block].size);
}
