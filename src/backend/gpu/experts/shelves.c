/* The experts that the GPU keeps. Every layer has room for about the same share of its own. */
#include <math.h>

#include "backend/gpu/experts/experts.h"

static double fullness(const gpu_layer *layer)
{
    return (double)layer->n_shelves / layer->most_shelves;
}

void cria_gpu_shelve(gpu_experts *s, cria_address shelf)
{
    gpu_layer *emptiest = s->layers;
    for (gpu_layer *layer = s->layers; layer < s->layers + s->g->ram.n_layers; layer++)
        if (fullness(layer) < fullness(emptiest)) emptiest = layer;
    emptiest->shelves[emptiest->n_shelves++] = shelf;
}

static void evict(gpu_layer *layer, int slot)
{
    if (layer->tenants[slot] >= 0) layer->slots[layer->tenants[slot]] = -1;
    layer->tenants[slot] = -1;
}

static void house(gpu_layer *layer, int expert, int slot)
{
    layer->tenants[slot] = expert;
    layer->slots[expert] = slot;
}

/* The layer's last shelf takes its place. */
static cria_address take_out(gpu_layer *layer, int shelf)
{
    const cria_address taken = layer->shelves[shelf];
    const int last = --layer->n_shelves;
    for (int i = 0; i < layer->per_shelf; i++) {
        const int to = shelf * layer->per_shelf + i, from = last * layer->per_shelf + i;
        evict(layer, to);
        const int expert = layer->tenants[from];
        evict(layer, from);
        if (expert >= 0) house(layer, expert, to);
    }
    layer->shelves[shelf] = layer->shelves[last];
    return taken;
}

static uint64_t frames_size(const cria_gpu_backend *g, int rows)
{
    const uint64_t size = CRIA_MAX(rows, CRIA_TENTATIVE_TOKENS) * g->layout.size * sizeof(float);
    return CRIA_ROUND_UP(size, CRIA_GPU_ALIGNMENT);
}

/* Shelves are cut from there downwards. */
static cria_address end_of_frames(const cria_gpu_backend *g)
{
    return g->frames + frames_size(g, g->options.max_tokens);
}

cria_address cria_gpu_unshelve(gpu_experts *s, bool allocated)
{
    const cria_address start = s->g->frames, end = end_of_frames(s->g);
    gpu_layer *fullest = NULL;
    int shelf = 0;
    for (gpu_layer *layer = s->layers; layer < s->layers + s->g->ram.n_layers; layer++)
        for (int i = 0; i < layer->n_shelves; i++) {
            if (allocated && layer->shelves[i] >= start && layer->shelves[i] < end) continue;
            if (fullest && fullness(layer) < fullness(fullest)) continue;
            fullest = layer;
            shelf = i;
        }
    return fullest ? take_out(fullest, shelf) : 0;
}

void cria_gpu_use_frames(gpu_experts *s, int rows)
{
    const cria_address end = end_of_frames(s->g);
    const uint64_t fit = (end - s->g->frames - frames_size(s->g, rows)) / s->shelf_size;
    const int count = (int)CRIA_MIN(fit, (uint64_t)(s->most_shelves - s->n_allocated));
    while (s->n_in_frames < count) cria_gpu_shelve(s, end - ++s->n_in_frames * s->shelf_size);
    if (s->n_in_frames == count) return;
    cria_gpu_drop_waves(s);
    cria_gpu_set_bays(s, GPU_LEAST_BAYS);
    const cria_address kept = end - count * s->shelf_size;
    for (gpu_layer *layer = s->layers; layer < s->layers + s->g->ram.n_layers; layer++)
        for (int i = layer->n_shelves; i-- > 0;)
            if (layer->shelves[i] >= s->g->frames && layer->shelves[i] < kept) take_out(layer, i);
    s->n_in_frames = count;
}

static float usage_at(const gpu_layer *layer, int slot)
{
    if (slot < 0) return INFINITY;
    return layer->tenants[slot] < 0 ? -INFINITY : layer->usage[layer->tenants[slot]];
}

/* An empty one, or else that of the least used expert; or -1 if there are no shelves. */
static int cheapest_slot(const gpu_layer *layer)
{
    int cheapest = -1;
    for (int slot = 0; slot < cria_gpu_places(layer); slot++)
        if (usage_at(layer, slot) < usage_at(layer, cheapest)) cheapest = slot;
    return cheapest;
}

float cria_gpu_least_usage(const gpu_layer *layer)
{
    return usage_at(layer, cheapest_slot(layer));
}

void cria_gpu_admit(gpu_layer *layer, int expert)
{
    const int slot = cheapest_slot(layer);
    if (layer->slots[expert] >= 0 || layer->usage[expert] <= usage_at(layer, slot)) return;
    evict(layer, slot);
    house(layer, expert, slot);
}

cria_address cria_gpu_kept_at(const gpu_layer *layer, int expert)
{
    const int slot = layer->slots[expert];
    if (slot < 0) return 0;
    return layer->shelves[slot / layer->per_shelf] + slot % layer->per_shelf * layer->tiled;
}
