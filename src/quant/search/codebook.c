/* The search for types that take the magnitudes of a cell of weights from a codebook.
 *
 * Under a scale s, an entry g gives a cell of magnitudes m the error
 *
 *     Σ w m² + s (s Σ w g² - 2 Σ w m g)
 *
 * No sum depends on s. So they are found once for every entry, after which the best entry under any
 * sub-scale is one short pass, and the search can afford to be exhaustive. */
#include <float.h>

#include "quant/search.h"

enum {
    MAX_ENTRIES = 1024,
    MAX_CELL = 8,
    MAX_PAIRS = 4096, /* Cells of a group, times entries. */
    SUB_SCALES = 16,
    WINDOW = 8, /* Sub-scales that a group tries. */
};

typedef struct search {
    const cria_codebook *codebook;
    int group, cells;
    float level[MAX_CELL * MAX_ENTRIES];       /* [entries / lanes][cell][lanes] */
    float length[MAX_PAIRS], along[MAX_PAIRS]; /* [cells][entries]: Σ w g² and 2 Σ w m g */
} search;

static void expand_codebook(search *s)
{
    const cria_codebook *codebook = s->codebook;
    const int bits = 16 / codebook->cell;
    float *level = s->level;
    for (int first = 0; first < codebook->size; first += CRIA_LANES)
        for (int i = 0; i < codebook->cell; i++)
            for (int l = 0; l < CRIA_LANES; l++)
                *level++ =
                    codebook->levels[codebook->entries[first + l] >> bits * i & ((1 << bits) - 1)];
}

/* Takes the signs off eight weights. If they must be even and are not, the weight that loses least
 * by it gets the wrong sign, and so a negative magnitude. */
static uint8_t take_signs(const float *x, const float *w, float typical, bool even, float *m)
{
    unsigned signs = 0;
    int cheapest = 0;
    float least = FLT_MAX;
    for (int i = 0; i < 8; i++) {
        signs |= (unsigned)(x[i] < 0) << i;
        m[i] = fabsf(x[i]);
        const float loss = w[i] * m[i] * (m[i] + typical);
        if (loss >= least) continue;
        least = loss;
        cheapest = i;
    }
    if (!even || !__builtin_parity(signs)) return (uint8_t)signs;
    m[cheapest] = -m[cheapest];
    return (uint8_t)(signs ^ 1u << cheapest);
}

static inline __attribute__((always_inline)) void
measure_cell(const float *restrict level, int entries, int cell, const float *restrict m,
             const float *restrict w, float *restrict length, float *restrict along)
{
    float twice_wm[MAX_CELL] = {0};
    for (int i = 0; i < cell; i++) twice_wm[i] = 2 * w[i] * m[i];
    for (int first = 0; first < entries; first += CRIA_LANES, level += cell * CRIA_LANES)
        EACH_LANE (l) {
            float squares = w[0] * level[l] * level[l], products = twice_wm[0] * level[l];
#pragma GCC unroll 8
            for (int i = 1; i < cell; i++) {
                const float g = level[i * CRIA_LANES + l];
                squares += w[i] * g * g;
                products += twice_wm[i] * g;
            }
            length[first + l] = squares;
            along[first + l] = products;
        }
}

/* Adds to each scale's error that of the cell's best entry, less the constant Σ w m². */
static void add_errors(const float *restrict length, const float *restrict along, int entries,
                       const float *restrict scale, float *restrict error)
{
    float best[WINDOW][CRIA_LANES];
    for (int k = 0; k < WINDOW; k++)
        EACH_LANE (l) best[k][l] = FLT_MAX;
    for (int first = 0; first < entries; first += CRIA_LANES)
        EACH_LANE (l) {
#pragma GCC unroll 8
            for (int k = 0; k < WINDOW; k++) {
                const float cost = scale[k] * length[first + l] - along[first + l];
                best[k][l] = best[k][l] < cost ? best[k][l] : cost;
            }
        }
    for (int k = 0; k < WINDOW; k++) error[k] += scale[k] * CRIA_FOLD(cria_lesser, best[k]);
}

