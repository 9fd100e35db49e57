/* What attention and its indexer share, and what they ask of an API. */
#pragma once

#include "backend/gpu/backend.h"
#include "backend/gpu/records/attention.h"

/* What a kernel for attention is chosen by. */
typedef struct cria_gpu_heads {
    cria_type key_type, value_type;
    u32 key_size, value_size;
    bool may_round; /* To f16, on matrix units. Both sizes are then multiples of 8. */
} cria_gpu_heads;

typedef struct cria_attention_shape {
    cria_variant variant, fold;
    u32 queries;    /* In a tile. */
    u32 short_fold; /* So many pieces take one group about as long to fold as a launch would. */
} cria_attention_shape;

/* An API's part. All but `prefetch` also run while a plan is measured, with no device open. */
typedef struct cria_attention_calls {
    /* The shapes for few and for `many` queries give the same bits. The first heeds `counters`. */
    cria_attention_shape (*shape)(const cria_device *device, cria_gpu_heads heads, bool many);
    cria_variant (*scoring)(const cria_device *device, const cria_gpu_place *keys, u32 heads);
    /* Optional. `bytes` is what the op reads in all. */
    u32 (*prefetch)(const cria_device *device, const gpu_rows *keys, bool many, uint64_t bytes);
    u32 enough_groups; /* For many queries: so many keep four multiprocessors busy. */
} cria_attention_calls;

static inline const cria_attention_calls *cria_gpu_attention_calls(const cria_gpu_backend *g)
{
    return g->gpu.info.driver->gpu->attention;
}

static inline gpu_state cria_gpu_state(const cria_gpu_backend *g, cria_state state)
{
#define UNIT_FORMAT(name, id, units, bytes, start, quads) [id] = {quads, (bytes) / 2 - 8 * (quads)},
    static const uint8_t formats[][2] = {GPU_CACHE_TYPES(UNIT_FORMAT)};
    const cria_gpu_place *place = &g->places[state];
    const u32 type = place->type->type;
    return (gpu_state){place->rows, type, CRIA_CEIL_DIV(place->rows.width, GPU_UNIT),
                       formats[type][0], formats[type][1]};
}

/* More than any position in the batch. It rises by doubling, so that a replay serves many steps. */
static inline u32 cria_gpu_context(const cria_gpu_backend *g)
{
    int context = 4 * GPU_SEGMENT;
    while (context <= g->last_position) context *= 2;
    return (u32)CRIA_MIN(context, g->options.max_context);
}
