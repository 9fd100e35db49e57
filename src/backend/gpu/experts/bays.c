/* Experts on their way up. The queue of uploads writes a bay once the work queue has emptied it,
 * and the work queue reads it once the upload has ended. Everything else that touches the shelves,
 * the bench or the tables of bands is on the work queue, and so in order. */
#include <string.h>

#include "backend/gpu/experts/experts.h"
#include "base/os/clock.h"

/* By how much an expert's usage must pass a kept one's to be worth an upload of its own. That is
 * four uses, at the half-life of deal.c. */
static const float MARGIN = 0.01f;

/* How many waves last the link while the host is away for a round of the CPU's, or for a pause. */
enum { WAVES_FOR_A_ROUND = 4, WAVES_FOR_A_PAUSE = 2 };
static const double PAUSE = 100e-6;

bool cria_gpu_can_upload(const gpu_experts *s, const gpu_layer *layer, int expert)
{
    const void *matrices[CRIA_OP_OUTPUTS];
    return s->trusted && cria_ram_experts_find(&s->g->ram, layer->step->ram, expert, matrices);
}

static void swap(gpu_bay *a, gpu_bay *b)
{
    const gpu_bay first = *a;
    *a = *b;
    *b = first;
}

void cria_gpu_set_bays(gpu_experts *s, int count)
{
    count = CRIA_MIN(CRIA_MAX(count, GPU_LEAST_BAYS), GPU_MOST_BAYS);
    for (cria_address shelf; s->n_bays < count && (shelf = cria_gpu_unshelve(s, false));) {
        gpu_bay *bay = &s->bays[s->n_bays++];
        bay->start = shelf;
        bay->borrowed = true;
        cria_gpu_mark(&s->g->gpu, CRIA_QUEUE_WORK, bay->emptied);
    }
    for (int i = s->n_bays - 1; i >= s->n_filled && s->n_bays > count; i--) {
        if (!s->bays[i].borrowed) continue;
        cria_gpu_shelve(s, s->bays[i].start);
        swap(&s->bays[i], &s->bays[--s->n_bays]);
    }
}

static void upload(gpu_experts *s, const gpu_layer *layer, int expert, cria_address to)
{
    cria_gpu_backend *g = s->g;
    const cria_ram_layer *ram = layer->step->ram;
    const bool apart = g->ram.memory.streamed;
    const void *matrices[CRIA_OP_OUTPUTS];
    cria_ram_experts_find(&g->ram, ram, expert, matrices);
    for (int m = 0; m < (apart ? ram->n_matrices : 1); m++)
        cria_gpu_upload_on(&g->gpu, CRIA_QUEUE_UPLOADS, to + layer->matrices[m].from, matrices[m],
                           apart ? ram->packings[m].size : layer->packed);
}

static void fill(gpu_experts *s, gpu_bay *bay, gpu_layer *layer, const int *experts, int count)
{
    cria_gpu *gpu = &s->g->gpu;
    bay->layer = layer;
    bay->count = count;
    bay->upload.work = cria_gpu_work_of(layer, count, 0);
    cria_gpu_follow(gpu, CRIA_QUEUE_UPLOADS, bay->emptied);
    cria_gpu_mark(gpu, CRIA_QUEUE_UPLOADS, bay->upload.start);
    for (int i = 0; i < count; i++)
        upload(s, layer, bay->experts[i] = experts[i], bay->start + i * layer->packed);
    cria_gpu_mark(gpu, CRIA_QUEUE_UPLOADS, bay->upload.end);
}

/* The next layer's experts are a guess, so they go up only to keep the link from running dry. */
static bool has_wave(gpu_experts *s, int enough)
{
    int under_way = 0;
    if (s->due.count || !s->ahead.count) return s->due.count;
    cria_gpu_read_timers(s);
    for (int i = 0; i < s->n_bays; i++) under_way += s->bays[i].upload.work.bytes > 0;
    return under_way < enough;
}

static void fill_bays(gpu_experts *s, int enough)
{
    while (s->n_filled < s->n_bays && has_wave(s, enough)) {
        gpu_backlog *from = s->due.count ? &s->due : &s->ahead;
        const int count = CRIA_MIN(from->count, from->layer->per_wave);
        fill(s, &s->bays[s->n_filled++], from->layer, from->experts, count);
        from->experts += count;
        from->count -= count;
    }
}

