/* Describes the layers, takes the memory that sharing their experts cannot do without, and takes or
 * gives back the memory that is spare. */
#include "backend/gpu/experts/experts.h"

/* A shelf is large enough for a wave's products to fill the GPU. Drivers round large allocations
 * up to a page. */
enum { SHELF = 64 << 20, PAGE = 2 << 20, LEAST_WAVES = 4 /* In a layer. */ };

enum { HEADROOM = 512 << 20 }; /* For what a driver allocates late: replays, code and stacks. */

static gpu_conversion describe_matrix(const cria_matrix *matrix, const cria_packing *packing,
                                      const gpu_matrix *record)
{
    const cria_type_info *type = matrix->tensor->type;
    const cria_gpu_format f = cria_gpu_formats[type->type];
    const bool floats = type->form == CRIA_FORM_FLOAT;
    return (gpu_conversion){
        .bands = record->bands,
        .rows = record->rows,
        .row_size = (u32)cria_type_size(type, (size_t)matrix->columns),
        .blocks = CRIA_CEIL_DIV(record->units, f.units),
        .bytes = f.bytes,
        .start = f.start,
        .quads = f.quads,
        .tile_size = record->tile_size,
        .strips = (u32)(packing->tile / packing->lanes),
        .lanes = (u32)packing->lanes,
        .head = (u32)packing->head,
        .tail = f.bytes - (f.bytes - (u32)packing->head) % 4,
        .word_shift = floats && type->bytes == 2 ? 1 : 2,
        .tile_step = (u32)packing->tile_step,
        .strip_step = (u32)packing->gap,
        .block_step = (u32)packing->step * (floats ? GPU_UNIT : 1),
        .word_step = floats ? (u32)packing->step : 4 * (u32)packing->lanes,
    };
}

static void *take_host(cria_gpu_backend *g, size_t count, size_t size)
{
    void *memory = cria_arena_alloc(&g->arena, count, size);
    cria_gpu_allocated(&g->gpu, memory);
    return memory;
}

void cria_gpu_add_layer(cria_gpu_backend *g, const cria_gpu_step *step, const gpu_matrix *records)
{
    if (!g->experts && (g->experts = take_host(g, 1, sizeof *g->experts)))
        *g->experts = (gpu_experts){g, take_host(g, (size_t)g->ram.n_layers, sizeof(gpu_layer))};
    if (!g->experts || g->gpu.status != CRIA_OK) return;
    const cria_matrix *matrices[CRIA_OP_OUTPUTS];
    gpu_layer *layer = cria_gpu_layer_of(g, step);
    *layer = (gpu_layer){step, .count = (int)cria_gpu_experts(step->op),
                         .choices = (int)cria_gpu_choices(g, step->op)};
    for (int m = 0, count = cria_op_matrices(step->op, matrices); m < count; m++) {
        const cria_packing *packing = &step->ram->packings[m];
        const uint64_t tiles = CRIA_CEIL_DIV(records[m].rows, GPU_TILE);
        layer->matrices[m] = describe_matrix(matrices[m], packing, &records[m]);
        layer->matrices[m].from = (u32)layer->packed;
        layer->matrices[m].to = (u32)layer->tiled;
        layer->packed += CRIA_ROUND_UP(packing->size, CRIA_PACKED_ALIGNMENT);
        layer->tiled += CRIA_ROUND_UP(tiles * records[m].tile_size, CRIA_GPU_ALIGNMENT);
        layer->multiplies += (uint64_t)matrices[m]->rows * (uint64_t)matrices[m]->columns;
    }
    if (CRIA_MAX(layer->packed, layer->tiled) > UINT32_MAX)
        cria_gpu_fail(&g->gpu, CRIA_BAD_MODEL, "an expert is too large for %s; use -dev none",
                      g->gpu.info.name);
}

