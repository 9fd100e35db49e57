/* What a kernel takes, from its real arguments and grid: the longer of its bytes and its
 * multiply-adds, on as much of the card as its groups fill, after the time that any kernel takes.
 */
#include <math.h>
#include <string.h>

#include "backend/cuda/records/attention.h"
#include "backend/cuda/records/jobs.h"
#include "base/shortlist.h"
#include "clock/streams.h"

#define GROUP_BANDWIDTH 50e9 /* An estimate of what one multiprocessor can read. */

/* A tile's tokens are rounded up to a run. Unpacking its weights is as dear as 32 more, going by
 * the instructions in the wide and the narrow loops. `integers` is the rate of a full tile. */
enum { RUN = 16, UNPACKING = 32 };

/* Each output is a chain of FMAs, which takes so long for each column. */
#define FLOAT_CHAIN (9e-6 / 4096)
#define BLOCK_CHAIN (0.3e-6 / 4096)

typedef struct cost {
    double groups, bytes;
    double arithmetic; /* Seconds of the whole card. */
    double latency;    /* Seconds that it takes at least. */
    double link[2];    /* Bytes to the host's memory, and from it. */
} cost;

static void pay(int card, cost c)
{
    const card_rates *rates = &machine.card;
    const double groups = fmax(c.groups, 1), rounds = groups / rates->multiprocessors;
    const double reading = c.bytes / fmin(rates->bandwidth, groups * GROUP_BANDWIDTH);
    const double end =
        now() + rates->ramp + fmax(fmax(reading, c.arithmetic * ceil(rounds) / rounds), c.latency);
    if (c.link[0] || c.link[1]) spend(rates->ramp);
    for (int up = 0; up < 2; up++)
        if (c.link[up]) cross_link(card, up, c.link[up]);
    spend_until(end);
}

static double count_groups(const command *c)
{
    return (double)c->grid[0] * c->grid[1] * c->grid[2];
}

static u32 *words_of(gpu_value value, u32 row)
{
    return (u32 *)value.address + (uint64_t)row * value.stride;
}

static void access_rows(cost *c, gpu_value value, double rows, bool reads)
{
    if (!value.address) return;
    *(card_of(value.address) == ON_HOST ? &c->link[reads] : &c->bytes) += 4 * rows * value.width;
}

/* ---- Products ---- */

static double product_seconds(const cuda_product *p, u32 items, bool few)
{
    const card_rates *rates = &machine.card;
    const double weights = (double)(p->matrices->rows << p->paired) * p->inputs.columns;
    if (p->inputs.form == CUDA_FLOATS) return weights * (few ? items : p->width) / rates->floats;
    if (few) return weights * items / (2 * rates->floats); /* Four bytes to an instruction. */
    const u32 padded = CRIA_ROUND_UP(items, RUN);
    return weights * (padded + UNPACKING) / rates->integers * CUDA_WIDEST /
           (CUDA_WIDEST + UNPACKING);
}

/* The cache holds a matrix for all the row groups that meet it. */
static void add_product(cost *c, const cuda_product *p, double groups, bool few)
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
        c->bytes += (double)items * (p->inputs.pieces * CUDA_CHUNK_BYTES + 4 * m->rows);
        c->groups += groups / p->n_row_groups;
        c->arithmetic += product_seconds(p, items, few);
    }
    const double chain = p->inputs.form == CUDA_FLOATS ? FLOAT_CHAIN : BLOCK_CHAIN;
    c->latency = fmax(c->latency, p->inputs.columns * chain);
}

static void tiles(int card, const command *launch)
{
    cost c = {0};
    add_product(&c, (const cuda_product *)launch->arguments, count_groups(launch), false);
    pay(card, c);
}

static void few(int card, const command *launch)
{
    const cuda_few_arguments *a = (const void *)launch->arguments;
    cost c = {0};
    for (u32 i = 0; i < a->count; i++)
        add_product(&c, &a->jobs[i], a->ends[i] - (i ? a->ends[i - 1] : 0), true);
    pay(card, c);
}

/* One group of 1,024 threads goes over the items twice. */
static void sort(int card, const command *launch)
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

static void embed(int card, const command *launch)
{
    const gpu_embed_arguments *a = (const void *)launch->arguments;
    pay(card, (cost){count_groups(launch), 4.0 * launch->grid[1] * a->y.width});
}

static void shortlist(int card, const command *launch)
{
    const cuda_shortlist_arguments *a = (const void *)launch->arguments;
    for (u32 row = 0; row < launch->grid[1]; row++) {
        cria_candidate *best = (cria_candidate *)a->best + row * a->size;
        const float *logits = (const float *)words_of(a->logits, row);
        /* Only the trial at the start looks at more than the first few. */
        for (u32 token = 0; token < (loading ? a->logits.width : a->size); token++) {
            u32 at = CRIA_MIN(token, a->size);
            for (; at > 0 && best[at - 1].logit < logits[token]; at--)
                if (at < a->size) best[at] = best[at - 1];
            if (at < a->size) best[at] = (cria_candidate){logits[token], (int32_t)token};
        }
    }
    pay(card, (cost){count_groups(launch), 4.0 * launch->grid[1] * a->logits.width,
                     .latency = 8 * machine.delay.job});
}

