/* What the ops that read rows of state share. */
#pragma once

#include "backend/gpu/backend.h"
#include "backend/gpu/records/attention.h"

static inline gpu_state cria_gpu_state(const cria_gpu_backend *g, cria_state state)
{
#define UNIT_FORMAT(name, id, units, bytes, start, quads) [id] = {quads, (bytes) / 2 - 8 * (quads)},
    static const uint8_t formats[][2] = {GPU_CACHE_TYPES(UNIT_FORMAT)};
    const cria_gpu_place *place = &g->places[state];
    const u32 type = place->type->type;
    return (gpu_state){place->rows, type, CRIA_CEIL_DIV(place->rows.width, GPU_UNIT),
                       formats[type][0], formats[type][1]};
}

/* More than any position in the batch. It rises by doubling, so that a graph serves many steps. */
static inline u32 cria_gpu_context(const cria_gpu_backend *g)
{
    int context = 4 * GPU_SEGMENT;
    while (context <= g->last_position) context *= 2;
    return (u32)CRIA_MIN(context, g->options.max_context);
}