static uint64_t size_shelves(const gpu_experts *s)
{
    uint64_t size = 0;
    for (const gpu_layer *layer = s->layers; layer < s->layers + s->g->ram.n_layers; layer++) {
        const uint64_t each = CRIA_MAX(layer->packed, layer->tiled);
        const uint64_t most = CRIA_MIN(CRIA_CEIL_DIV(layer->count, LEAST_WAVES), GPU_WAVE);
        size = CRIA_MAX(size, each * CRIA_MIN(CRIA_MAX(SHELF / each, 1), most));
    }
    return CRIA_ROUND_UP(size, size > PAGE / 2 ? PAGE : CRIA_GPU_ALIGNMENT);
}

/* Until a layer has run, all its experts are taken to be used alike. */
static void prepare_layer(gpu_experts *s, gpu_layer *layer)
{
    cria_gpu_backend *g = s->g;
    const size_t count = (size_t)layer->count;
    layer->per_shelf = (int)(s->shelf_size / layer->tiled);
    layer->per_wave =
        (int)CRIA_MIN(s->shelf_size / CRIA_MAX(layer->packed, layer->tiled), GPU_WAVE);
    layer->most_shelves = CRIA_CEIL_DIV(layer->count, layer->per_shelf);
    if (g->gpu.info.restless) layer->most_shelves = 1;
    layer->shelves = take_host(g, (size_t)layer->most_shelves, sizeof *layer->shelves);
    layer->usage = take_host(g, count, sizeof *layer->usage);
    layer->slots = take_host(g, count, sizeof *layer->slots);
    const size_t slots = (size_t)layer->most_shelves * (size_t)layer->per_shelf;
    layer->tenants = take_host(g, slots, sizeof *layer->tenants);
    if (g->gpu.status != CRIA_OK) return;
    for (size_t slot = 0; slot < slots; slot++) layer->tenants[slot] = -1;
    for (size_t e = 0; e < count; e++) {
        layer->usage[e] = (float)layer->choices / (float)count;
        layer->slots[e] = -1;
    }
    if (s->trusted && g->ram.data) s->most_shelves += layer->most_shelves;
}

static gpu_timer new_timer(cria_gpu *gpu)
{
    return (gpu_timer){cria_gpu_mark_new(gpu, true), cria_gpu_mark_new(gpu, true)};
}

static gpu_bay new_bay(cria_gpu *gpu, uint64_t size)
{
    return (gpu_bay){size ? cria_gpu_take(gpu, size) : 0, false, new_timer(gpu),
                     cria_gpu_mark_new(gpu, false)};
}

static void start(gpu_experts *s)
{
    cria_gpu_backend *g = s->g;
    cria_gpu *gpu = &g->gpu;
    s->trusted = gpu->info.choices.sharing == CRIA_TRUST_ALL;
    for (int i = 0; i < g->ram.n_layers; i++) prepare_layer(s, &s->layers[i]);
    s->convert = CRIA_KERNEL(g, experts_convert, 0);
    s->wave = new_timer(gpu);
    s->routed = cria_gpu_mark_new(gpu, false);
    s->likely = take_host(g, GPU_EXPERTS, sizeof *s->likely);
    if (!cria_gpu_works(gpu) ||
        !cria_gpu_check(gpu,
                        gpu->api->allocate_staging(gpu->device, g->ram.shared_size, &s->shared),
                        "share experts with the CPU"))
        return;
    const size_t frames = g->ram.shared_size - s->lists_size;
    s->lists = (cria_staged){(char *)s->shared.data + frames, s->shared.address + frames};
    int most = 0;
    for (int i = 0; i < g->ram.n_layers; i++) most = CRIA_MAX(most, s->layers[i].choices);
    const cria_choices choices = {
        take_host(g, GPU_EXPERTS, sizeof(int)), take_host(g, GPU_EXPERTS, sizeof(int)),
        take_host(g, (size_t)g->options.max_tokens * (size_t)most, sizeof(int32_t))};
    s->deal = (gpu_deal){s->layers, choices, s->lists.data, take_host(g, GPU_EXPERTS, sizeof(int))};
    s->pinned = s->trusted && g->ram.data && cria_gpu_pin(gpu, g->ram.data, g->ram.size);
    if (s->trusted && g->ram.data && !s->pinned)
        cria_error_add(&g->backend.notice,
                       "%s cannot pin the %zu MiB of experts in RAM, so prompts will be slower; "
                       "its driver limits pinned memory",
                       gpu->info.name, g->ram.size >> 20);
    cria_gpu_guess_rates(s);
}

