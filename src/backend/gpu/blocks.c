/* Lays the plan's states out in blocks, and cuts those blocks from slabs of device memory. What is
 * done to a block joins the stream of commands, and runs before the next batch. */
#include <string.h>

#include "backend/gpu/runner.h"
#include "backend/pages.h"

enum { ALIGNMENT = 256, LARGEST_SLAB = 1 << 30, LATER_SLAB = 64 << 20 };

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
static size_t place_rows(cria_runner *r, cria_state state, int *table)
{
    const cria_state_info *info = &r->plan->states[state];
    cria_vk_place *place = &r->places[state];
    r->gpu.status =
        cria_rows_assign_table(&r->backend, &r->options, info, &place->type, table, &r->gpu.error);
    if (r->gpu.status != CRIA_OK) return 0;
    vk_rows *rows = &place->rows;
    *rows = (vk_rows){.table = (u32)*table, .width = (u32)info->width, .stride = (u32)info->stride};
    rows->per_page = CRIA_PAGE_TOKENS / rows->stride;
    rows->height = is_gathered(r->plan, state) ? 1 : CRIA_MIN(rows->per_page, VK_TILE);
    rows->tile_size = cria_vk_tile_size(place->type, info->width, (int)rows->height);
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

void cria_vk_place_states(cria_runner *r)
{
    for (cria_state state = 1; state < r->plan->n_states && r->gpu.status == CRIA_OK; state++) {
        const cria_state_info *info = &r->plan->states[state];
        int kind = CRIA_BLOCK_FIXED;
        const size_t part = info->kind == CRIA_STATE_ROWS ? place_rows(r, state, &kind)
                                                          : fixed_part_size(r->plan, state);
        size_t *size = &r->backend.geometry.block_size[kind];
        r->places[state].rows.offset = (u32)*size;
        *size += CRIA_ROUND_UP(part * (size_t)info->parts, ALIGNMENT);
        if (*size > INT32_MAX)
            cria_gpu_fail(&r->gpu, CRIA_BAD_MODEL,
                          "the model's state is too large for Vulkan; use -dev none");
    }
}

static bool add_slab(cria_runner *r, uint64_t size)
{
    if (!cria_grow(&r->slabs, &r->slab_capacity, r->n_slabs + 1, sizeof *r->slabs)) return false;
    const cria_address start = cria_gpu_allocate(&r->gpu, size);
    if (start) r->slabs[r->n_slabs++] = (cria_vk_extent){start, start + size};
    return start != 0;
}

void cria_vk_reserve_blocks(cria_runner *r, uint64_t size)
{
    for (uint64_t done = 0; done < size && cria_gpu_works(&r->gpu); done += LARGEST_SLAB)
        if (!add_slab(r, CRIA_MIN(size - done, LARGEST_SLAB)))
            cria_gpu_check(&r->gpu, VK_ERROR_OUT_OF_DEVICE_MEMORY, "hold the context");
    r->reserved_slabs = r->n_slabs;
}

/* How many blocks lie below `address`. */
static size_t rank_of(const cria_runner *r, cria_address address)
{
    size_t low = 0, high = r->n_used;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (r->used[middle].start < address) low = middle + 1;
        else high = middle;
    }
    return low;
}

/* First fit, or 0. */
static cria_address find_room(const cria_runner *r, uint64_t size)
{
    for (const cria_vk_extent *slab = r->slabs; slab < r->slabs + r->n_slabs; slab++) {
        cria_address at = slab->start;
        for (size_t i = rank_of(r, at);
             i < r->n_used && r->used[i].start < CRIA_MIN(at + size, slab->end); i++)
            at = r->used[i].end;
        if (at + size <= slab->end) return at;
    }
    return 0;
}

/* Empty slabs that were cut for other sizes go first, so that they never raise the peak. */
static cria_address grow(cria_runner *r, uint64_t size)
{
    for (size_t i = r->n_slabs; i-- > r->reserved_slabs;) {
        if (rank_of(r, r->slabs[i].start) != rank_of(r, r->slabs[i].end)) continue;
        cria_gpu_finish(&r->gpu);
        cria_gpu_release(&r->gpu, r->slabs[i].start);
        r->slabs[i] = r->slabs[--r->n_slabs];
    }
    return add_slab(r, CRIA_ROUND_UP(LATER_SLAB, size)) || add_slab(r, size) ? find_room(r, size)
                                                                             : 0;
}

cria_status cria_vk_block_new(cria_backend *backend, int kind, cria_block *out, cria_error *err)
{
    cria_runner *r = (cria_runner *)backend;
    const uint64_t size = backend->geometry.block_size[kind];
    size_t handle = 1;
    CRIA_TRY(cria_gpu_status(&r->gpu, err));
    while (handle < r->block_capacity && r->blocks[handle].address) handle++;
    if (!cria_grow(&r->blocks, &r->block_capacity, handle + 1, sizeof *r->blocks) ||
        !cria_grow(&r->used, &r->used_capacity, r->n_used + 1, sizeof *r->used))
        return cria_fail_memory(err);
    cria_address address = find_room(r, size);
    if (!address && !(address = grow(r, size)))
        return cria_fail(
            err, CRIA_NO_MEMORY,
            "%s has no memory for more context; close what else uses it, or lower -ngl",
            r->gpu.info.name);

    const size_t rank = rank_of(r, address);
    memmove(r->used + rank + 1, r->used + rank, (r->n_used++ - rank) * sizeof *r->used);
    r->used[rank] = (cria_vk_extent){address, address + size};
    r->blocks[handle] = (cria_vk_block){address, kind};
    cria_gpu_barrier(&r->gpu);
    cria_gpu_clear(&r->gpu, address, size);
    *out = (cria_block)handle;
    return CRIA_OK;
}

void cria_vk_block_free(cria_backend *backend, cria_block block)
{
    cria_runner *r = (cria_runner *)backend;
    const size_t rank = rank_of(r, r->blocks[block].address);
    memmove(r->used + rank, r->used + rank + 1, (--r->n_used - rank) * sizeof *r->used);
    r->blocks[block].address = 0;
}

void cria_vk_block_copy(cria_backend *backend, cria_block to, cria_block from)
{
    cria_runner *r = (cria_runner *)backend;
    cria_gpu_barrier(&r->gpu);
    cria_gpu_copy(&r->gpu, r->blocks[to].address, r->blocks[from].address,
                  backend->geometry.block_size[r->blocks[to].kind]);
}

void cria_vk_block_export(cria_backend *backend, cria_block block, void *bytes)
{
    cria_runner *r = (cria_runner *)backend;
    cria_gpu_barrier(&r->gpu);
    cria_gpu_download(&r->gpu, bytes, r->blocks[block].address,
                      backend->geometry.block_size[r->blocks[block].kind]);
    cria_gpu_finish(&r->gpu);
    backend->lost = r->gpu.status != CRIA_OK;
}

void cria_vk_block_import(cria_backend *backend, cria_block block, const void *bytes)
{
    cria_runner *r = (cria_runner *)backend;
    cria_gpu_barrier(&r->gpu);
    cria_gpu_upload(&r->gpu, r->blocks[block].address, bytes,
                    backend->geometry.block_size[r->blocks[block].kind]);
}
