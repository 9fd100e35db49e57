/* The times of products, and the sort that groups their items. */
#include <math.h>
#include <string.h>

#include "backend/gpu/records/jobs.h"
#include "clock/kernels.h"

/* A tile's tokens are rounded up to a run. Unpacking its weights is as dear as 32 more, going by
 * the instructions in the wide and the narrow loops. `integers` is the rate of a full tile. */
enum { RUN = 16, UNPACKING = 32 };

/* Each output is a chain of FMAs, which takes so long for each column. */
#define FLOAT_CHAIN (9e-6 / 4096)
#define BLOCK_CHAIN (0.3e-6 / 4096)

static double product_seconds(const gpu_product *p, u32 items, bool few)
{
    const card_rates *rates = &machine.card;
    const double weights = (double)(p->matrices->rows << p->paired) * p->inputs.columns;
    if (p->inputs.form == GPU_FORM_FLOATS)
        return weights * (few ? items : p->width) / rates->floats;
    if (few) return weights * items / (2 * rates->floats); /* Four bytes to an instruction. */
    const u32 padded = CRIA_ROUND_UP(items, RUN);
    return weights * (padded + UNPACKING) / rates->integers * GPU_WIDEST / (GPU_WIDEST + UNPACKING);
}

/* The cache holds a matrix for all the row groups that meet it. */
static void add_product(cost *c, const gpu_product *p, double groups, bool few)
{
    const gpu_matrix *m = p->matrices;
    bool met[GPU_EXPERTS] = {0};
    for (u32 n = 0; n < p->n_row_groups; n++) {
        u32 index = n % p->per_token, items = 1;
        if (p->row_groups) {
            index = ((const u32 *)p->row_groups)[2 * n];
            items = ((const u32 *)p->row_groups)[2 * n + 1];
        } else if (p->ids.address) index = words_of(p->ids, n / p->per_token)[n % p->per_token];
        else items = CRIA_MIN(p->tokens - n / p->per_token * p->width, p->width);
        if (items == 0) continue;
        index = CRIA_MIN(index, m->count - 1);
        if (!met[index]) c->bytes += (double)(m->rows << p->paired) * m->tile_size / GPU_TILE;
        met[index] = true;
        c->bytes += (double)items * (p->inputs.pieces * GPU_CHUNK_BYTES + 4 * m->rows);
        c->groups += groups / p->n_row_groups;
        c->arithmetic += product_seconds(p, items, few);
    }
    const double chain = p->inputs.form == GPU_FORM_FLOATS ? FLOAT_CHAIN : BLOCK_CHAIN;
    c->latency = fmax(c->latency, p->inputs.columns * chain);
}

void time_tiles(int card, const command *launch)
{
    cost c = {0};
    add_product(&c, (const gpu_product *)launch->arguments, count_groups(launch), false);
    pay(card, c);
}

void time_few(int card, const command *launch)
{
    const gpu_few_arguments *a = (const void *)launch->arguments;
    cost c = {0};
    for (u32 i = 0; i < a->count; i++)
        add_product(&c, &a->jobs[i], a->ends[i] - (i ? a->ends[i - 1] : 0), true);
    pay(card, c);
}

/* One group of 1,024 threads goes over the items twice. */
void time_sort(int card, const command *launch)
{
    const gpu_sort_arguments *a = (const void *)launch->arguments;
    u32 counts[GPU_EXPERTS] = {0}, (*groups)[2] = (u32(*)[2])a->row_groups, used = 0;
    for (u32 item = 0; item < a->items; item++)
        counts[CRIA_MIN(words_of(a->ids, item / a->ids.width)[item % a->ids.width],
                        a->experts - 1)]++;
    memset(groups, 0, a->capacity * sizeof *groups);
    for (u32 expert = 0; expert < a->experts; expert++)
        for (u32 done = 0; done < counts[expert]; done += a->size, used++) {
            groups[used][0] = expert;
            groups[used][1] = CRIA_MIN(counts[expert] - done, a->size);
        }
    pay(card, (cost){1, .latency = 2 * ceil(a->items / 1024.0) * machine.delay.job});
}
