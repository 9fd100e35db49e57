/* Multiplies a tile by many tokens: each chunk is unpacked once, and meets them a few at a time. */
#include "backend/cpu/vector/product.h"
#include "base/macros.h"

/* One chunk's work. */
typedef struct pass {
    const cria_tile_job *job;
    const panel *weights;
    size_t chunk; /* Its offset in each token's chunks. */
    int groups;
    bool first, last;
} pass;

INLINE vf total_so_far(const pass *p, int token, int strip)
{
    return p->first ? v_set(0) : v_load(p->job->partial + token * TILE + strip * LANES);
}

INLINE void multiply_tokens(form f, int tokens, const pass *p, int first)
{
    const cria_tile_job *job = p->job;
    const shape k = {f, tokens, STRIPS, .panel = true};
    const cria_chunk *x[PANEL_TOKENS];
    sums sum;
    UNROLLED (int t = 0; t < tokens; t++) {
        x[t] = (const cria_chunk *)job->x[first + t] + p->chunk;
        UNROLLED (int s = 0; s < STRIPS; s++) {
            sum.block[t][s] = v_set_int(0);
            if (!f.super) sum.total[t][s] = total_so_far(p, first + t, s);
        }
    }
    /* The next round's activations are fetched meanwhile, a little in each group. */
    const bool wraps = first + 2 * tokens > job->tokens;
    const int8_t *next[PANEL_TOKENS];
    UNROLLED (int t = 0; t < tokens; t++) {
        const cria_chunk *chunk =
            wraps ? (const cria_chunk *)job->x[t] + job->step : job->x[first + tokens + t];
        chunk += p->chunk;
        __builtin_prefetch(chunk->sums);
        __builtin_prefetch(chunk->scale);
        next[t] = widens(k) ? chunk->wide[0] : chunk->code;
    }
    const int groups = f.super ? CRIA_CHUNK / f.group : p->groups;
    ROLLED (int g = 0; g < groups; g++) {
        UNROLLED (int t = 0; t < tokens; t++)
            __builtin_prefetch(next[t] + g * f.group * (widens(k) ? 2 : 1));
        add_group(k, p->weights->groups[g], x, g, &sum);
    }
    UNROLLED (int t = 0; t < tokens; t++) {
        float *to = p->last ? job->y[first + t] + job->at : job->partial + (first + t) * TILE;
        UNROLLED (int s = 0; s < STRIPS; s++)
            v_store(to + s * LANES, f.super
                                        ? add_block(f, total_so_far(p, first + t, s),
                                                    sum.block[t][s], &p->weights->headers[s], x[t])
                                        : sum.total[t][s]);
    }
}

INLINE void multiply_panels(form f, const cria_tile_job *job, panel_filler *fill)
{
    panel weights;
    const size_t chunk_size = cria_type_size(job->type, CRIA_CHUNK) * LANES; /* Of a strip. */
    const int rounds = CRIA_CEIL_DIV(job->tokens, PANEL_TOKENS);
    const uint8_t *blocks = job->tile;
    pass p = {.job = job, .weights = &weights};
    /* Weights to come are requested a few lines per round, so that memory is never idle. */
    const int lines = CRIA_CEIL_DIV((int)chunk_size / 64, rounds);
    for (int column = 0; column < job->columns; column += CRIA_CHUNK, p.chunk += job->step) {
        const int count = CRIA_MIN(CRIA_CHUNK, job->columns - column);
        const size_t size = chunk_size * (size_t)count / CRIA_CHUNK;
        fill(blocks, job->gap, count, &weights);
        p.groups = count / f.group;
        p.first = column == 0;
        p.last = column + count == job->columns;
        const uint8_t *ahead = blocks + chunk_size + PREFETCH_BYTES, *ahead_end = ahead + size;
        blocks += size;
        /* Even rounds, since one with a token or two would wait on its own chains. */
        for (int round = 0, first = 0; round < rounds; round++) {
            const int tokens = job->tokens - first >= 2 * PANEL_TOKENS
                                   ? PANEL_TOKENS
                                   : CRIA_CEIL_DIV(job->tokens - first, rounds - round);
            for (int i = 0; i < lines && ahead < ahead_end; i++, ahead += 64)
                UNROLLED (int s = 0; s < STRIPS; s++)
                    __builtin_prefetch(ahead + s * job->gap, 0, 2);
            UNROLLED (int n = PANEL_TOKENS / 2; n <= PANEL_TOKENS; n++)
                if (tokens == n) multiply_tokens(f, n, &p, first);
            first += tokens;
        }
    }
}

_Static_assert(DIRECT_TOKENS + 1 >= PANEL_TOKENS / 2, "a round may be too short for its kernels");

#define PANELS(name, super, group, offset, chain)                                                  \
    void LEVEL(cria_panels_##name)(const cria_tile_job *job, panel_filler *fill)                   \
    {                                                                                              \
        multiply_panels(name, job, fill);                                                          \
    }
FORMS(PANELS)