static int best_entry(const float *length, const float *along, int entries, float scale)
{
    float least[CRIA_LANES];
    int where[CRIA_LANES] = {0}, lane = 0;
    EACH_LANE (l) least[l] = FLT_MAX;
    for (int first = 0; first < entries; first += CRIA_LANES)
        EACH_LANE (l) {
            const float cost = scale * length[first + l] - along[first + l];
            const int better = -(cost < least[l]);
            where[l] = (first & better) | (where[l] & ~better);
            least[l] = cost < least[l] ? cost : least[l];
        }
    for (int l = 1; l < CRIA_LANES; l++)
        if (least[l] < least[lane]) lane = l;
    return where[lane] + lane;
}

/* Sums over a block, for its least-squares scale. */
typedef struct totals {
    float length, along;
} totals;

/* Chooses a group's sub-scale, from those around `guess`, and its entries. */
static void search_group(search *s, const float *m, const float *w, float unit, float guess,
                         int index, cria_fitted *out, totals *sums)
{
    const int entries = s->codebook->size, cell = s->codebook->cell;
    const int lowest =
        CRIA_MAX(0, CRIA_MIN((int)(guess / unit / 2 + 0.5f) - WINDOW / 2, SUB_SCALES - WINDOW));
    float scale[WINDOW], error[WINDOW] = {0};
    for (int k = 0; k < WINDOW; k++) scale[k] = unit * (float)(2 * (lowest + k) + 1);
    for (int c = 0; c < s->cells; c++) {
        float *length = s->length + c * entries, *along = s->along + c * entries;
        if (cell == 4) measure_cell(s->level, entries, 4, m + 4 * c, w + 4 * c, length, along);
        else measure_cell(s->level, entries, 8, m + 8 * c, w + 8 * c, length, along);
        add_errors(length, along, entries, scale, error);
    }
    int best = 0;
    for (int k = 1; k < WINDOW; k++)
        if (error[k] < error[best]) best = k;
    out->sub_scale[index] = (uint8_t)(lowest + best);

    const float sub_scale = (float)(2 * (lowest + best) + 1);
    for (int c = 0; c < s->cells; c++) {
        const float *length = s->length + c * entries, *along = s->along + c * entries;
        const int entry = best_entry(length, along, entries, scale[best]);
        out->entry[index * s->cells + c] = (uint16_t)entry;
        sums->length += sub_scale * sub_scale * length[entry];
        sums->along += sub_scale * along[entry] / 2;
    }
}

static void search_block(search *s, const float *x, const float *w, cria_fitted *out)
{
    const int groups = CRIA_SUPER_BLOCK / s->group;
    float m[CRIA_SUPER_BLOCK], guess[CRIA_MAX_GROUPS], largest = 0x1p-40f;
    for (int g = 0; g < groups; g++) {
        const int first = g * s->group, end = first + s->group;
        float plain = 0, weighted = 0, total = 0;
        for (int i = first; i < end; i++) {
            plain += x[i] * x[i];
            weighted += w[i] * x[i] * x[i];
            total += w[i];
        }
        const float typical = sqrtf((plain / (float)s->group + weighted / total) / 2);
        for (int i = first; i < end; i += 8)
            out->signs[i / 8] = take_signs(x + i, w + i, typical, s->codebook->even_signs, m + i);
        guess[g] = typical / s->codebook->typical;
        largest = CRIA_MAX(largest, guess[g]);
    }

    /* The largest group gets some room above its guess. */
    const float unit = 1.15f * largest / (2 * SUB_SCALES - 1);
    totals sums = {0};
    for (int g = 0; g < groups; g++)
        search_group(s, m + g * s->group, w + g * s->group, unit, guess[g], g, out, &sums);
    out->scale = cria_round_to_f16(sums.along / sums.length / s->codebook->unit);
}

void CRIA_SEARCH(codebook)(const cria_type_info *type, const cria_quantizer *quantizer,
                           const float *x, const float *importance, uint8_t *out, size_t count)
{
    search s;
    s.codebook = &quantizer->codebook;
    s.group = type->group;
    s.cells = type->group / s.codebook->cell;
    expand_codebook(&s);
    float ones[CRIA_SUPER_BLOCK];
    cria_fill_ones(ones);
    for (size_t at = 0; at < count; at += CRIA_SUPER_BLOCK, out += type->bytes) {
        cria_fitted fitted;
        search_block(&s, x + at, importance ? importance + at : ones, &fitted);
        quantizer->pack(&fitted, out);
    }
}