void cria_gpu_prepare_sharing(cria_gpu_backend *g)
{
    gpu_experts *s = g->experts;
    cria_gpu *gpu = &g->gpu;
    uint64_t largest = 0;
    s->shelf_size = size_shelves(s);
    for (int i = 0; i < g->ram.n_layers; i++) largest = CRIA_MAX(largest, s->layers[i].packed);
    s->bench = cria_gpu_take(gpu, s->shelf_size);
    s->promotion = new_bay(gpu, largest);
    s->n_bays = GPU_LEAST_BAYS;
    for (int i = 0; i < GPU_MOST_BAYS; i++)
        s->bays[i] = new_bay(gpu, i < s->n_bays ? s->shelf_size : 0);
    g->ram.shared_size += s->lists_size;
    if (cria_gpu_works(gpu)) gpu->status = cria_ram_experts_load(&g->ram, &gpu->error);
    if (cria_gpu_works(gpu)) start(s);
}

/* The last few take the place of shelves in the frames. */
static bool add_shelf(gpu_experts *s)
{
    const cria_gpu *gpu = &s->g->gpu;
    const cria_address shelf = gpu->api->allocate(gpu->device, s->shelf_size);
    if (!shelf) return false;
    s->n_allocated++;
    cria_gpu_use_frames(s, s->g->n_all);
    cria_gpu_shelve(s, shelf);
    return true;
}

static void give_back(gpu_experts *s, int most)
{
    cria_gpu *gpu = &s->g->gpu;
    cria_gpu_drop_waves(s);
    cria_gpu_set_bays(s, GPU_LEAST_BAYS);
    cria_gpu_finish(gpu);
    for (; s->n_allocated > most; s->n_allocated--)
        gpu->api->release(gpu->device, cria_gpu_unshelve(s, true));
}

/* Another program may have had the memory. That is no failure, but the driver has then lost its
 * margin. */
uint64_t cria_gpu_fit_experts(cria_gpu_backend *g, uint64_t room)
{
    gpu_experts *s = g->experts;
    if (!cria_gpu_works(&g->gpu)) return 0;
    int most = (int)CRIA_MIN((uint64_t)s->most_shelves, room / s->shelf_size);
    while (s->n_allocated < most)
        if (!add_shelf(s))
            most = CRIA_MAX(s->n_allocated - (int)CRIA_CEIL_DIV(HEADROOM, s->shelf_size), 0);
    if (s->n_allocated > most) give_back(s, most);
    cria_gpu_use_frames(s, g->n_all);
    cria_gpu_choose_batch(s);
    return (uint64_t)s->n_allocated * s->shelf_size;
}

/* Any experts are better than none, and the first prompt replaces them with those that it uses. */
void cria_gpu_warm_experts(cria_gpu_backend *g)
{
    gpu_experts *s = g->experts;
    if (!cria_gpu_works(&g->gpu) || g->ram.memory.streamed) return;
    for (int e = 0; e < (int)GPU_EXPERTS; e++) s->likely[e] = e;
    for (gpu_layer *layer = s->layers; layer < s->layers + g->ram.n_layers; layer++) {
        s->due = (gpu_backlog){layer, s->likely, cria_gpu_places(layer)};
        for (cria_gpu_fill_bays(s); s->n_filled;) cria_gpu_unload(s, NULL, NULL);
    }
}

void cria_gpu_close_sharing(cria_gpu_backend *g)
{
    if (g->experts->pinned) cria_gpu_unpin(&g->gpu, g->ram.data);
}