void cria_gpu_fill_bays(gpu_experts *s)
{
    fill_bays(s, WAVES_FOR_A_ROUND);
}

void cria_gpu_fill_until(gpu_experts *s, cria_mark mark)
{
    cria_gpu *gpu = &s->g->gpu;
    for (; s->ahead.count && s->n_filled < s->n_bays && !cria_gpu_reached(gpu, mark);
         cria_sleep(PAUSE))
        fill_bays(s, WAVES_FOR_A_PAUSE);
    cria_gpu_await(gpu, mark);
}

/* The mark at the end also parts the products from this kernel. They could otherwise start beside
 * it, and they take weights to be constant. */
static void empty(gpu_experts *s, const gpu_bay *bay, const int *uses)
{
    cria_gpu_backend *g = s->g;
    gpu_layer *layer = bay->layer;
    gpu_convert_arguments a = {0};
    cria_grid grid = {0, 0, (uint64_t)layer->step->ram->n_matrices};
    memcpy(a.matrices, layer->matrices, sizeof a.matrices);
    for (uint64_t m = 0; m < grid.z; m++)
        grid.x = CRIA_MAX(grid.x, CRIA_CEIL_DIV(a.matrices[m].rows, GPU_TILE));
    for (int i = 0; i < bay->count; i++)
        if (!uses || uses[bay->experts[i]]) cria_gpu_admit(layer, bay->experts[i]);
    for (int i = 0; i < bay->count; i++) {
        const int expert = bay->experts[i];
        const cria_address kept = cria_gpu_kept_at(layer, expert);
        if (uses && !uses[expert]) continue;
        a.moves[grid.y++] = (gpu_move){bay->start + i * layer->packed,
                                       kept ? kept : s->bench + i * layer->tiled, (u32)expert};
    }
    CRIA_DISPATCH(g, s->convert, a, grid);
    cria_gpu_mark(&g->gpu, CRIA_QUEUE_WORK, bay->emptied);
}

gpu_bay cria_gpu_unload(gpu_experts *s, const int *uses, cria_mark start)
{
    const gpu_bay bay = s->bays[0];
    cria_gpu_follow(&s->g->gpu, CRIA_QUEUE_WORK, bay.upload.end);
    if (start) cria_gpu_mark(&s->g->gpu, CRIA_QUEUE_WORK, start);
    empty(s, &bay, uses);
    memmove(s->bays, s->bays + 1, (size_t)(s->n_bays - 1) * sizeof bay);
    s->bays[s->n_bays - 1] = bay;
    s->n_filled--;
    cria_gpu_fill_bays(s);
    return bay;
}

/* The work queue waits for them all the same, since their bays may become shelves again. */
void cria_gpu_drop_waves(gpu_experts *s)
{
    if (s->n_filled)
        cria_gpu_follow(&s->g->gpu, CRIA_QUEUE_WORK, s->bays[s->n_filled - 1].upload.end);
    s->n_filled = s->due.count = s->ahead.count = 0;
    s->ahead.layer = NULL;
}

static void start_promotion(gpu_experts *s, gpu_layer *layer)
{
    float most = cria_gpu_least_usage(layer) + MARGIN;
    int best = -1;
    for (int expert = 0; expert < layer->count; expert++)
        if (layer->slots[expert] < 0 && layer->usage[expert] > most &&
            cria_gpu_can_upload(s, layer, expert))
            most = layer->usage[best = expert];
    if (best < 0) return;
    s->credit--;
    fill(s, &s->promotion, layer, &best, 1);
}

/* One starts for the layer that has just run, while the CPU is idle. It is waited for only if
 * experts stream from disk, and its layer has come again: that may overwrite what it reads. */
void cria_gpu_promote(gpu_experts *s, const gpu_layer *layer)
{
    cria_gpu *gpu = &s->g->gpu;
    gpu_bay *bay = &s->promotion;
    if (!bay->count && gpu->order.recurs && s->credit >= 1) start_promotion(s, s->deal.layer);
    if (bay->count && bay->layer == layer && s->g->ram.memory.streamed)
        cria_gpu_await(gpu, bay->upload.end);
    if (!bay->count || !cria_gpu_reached(gpu, bay->upload.end)) return;
    cria_gpu_follow(gpu, CRIA_QUEUE_WORK, bay->upload.end);
    empty(s, bay, NULL);
    bay->count = 0;
}
