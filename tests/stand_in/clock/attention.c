/* The times of attention on the matrix units. */
#include <math.h>
#include <string.h>

#include "backend/cuda/kernels/attention/shapes.h"
#include "clock/kernels.h"

#define SHAPE(name, queries, ...) {#name, queries},
static const struct {
    const char *name;
    int queries;
} attention_shapes[] = {GPU_FAST_ATTENTION(SHAPE)};

/* How many of this launch's segments the tokens from `first` to `last` meet. */
static double segments_met(const gpu_attention_arguments *a, u32 first, u32 last)
{
    const u32 window = a->sources->window,
              oldest = window && first >= window ? first - window + 1 : 0;
    const u32 all = last / GPU_SEGMENT - oldest / GPU_SEGMENT + 1;
    return CRIA_MIN(all - CRIA_MIN(all, a->first), a->count);
}

/* Tiles of one sequence find its rows in the cache. */
void time_attention(int card, const command *launch)
{
    const gpu_attention_arguments *a = (const void *)launch->arguments;
    const gpu_rows *keys = &a->sources->keys.rows, *values = &a->sources->values.rows;
    const double tiles = ceil((double)a->group / a->tile_heads) * launch->grid[1];
    double queries = 0, tile_segments = 0;
    cost c = {0};
    for (size_t i = 0; i < CRIA_COUNT(attention_shapes); i++)
        if (!strcmp(attention_shapes[i].name, launch->kernel->name))
            queries = attention_shapes[i].queries;
    for (const gpu_span *span = (const void *)a->spans, *end = span + a->n_spans; span < end;
         span++) {
        const u32 count = a->early ? span->split : span->count - span->split;
        if (count == 0) continue;
        const u32 first = ((const gpu_row *)a->rows)[a->early ? span->early : span->late].position;
        for (u32 t = 0; t < count; t += a->tile_tokens) {
            const double met =
                segments_met(a, first + t, first + CRIA_MIN(t + a->tile_tokens, count) - 1);
            tile_segments += tiles * met;
            c.groups += tiles * fmin(met, a->sharers);
        }
        c.bytes += segments_met(a, first, first + count - 1) * launch->grid[1] *
                       (keys->part_size + values->part_size) +
                   4.0 * count * (a->queries.width + a->y.width);
    }
    c.arithmetic =
        tile_segments * GPU_SEGMENT * queries * (keys->width + a->value_size) / machine.card.halves;
    if (a->pieces) c.bytes += 4 * tile_segments * a->tile_heads * a->tile_tokens * a->value_size;
    c.latency = (a->counters ? 6 : 3) * machine.delay.job;
    pay(card, c);
}

void time_attention_fold(int card, const command *launch)
{
    const gpu_attention_arguments *a = (const void *)launch->arguments;
    const double queries = (double)(a->last_tokens + 1) * a->tile_tokens * a->heads;
    pay(card, (cost){count_groups(launch), 4 * queries * a->count * a->value_size,
                     .latency = 2 * machine.delay.job});
}
