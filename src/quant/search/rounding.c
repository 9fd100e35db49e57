/* The search for types that round each weight by itself to the nearest code.
 *
 * A trial is a scale and perhaps an offset. One pass over a group rounds it under eight trials at
 * once, and gathers enough to know both each trial's error and the least-squares fit to its codes.
 * A super-block then treats its groups' scales as one more group, to be rounded to sub-scales, and
 * tries the nearby sub-scales on each group. */
#include "quant/search.h"

enum { MAX_TRIALS = 64, MAX_GROUP = 32 };

static const float negligible = 0x1p-40f; /* As a scale. */

typedef struct code_set {
    float low, high;
    bool uneven;
    float level[16], midpoint[15]; /* If uneven. */
    float inside, outside;
    int trials;
} code_set;

typedef struct group {
    const float *x, *w;
    int size;
    float least, most;
    float total, sum, squares; /* Of w, w x and w x². */
} group;

typedef struct trials {
    float scale[MAX_TRIALS], offset[MAX_TRIALS];
} trials;

typedef struct fit {
    float scale, offset;
} fit;

static code_set make_code_set(const cria_code_set *from, bool weighted)
{
    code_set out = {.low = (float)from->low,
                    .high = (float)from->high,
                    .uneven = from->levels != NULL,
                    .inside = from->range[weighted].inside,
                    .outside = from->range[weighted].outside,
                    .trials = from->range[weighted].trials};
    for (int i = 0; out.uneven && i < 16; i++) out.level[i] = from->levels[i];
    for (int i = 0; i < 15; i++) out.midpoint[i] = (out.level[i] + out.level[i + 1]) / 2;
    return out;
}

static inline float inverse(float scale)
{
    return fabsf(scale) > negligible ? 1 / scale : 0;
}

static inline float nearest_level(const code_set *codes, float x)
{
    float level = codes->level[0];
#pragma GCC unroll 15
    for (int i = 0; i < 15; i++) {
        const float next = codes->level[i + 1];
        level = x > codes->midpoint[i] ? next : level;
    }
    return level;
}

static inline __attribute__((always_inline)) void describe(group *out, const float *x,
                                                           const float *w, int size, bool with_sums)
{
    float least[CRIA_LANES], most[CRIA_LANES];
    float total[CRIA_LANES], sum[CRIA_LANES], squares[CRIA_LANES];
    EACH_LANE (l) {
        least[l] = most[l] = x[l];
        total[l] = sum[l] = squares[l] = 0;
    }
    for (int i = 0; i < size; i += CRIA_LANES)
        EACH_LANE (l) {
            const float value = x[i + l], weighted = w[i + l] * value;
            least[l] = value < least[l] ? value : least[l];
            most[l] = value > most[l] ? value : most[l];
            total[l] += w[i + l];
            sum[l] += weighted;
            squares[l] += weighted * value;
        }
    *out = (group){x, w, size, .squares = CRIA_FOLD(cria_add, squares)};
    out->least = CRIA_FOLD(cria_lesser, least);
    out->most = CRIA_FOLD(cria_greater, most);
    if (with_sums) {
        out->total = CRIA_FOLD(cria_add, total);
        out->sum = CRIA_FOLD(cria_add, sum);
    }
}

/* For eight trials, with e the rounding error of x: the sums of w e², w e x and w e. */
typedef struct residuals {
    float squares[CRIA_LANES], along[CRIA_LANES], sum[CRIA_LANES];
} residuals;

/* The flags are constants at each call, which leaves the inner loop without branches. */
static inline __attribute__((always_inline)) void
round_group(const group *g, const code_set *codes, const float *scale, const float *offset,
            bool uneven, bool has_offset, residuals *restrict r)
{
    const float low = codes->low, high = codes->high;
    float factor[CRIA_LANES], squares[CRIA_LANES], along[CRIA_LANES], sum[CRIA_LANES];
    EACH_LANE (l) {
        factor[l] = inverse(scale[l]);
        squares[l] = along[l] = sum[l] = 0;
    }
#pragma GCC unroll 2
    for (int i = 0; i < g->size; i++) {
        const float x = g->x[i], w = g->w[i];
        EACH_LANE (l) {
            const float shifted = has_offset ? x - offset[l] : x, place = shifted * factor[l];
            const float code =
                uneven ? nearest_level(codes, place) : cria_nearest_integer(place, low, high);
            const float error = shifted - code * scale[l], weighted = w * error;
            squares[l] += weighted * error;
            along[l] += weighted * x;
            if (has_offset) sum[l] += weighted;
        }
    }
    EACH_LANE (l) {
        r->squares[l] = squares[l];
        r->along[l] = along[l];
        r->sum[l] = sum[l];
    }
}

