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
    /* Weights to come are requested a few lines per group, so that memory is never idle. */
    const uint8_t *ahead, *ahead_end;
    int lines;
} pass;

INLINE vf total_so_far(const pass *p, int token, int strip)
{
    return p->first ? v_set(0) : v_load(p->job->partial + token * TILE + strip * LANES);
}

INLINE void multiply_tokens(form f, int tokens, pass *p, int first)
{
    const cria_tile_job *job = p->job;
    const cria_chunk *x[PANEL_TOKENS];
    sums sum;
    UNROLLED (int t = 0; t < tokens; t++) {
        x[t] = (const cria_chunk *)job->x[first + t] + p->chunk;
        UNROLLED (int s = 0; s < STRIPS; s++) {
            sum.block[t][s] = v_set_int(0);
            if (!f.super) sum.total[t][s] = total_so_far(p, first + t, s);
        }
    }
    const uint8_t *ahead = p->ahead;
    for (int g = 0; g < p->groups; g++) {
        for (int i = 0; i < p->lines && ahead < p->ahead_end; i++, ahead += 64)
            __builtin_prefetch(ahead, 0, 2);
        add_group(f, tokens, STRIPS, p->weights->groups[g], x, g, &sum);
    }
    p->ahead = ahead;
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
    const size_t chunk_size = cria_type_size(job->type, CRIA_CHUNK) * TILE;
    const int rounds = CRIA_CEIL_DIV(job->tokens, PANEL_TOKENS);
    const uint8_t *blocks = job->tile;
    pass p = {.job = job, .weights = &weights};
    p.lines = CRIA_CEIL_DIV((int)chunk_size / 64, rounds * (CRIA_CHUNK / f.group));
    for (int column = 0; column < job->columns; column += CRIA_CHUNK, p.chunk += job->step) {
        const int count = CRIA_MIN(CRIA_CHUNK, job->columns - column);
        const size_t size = chunk_size * (size_t)count / CRIA_CHUNK;
        fill(blocks, count, &weights);
        p.groups = count / f.group;
        p.first = column == 0;
        p.last = column + count == job->columns;
        p.ahead = blocks + chunk_size + PREFETCH_BYTES;
        p.ahead_end = p.ahead + size;
        blocks += size;
        /* Even rounds, since one with a token or two would wait on its own chains. */
        for (int round = 0, first = 0; round < rounds; round++) {
            const int tokens = job->tokens - first >= 2 * PANEL_TOKENS
                                   ? PANEL_TOKENS
                                   : CRIA_CEIL_DIV(job->tokens - first, rounds - round);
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