/* ---- Attention ---- */

#define SHAPE(name, queries, ...) {#name, queries},
static const struct {
    const char *name;
    int queries;
} attention_shapes[] = {CUDA_FAST_ATTENTION(SHAPE)};

/* How many of this launch's segments the tokens from `first` to `last` meet. */
static double segments_met(const cuda_attention_arguments *a, u32 first, u32 last)
{
    const u32 window = a->sources->window,
              oldest = window && first >= window ? first - window + 1 : 0;
    const u32 all = last / GPU_SEGMENT - oldest / GPU_SEGMENT + 1;
    return CRIA_MIN(all - CRIA_MIN(all, a->first), a->count);
}

/* Tiles of one sequence find its rows in the cache. */
static void attention(int card, const command *launch)
{
    const cuda_attention_arguments *a = (const void *)launch->arguments;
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

static void attention_fold(int card, const command *launch)
{
    const cuda_attention_arguments *a = (const void *)launch->arguments;
    const double queries = (double)(a->last_tokens + 1) * a->tile_tokens * a->heads;
    pay(card, (cost){count_groups(launch), 4 * queries * a->count * a->value_size,
                     .latency = 2 * machine.delay.job});
}

/* ---- Row jobs ---- */

static void route(int card, const gpu_route_arguments *a, u32 rows)
{
    for (u32 row = 0; row < rows; row++)
        choose_experts(card, a->bias, (int)a->x.width, (int)row, (int)rows,
                       (int32_t *)words_of(a->ids, row), (int)a->ids.width);
}

/* Only choices of experts are so narrow. */
static void copy_narrow_rows(const gpu_copy_arguments *a, u32 rows)
{
    for (u32 row = 0; row < rows && a->pieces == 1 && a->size <= 64; row++)
        memmove(words_of(a->y, row), words_of(a->x, row), 4 * a->size);
}

static void add_job(cost *c, int card, const cuda_row_job *job)
{
    gpu_value read = job->arguments.map.x, written = job->arguments.map.y, other = {0};
    switch (job->kind) {
    case CUDA_ROW_map:
    case CUDA_ROW_norm:
    case CUDA_ROW_rope: break;
    case CUDA_ROW_turns: written = (gpu_value){0}; break;
    case CUDA_ROW_stage:
    case CUDA_ROW_store: written = read, written.width /= 2; break;
    case CUDA_ROW_binary:
    case CUDA_ROW_mix: other = written, written = job->arguments.binary.y; break;
    case CUDA_ROW_copy:
        copy_narrow_rows(&job->arguments.copy, job->rows);
        read.width = written.width = job->arguments.copy.pieces * job->arguments.copy.size;
        break;
    case CUDA_ROW_route:
        route(card, &job->arguments.route, job->rows);
        c->latency += 2 * machine.delay.job;
        break;
    default: give_up("no time is known for row jobs of kind %u", job->kind);
    }
    access_rows(c, read, job->rows, true);
    access_rows(c, other, job->rows, true);
    access_rows(c, written, job->rows, false);
    c->latency += (job->waits + (job->kind == CUDA_ROW_norm)) * machine.delay.job;
}

static void rows(int card, const command *launch)
{
    const cuda_rows_arguments *a = (const void *)launch->arguments;
    cost c = {count_groups(launch)};
    for (u32 i = 0; i < a->count; i++) add_job(&c, card, &a->jobs[i]);
    pay(card, c);
}

static void unknown(int card, const command *launch)
{
    give_up("no time is known for the kernel %s, on card %d", launch->kernel->name, card);
}

const kernel *find_kernel(const char *name)
{
    /* By the start of their names. */
    static const kernel kinds[] = {
        {"attention_fast", sizeof(cuda_attention_arguments), attention},
        {"attention_fold", sizeof(cuda_attention_arguments), attention_fold},
        {"embed", sizeof(cuda_embed_arguments), embed},
        {"few", sizeof(cuda_few_arguments), few},
        {"floats", sizeof(cuda_product), tiles},
        {"rows", sizeof(cuda_rows_arguments), rows},
        {"shortlist", sizeof(cuda_shortlist_arguments), shortlist},
        {"sort", sizeof(gpu_sort_arguments), sort},
        {"tiles", sizeof(cuda_product), tiles},
        {"", 0, unknown},
    };
    static kernel found[128];
    kernel *own = found;
    while (own->run && strcmp(own->name, name) != 0) own++;
    const kernel *kind = kinds;
    while (strncmp(name, kind->name, strlen(kind->name)) != 0) kind++;
    *own = *kind;
    snprintf(own->name, sizeof own->name, "%s", name);
    return own;
}
