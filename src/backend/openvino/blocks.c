/* Lays the plan's states out in blocks, and owns those blocks. They are in the machine's memory. */
#include <string.h>

#include "backend/openvino/translate.h"
#include "backend/pages.h"

static size_t take(cria_geometry *geometry, int kind, size_t size)
{
    const size_t offset = geometry->block_size[kind];
    geometry->block_size[kind] += CRIA_ROUND_UP(size, 64);
    return offset;
}

cria_status cria_ov_place_states(cria_openvino *ov, cria_error *err)
{
    const cria_plan *plan = ov->plan;
    cria_geometry *geometry = &ov->backend.geometry;
    ov->places = cria_arena_alloc(&ov->arena, (size_t)plan->n_states, sizeof *ov->places);
    if (!ov->places) return cria_fail_memory(err);
    for (const cria_op *op = plan->ops; op < plan->ops + plan->n_ops; op++) {
        if (!op->state) continue;
        const cria_state_info *info = &plan->states[op->state];
        ov_place *place = &ov->places[op->state];
        if (info->kind == CRIA_STATE_ROWS) {
            CRIA_TRY(cria_rows_assign_table(geometry, &ov->target.options, info, &place->type,
                                            &place->kind, err));
            place->size =
                cria_type_size(place->type, (size_t)info->parts * info->width) * CRIA_PAGE_TOKENS;
        } else {
            size_t log;
            cria_ov_ops[op->kind]->measure(ov, op, &place->size, &log);
            place->kind = CRIA_BLOCK_FIXED;
            place->log_offset = take(geometry, CRIA_BLOCK_LOG, log);
        }
        place->offset = take(geometry, place->kind, place->size);
    }
    return CRIA_OK;
}

static ov_block *block_of(cria_backend *backend, cria_block block)
{
    return &((cria_openvino *)backend)->blocks[block];
}

static size_t size_of(cria_backend *backend, cria_block block)
{
    return backend->geometry.block_size[block_of(backend, block)->kind];
}

cria_status cria_ov_block_new(cria_backend *backend, int kind, cria_block *out, cria_error *err)
{
    cria_openvino *ov = (cria_openvino *)backend;
    size_t handle = 1;
    while (handle < ov->block_capacity && ov->blocks[handle].data) handle++;
    if (!cria_grow(&ov->blocks, &ov->block_capacity, handle + 1, sizeof *ov->blocks))
        return cria_fail_memory(err);
    ov->blocks[handle] =
        (ov_block){cria_pages_alloc(backend->geometry.block_size[kind], false), kind};
    if (!ov->blocks[handle].data) return cria_fail_memory(err);
    *out = (cria_block)handle;
    return CRIA_OK;
}

void cria_ov_block_free(cria_backend *backend, cria_block block)
{
    ov_block *freed = block_of(backend, block);
    if (freed->data) cria_pages_free(freed->data, size_of(backend, block));
    freed->data = NULL;
}

void cria_ov_block_copy(cria_backend *backend, cria_block to, cria_block from)
{
    ov_block *copy = block_of(backend, to);
    memcpy(copy->data, block_of(backend, from)->data, size_of(backend, to));
    memcpy(copy->stamps, block_of(backend, from)->stamps, sizeof copy->stamps);
}

void cria_ov_block_export(cria_backend *backend, cria_block block, void *bytes)
{
    memcpy(bytes, block_of(backend, block)->data, size_of(backend, block));
}

void cria_ov_block_import(cria_backend *backend, cria_block block, const void *bytes)
{
    ov_block *to = block_of(backend, block);
    memcpy(to->data, bytes, size_of(backend, block));
    for (int i = 0; i < OV_PAGE_TILES; i++) to->stamps[i] = ++((cria_openvino *)backend)->stamp;
}