/* Regresses the errors on the decoded values y = x - e, and on a constant if there is an offset.
 * Working from the errors, which are small, keeps eight-bit codes within f32's precision. */
static inline void refit(const group *g, const residuals *r, bool has_offset, float *restrict scale,
                         float *restrict offset, float *restrict error)
{
    const float share = has_offset ? 1 / g->total : 0;
    const float sum = g->sum, squares = g->squares;
    EACH_LANE (l) {
        const float sum_y = sum - r->sum[l], mean_y = sum_y * share, mean_e = r->sum[l] * share;
        const float covariance = r->along[l] - r->squares[l] - mean_e * sum_y;
        const float variance = squares - 2 * r->along[l] + r->squares[l] - mean_y * sum_y;
        const float slope = variance > squares * 0x1p-16f ? covariance / variance : 0;
        error[l] = r->squares[l] - slope * covariance - mean_e * r->sum[l];
        scale[l] += slope * scale[l];
        offset[l] = has_offset ? offset[l] + slope * (offset[l] - mean_y) + mean_e : 0;
    }
}

/* Returns which of `count` trials has the least error, each first refitted if `adjust`. */
static int run_trials(const group *g, const code_set *codes, bool has_offset, bool adjust,
                      trials *t, int count)
{
    uint32_t best[CRIA_LANES];
    EACH_LANE (l) best[l] = UINT32_MAX;
    for (int first = 0; first < count; first += CRIA_LANES) {
        float *scale = t->scale + first, *offset = t->offset + first, error[CRIA_LANES];
        residuals r;
        if (has_offset) round_group(g, codes, scale, offset, false, true, &r);
        else if (codes->uneven) round_group(g, codes, scale, offset, true, false, &r);
        else round_group(g, codes, scale, offset, false, false, &r);
        if (!adjust)
            EACH_LANE (l) error[l] = r.squares[l];
        else if (has_offset) refit(g, &r, true, scale, offset, error);
        else refit(g, &r, false, scale, offset, error);
        /* Magnitudes sort as their bits do, and the lowest bits can carry the trial's number. */
        EACH_LANE (l) {
            const uint32_t bits = cria_float_bits(fabsf(error[l]));
            const uint32_t key = bits / MAX_TRIALS * MAX_TRIALS + (uint32_t)(first + l);
            best[l] = key < best[l] ? key : best[l];
        }
    }
    uint32_t least = UINT32_MAX;
    EACH_LANE (l) least = best[l] < least ? best[l] : least;
    return (int)(least % MAX_TRIALS);
}

static fit best_fit(const group *g, const code_set *codes, bool has_offset, trials *t, int count)
{
    const int best = run_trials(g, codes, has_offset, true, t, count);
    return (fit){t->scale[best], t->offset[best]};
}

/* Where the trials put a group's extreme weights. */
typedef struct sweep {
    float factor[MAX_TRIALS]; /* The scale is this times the peak or, with an offset, the range. */
    float below[MAX_TRIALS];  /* Steps from the least weight up to the offset. */
} sweep;

/* Without an offset, most trials put the peak near the codes' longer end. If the other end
 * differs, a quarter of them put it there. */
static sweep make_sweep(const code_set *codes, bool has_offset)
{
    sweep out = {0};
    const float span = codes->inside + codes->outside;
    const int count = codes->trials;
    const int flipped = codes->low < 0 && codes->low != -codes->high ? count / 4 : 0;
    for (int i = 0; i < count; i++) {
        if (has_offset) {
            /* A Fibonacci lattice covers the square of the two ends' places evenly. */
            const float turns = 0.618034f * (float)i + 0.5f;
            const float above = span * ((float)i + 0.5f) / (float)count - codes->inside;
            out.below[i] = span * (turns - (float)(int)turns) - codes->inside;
            out.factor[i] = 1 / (codes->high + out.below[i] + above);
        } else if (i < count - flipped) {
            const float beyond = span * (float)i / (float)(count - flipped - 1) - codes->inside;
            out.factor[i] = 1 / (codes->low < 0 ? codes->low - beyond : codes->high + beyond);
        } else {
            const float place = ((float)(count - i) - 0.5f) / (float)flipped;
            out.factor[i] = 1 / (codes->high + (span * place - codes->inside) * 0.6f);
        }
    }
    return out;
}

