/* The experts that the GPU keeps. Every layer has room for about the same share of its own. */
#include <math.h>

#include "backend/cuda/experts/experts.h"

static double fullness(const cuda_layer *layer)
{
    return (double)layer->n_shelves / layer->most_shelves;
}

void cria_cuda_shelve(cuda_experts *s, cria_address shelf)
{
    cuda_layer *emptiest = s->layers;
    for (cuda_layer *layer = s->layers; layer < s->layers + s->g->ram.n_layers; layer++)
        if (fullness(layer) < fullness(emptiest)) emptiest = layer;
    emptiest->shelves[emptiest->n_shelves++] = shelf;
}

static void evict(cuda_layer *layer, int slot)
{
    if (layer->tenants[slot] >= 0) layer->slots[layer->tenants[slot]] = -1;
    layer->tenants[slot] = -1;
}

cria_address cria_cuda_unshelve(cuda_experts *s)
{
    cuda_layer *fullest = s->layers;
    for (cuda_layer *layer = s->layers; layer < s->layers + s->g->ram.n_layers; layer++)
        if (fullness(layer) >= fullness(fullest)) fullest = layer;
    if (!fullest->n_shelves) return 0;
    const int end = cria_cuda_places(fullest);
    fullest->n_shelves--;
    for (int slot = cria_cuda_places(fullest); slot < end; slot++) evict(fullest, slot);
    return fullest->shelves[fullest->n_shelves];
}

static float usage_at(const cuda_layer *layer, int slot)
{
    if (slot < 0) return INFINITY;
    return layer->tenants[slot] < 0 ? -INFINITY : layer->usage[layer->tenants[slot]];
}

/* An empty one, or else that of the least used expert; or -1 if there are no shelves. */
static int cheapest_slot(const cuda_layer *layer)
{
    int cheapest = -1;
    for (int slot = 0; slot < cria_cuda_places(layer); slot++)
        if (usage_at(layer, slot) < usage_at(layer, cheapest)) cheapest = slot;
    return cheapest;
}

float cria_cuda_least_usage(const cuda_layer *layer)
{
    return usage_at(layer, cheapest_slot(layer));
}

void cria_cuda_admit(cuda_layer *layer, int expert)
{
    const int slot = cheapest_slot(layer);
    if (layer->slots[expert] >= 0 || layer->usage[expert] <= usage_at(layer, slot)) return;
    evict(layer, slot);
    layer->tenants[slot] = expert;
    layer->slots[expert] = slot;
}

cria_address cria_cuda_kept_at(const cuda_layer *layer, int expert)
{
    const int slot = layer->slots[expert];
    if (slot < 0) return 0;
    return layer->shelves[slot / layer->per_shelf] + slot % layer->per_shelf * layer->tiled;
}