static float peak_of(const group *g)
{
    return copysignf(cria_greater(-g->least, g->most), g->least + g->most);
}

static fit fit_scale(const group *g, const code_set *codes, const sweep *places)
{
    const float peak = peak_of(g);
    trials t;
    for (int first = 0; first < codes->trials; first += CRIA_LANES)
        EACH_LANE (l) t.scale[first + l] = peak * places->factor[first + l];
    return best_fit(g, codes, false, &t, codes->trials);
}

/* With `from_zero`, the offset should not be positive. */
static fit fit_range(const group *g, const code_set *codes, const sweep *places, bool from_zero)
{
    const float least = from_zero ? CRIA_MIN(g->least, 0) : g->least, range = g->most - least;
    trials t;
    for (int first = 0; first < codes->trials; first += CRIA_LANES)
        EACH_LANE (l) {
            t.scale[first + l] = range * places->factor[first + l];
            t.offset[first + l] = least + t.scale[first + l] * places->below[first + l];
        }
    const fit best = best_fit(g, codes, true, &t, codes->trials);
    if (!from_zero || best.offset <= 0) return best;
    return (fit){g->most / codes->high, 0};
}

static inline void choose_digits(const float *restrict x, int size, const code_set *codes,
                                 float scale, float offset, uint8_t *restrict digit)
{
    enum { STEP = 16 };
    const float factor = inverse(scale), low = codes->low, high = codes->high;
    for (; size > 0; size -= STEP, x += STEP, digit += STEP) {
        if (!codes->uneven) {
            for (int i = 0; i < STEP; i++)
                digit[i] =
                    (uint8_t)(int)(cria_nearest_integer((x[i] - offset) * factor, low, high) - low);
            continue;
        }
        for (int i = 0; i < STEP; i++) {
            int below = 0;
#pragma GCC unroll 15
            for (int level = 0; level < 15; level++)
                below += x[i] * factor > codes->midpoint[level];
            digit[i] = (uint8_t)below;
        }
    }
}

typedef struct search {
    const cria_type_info *type;
    code_set codes, sub_scales;
    sweep code_places, sub_scale_places;
} search;

static fit fit_group(const search *s, const group *g)
{
    if (!s->type->has_offset) return fit_scale(g, &s->codes, &s->code_places);
    return fit_range(g, &s->codes, &s->code_places, s->type->form == CRIA_FORM_SUPER);
}

/* For a scale that must be a power of two. */
static fit fit_exponent(const group *g, const code_set *codes)
{
    const float peak = CRIA_MAX(fabsf(peak_of(g)), 0x1p-30f);
    const float power = cria_bits_float(cria_float_bits(peak / codes->high) & 0x7f800000);
    trials t;
    EACH_LANE (l) t.scale[l] = power * (float)(128 >> l) / 32;
    return (fit){t.scale[run_trials(g, codes, false, false, &t, CRIA_LANES)]};
}

/* Up to 256 weights of small blocks. Taking them through each step together lets the processor
 * overlap their waits. */
static void search_blocks(const search *s, const float *x, const float *w, int count,
                          cria_fitted *out)
{
    group groups[CRIA_SUPER_BLOCK / MAX_GROUP];
    fit best[CRIA_SUPER_BLOCK / MAX_GROUP];
    const bool exponent = s->type->type == CRIA_MXFP4;
    for (int i = 0; i < count; i++)
        describe(&groups[i], x + i * MAX_GROUP, w + i * MAX_GROUP, MAX_GROUP, s->type->has_offset);
    for (int i = 0; i < count; i++)
        best[i] = exponent ? fit_exponent(&groups[i], &s->codes) : fit_group(s, &groups[i]);
    for (int i = 0; i < count; i++) {
        out[i].scale = exponent ? best[i].scale : cria_round_to_f16(best[i].scale);
        out[i].offset = s->type->has_offset ? cria_round_to_f16(best[i].offset) : 0;
    }
    for (int i = 0; i < count; i++)
        choose_digits(groups[i].x, MAX_GROUP, &s->codes, out[i].scale, out[i].offset, out[i].digit);
}

/* The f16 unit in which `values` best become sub-scales. */
static float fit_unit(const search *s, const float *values, const float *weights, int count)
{
    group g;
    describe(&g, values, weights, count, false);
    return cria_round_to_f16(fit_scale(&g, &s->sub_scales, &s->sub_scale_places).scale);
}

/* Tries the sub-scales around the ideal one, each with the sub-offsets that keep the group's centre
 * nearest to where it was. */
static void choose_sub_scale(const search *s, const group *g, fit ideal, int index,
                             cria_fitted *out)
{
    const bool has_offset = s->type->has_offset;
    const float low = s->sub_scales.low, high = s->sub_scales.high;
    const int count = has_offset ? 2 * CRIA_LANES : CRIA_LANES;
    const float middle = ideal.scale * inverse(out->scale), per_offset = inverse(out->offset);
    const float centre = has_offset ? (g->sum / g->total - ideal.offset) * inverse(ideal.scale) : 0;
    float sub_scale[2 * CRIA_LANES], sub_offset[2 * CRIA_LANES];
    trials t;
    for (int first = 0; first < count; first += CRIA_LANES)
        EACH_LANE (l) {
            const int i = first + l;
            sub_scale[i] = cria_nearest_integer(middle + (float)l - 3.5f, low, high);
            t.scale[i] = out->scale * sub_scale[i];
            const float offset = ideal.offset + (ideal.scale - t.scale[i]) * centre;
            sub_offset[i] =
                cria_nearest_integer(offset * per_offset + (first ? 0.5f : -0.5f), 0, high);
            t.offset[i] = out->offset * sub_offset[i];
        }
    const int best = run_trials(g, &s->codes, has_offset, false, &t, count);
    out->sub_scale[index] = (uint8_t)(sub_scale[best] - low);
    out->sub_offset[index] = (uint8_t)sub_offset[best];
    choose_digits(g->x, g->size, &s->codes, t.scale[best], t.offset[best],
                  out->digit + index * g->size);
}

static void search_super_block(const search *s, const float *x, const float *w, cria_fitted *out)
{
    const int size = s->type->group, count = CRIA_SUPER_BLOCK / size;
    group groups[CRIA_MAX_GROUPS];
    fit ideal[CRIA_MAX_GROUPS];
    float scales[CRIA_MAX_GROUPS] = {0}, offsets[CRIA_MAX_GROUPS] = {0};
    float weights[CRIA_MAX_GROUPS] = {0};
    for (int i = 0; i < count; i++) {
        describe(&groups[i], x + i * size, w + i * size, size, true);
        ideal[i] = fit_group(s, &groups[i]);
        scales[i] = ideal[i].scale;
        offsets[i] = -ideal[i].offset;
        weights[i] = groups[i].total;
    }
    out->scale = fit_unit(s, scales, weights, count);
    out->offset = s->type->has_offset ? -fit_unit(s, offsets, weights, count) : 0;
    for (int i = 0; i < count; i++) choose_sub_scale(s, &groups[i], ideal[i], i, out);
}

void CRIA_SEARCH(rounding)(const cria_type_info *type, const cria_quantizer *quantizer,
                           const float *x, const float *importance, uint8_t *out, size_t count)
{
    search s = {type, make_code_set(&quantizer->codes, importance != NULL),
                make_code_set(&quantizer->sub_scales, importance != NULL)};
    s.code_places = make_sweep(&s.codes, type->has_offset);
    s.sub_scale_places = make_sweep(&s.sub_scales, false);
    float ones[CRIA_SUPER_BLOCK];
    cria_fill_ones(ones);
    for (size_t at = 0; at < count; at += CRIA_SUPER_BLOCK) {
        const float *w = importance ? importance + at : ones;
        const int blocks = (int)CRIA_MIN(count - at, CRIA_SUPER_BLOCK) / type->block;
        cria_fitted fitted[CRIA_SUPER_BLOCK / MAX_GROUP];
        if (type->form == CRIA_FORM_SUPER) search_super_block(&s, x + at, w, fitted);
        else search_blocks(&s, x + at, w, blocks, fitted);
        for (int i = 0; i < blocks; i++, out += type->bytes) quantizer->pack(&fitted[i], out);
    }
}
