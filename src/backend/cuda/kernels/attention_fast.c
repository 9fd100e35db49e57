/* Attention on the matrix units, for caches of f16 or of codes. Queries, weights and decoded rows
 * are rounded to f16, and all sums are in f32.
 *
 * The kernels differ only in how many queries they take, and where the whole is kept. A query meets
 * the same instructions in the same order in each, so its bits do not depend on the batch. */
#include "backend/cuda/kernels/attention/fold.h"
#include "backend/cuda/kernels/attention/weights.h"

typedef struct __attribute__((aligned(8))) pair {
    float at[2];
} pair;

/* Adds some lines of the warp's block for the lane's query h, whose weights start at `weights`. */
INLINE void add_lines(const board *s, const quad *weights, range lines, u32 h, float sums[16])
{
    ROLLED (u32 line = lines.begin; line < lines.end; line++) {
        const u32 *values =
            (const u32 *)(s->blocks[warp()] + line % 32) + word_of(own_first(VALUES), BLOCK_PITCH);
        const float weight =
            from_f16(((const uint16_t *)(weights + line / 8 * s->count))[line % 8]);
        EACH_VALUE (1) {
            const float x =
                from_f16(values[word_of(offset_of(i, VALUES), BLOCK_PITCH)] >> i % 2 * 16);
            sums[result_of(h, i, VALUES)] = fused(weight, x, sums[result_of(h, i, VALUES)]);
        }
    }
}

/* A weight of 0 does not hide a row: not its NaN, and on RDNA3 not even its sign. So a query takes
 * the matrix units' result only for a step of 16 lines that it sees whole, and adds those of any
 * other step one by one. */
INLINE void add_masked_step(const segment *g, const board *s, u32 first, u32 tiles, u32 line,
                            float sums[MOST_TILES][16])
{
    const query *queries = s->queries + (first + own_query());
    const quad *weights = s->weights + first;
    u32 x[2][FRAGMENT];
    load_block(x, s->blocks[warp()], line / 16 % 2, VALUES);
    UNROLLED (u32 m = 0; m < tiles; m++) {
        float whole[16];
        UNROLLED (u32 i = 0; i < 16; i++) whole[i] = sums[m][i];
        multiply_step(whole, weights + line / 8 * s->count + 16 * m, s->count, x);
        UNROLLED (u32 h = 0, q = 16 * m; h < LANE_QUERIES; h++, q += 8) {
            const range seen = queries[q].seen[g->second];
            range lines = {most(seen.begin, g->first + line) - g->first,
                           least(most(seen.end, g->first) - g->first, line + 16)};
            const bool all = lines.begin + 16 == lines.end;
            EACH_VALUE (1)
                if (all) sums[m][result_of(h, i, VALUES)] = whole[result_of(h, i, VALUES)];
            if (all) lines.end = 0;
            add_lines(s, weights + own_query() + q, lines, h, sums[m]);
        }
    }
}

INLINE void fold_tiles(const query *queries, u32 tiles, float (*whole)[16], float (*part)[16])
{
    EACH_QUERY (tiles) {
        const folding how = queries[q].how;
        EACH_VALUE (1) {
            const u32 r = result_of(h, i, VALUES);
            whole[m][r] = fold(how, whole[m][r], part[m][r]);
        }
    }
}

/* Stores a unit of the whole, or else reads what was stored of it. */
INLINE void move_whole(const arguments *a, const tile *t, const segment *g, const query *queries,
                       u32 tiles, u32 unit, float (*whole)[16], bool stores)
{
    const int width =
        (int)(t->split ? GPU_UNIT : a->value_size - unit * GPU_UNIT) - (int)own_first(VALUES);
    EACH_QUERY (tiles) {
        const query own = queries[q];
        pair *pairs = (pair *)destination(a, t, g, &own, unit, own_first(VALUES));
        EACH_VALUE (2) {
            float *low = &whole[m][result_of(h, i, VALUES)],
                  *high = &whole[m][result_of(h, i + 1, VALUES)];
            pair *at = &pairs[offset_of(i, VALUES) / 2];
            if (!own.to || (int)offset_of(i, VALUES) >= width) continue;
            if (stores) *at = (pair){{*low * own.factor, *high * own.factor}};
            else *low = at->at[0], *high = at->at[1];
        }
    }
}

/* `next` has this warp's first block on its way. */
INLINE void add_values(const arguments *a, const tile *t, const segment *g, const board *s,
                       fetched *next, float kept[MOST_KEPT][16])
{
    const gpu_state *values = &g->source->values;
    const u32 tiles = s->count / 16 / s->teams, first = own_warp() % s->teams * 16 * tiles;
    const u32 begin = g->lines.begin / 32, end = (g->lines.end + 31) / 32, step = WARPS / s->teams;
    const query *queries = s->queries + (first + own_query());

    /* Two masks, since where a compiler sees an `else` it keeps the sums twice. */
    const bool own = is_masked(t, g, s->queries, 32 * lane());
    const u32 masked = lanes_where(own), plain = lanes_where(!own);
    ROLLED (u32 unit = own_warp() / s->teams; unit < value_units(a); unit += step) {
        float sums[MOST_TILES][16] = {{0}};
        ROLLED (u32 quarter = begin; quarter < end; quarter++) {
            decode_to_f16(next, values);
            stage_block(s, next);
            const bool wraps = quarter + 1 == end;
            if (!wraps || (s->kept != 1 && unit + step < value_units(a)))
                fetch(next, values, s->values[32 * (wraps ? begin : quarter + 1) + lane()],
                      wraps ? unit + step : unit, false);
            warp_barrier();
            if (plain >> quarter & 1)
                multiply(sums, tiles, s->weights + 4 * quarter * s->count + first, s->count,
                         s->blocks[warp()], VALUES);
            ROLLED (u32 i = 0; i < 2 * (masked >> quarter & 1); i++)
                add_masked_step(g, s, first, tiles, 32 * quarter + 16 * i, sums);
        }
        /* From a plain comparison, a compiler makes an index into `kept`, which registers lack. */
        UNROLLED (u32 k = 0; k < s->kept; k++)
            if (s->kept == 1 || 1u << unit / step & 1u << k)
                fold_tiles(queries, tiles, kept + k * tiles, sums);
        if (s->kept == 1) break;
        if (s->kept) continue;
        float whole[1][16] = {{0}};
        if (!t->split && g->number) move_whole(a, t, g, queries, 1, unit, whole, false);
        fold_tiles(queries, 1, whole, sums);
        move_whole(a, t, g, queries, 1, unit, whole, true);
    }
    UNROLLED (u32 k = 0, unit = own_warp() / s->teams; k < s->kept; k++, unit += step)
        if (unit < value_units(a) && (t->split || g->number + 1 == t->segments))
            move_whole(a, t, g, queries, tiles, unit, kept + k * tiles, true);
}

INLINE void attend(const arguments *a, const board *s, tile *t)
{
    find_tile(a, t);
    if (!start_tile(a, t, s->queries, s->count)) return;
    stage_queries(a, t, s);
    barrier();
    float kept[MOST_KEPT][16] = {{0}};
    ROLLED (u32 number = a->first + group_z(); number < end_of_wave(a, t); number += a->sharers) {
        const segment g = find_segment(a, t, number);
        const gpu_state *keys = &g.source->keys, *values = &g.source->values;
        const u32 row = own_row(t, &g);
        const place key = own_place(t, keys, row), value = own_place(t, values, row);
        if (!s->kept) prefetch_in_turn(a, keys, key);
        float scores[MOST_TILES][16] = {{0}};
        score(t, &g, s, key, scores);
        if (!s->kept) prefetch_in_turn(a, values, value);
        barrier();
        s->values[thread()] = value;
        weigh(s, scores);
        barrier();
        fetched next = {{0}};
        if (own_warp() / s->teams < value_units(a))
            fetch(&next, values, s->values[g.lines.begin / 32 * 32 + lane()], own_warp() / s->teams,
                  false);
        if (thread() < s->count) take_mass(a, t, &g, &s->queries[thread()], mass_of(s, thread()));
        barrier();
        add_values(a, t, &g, s, &next, kept);
    }
    gate_if_whole(a, t);
    if (!s->kept) fold_if_last(a, t);
}

#if defined SM && SM < 80
#define RESIDENT(count, resident) ((count) > 16 ? 2 : (resident)) /* It needs more registers. */
#else
#define RESIDENT(count, resident) (resident)
#endif

#define FAST_ATTENTION(name, count, key_size, value_size, resident)                                \
    typedef struct name##_memory {                                                                 \
        quad scaled[(key_size) / 8 * (count)], weights[GPU_SEGMENT / 8 * (count)];                 \
        quad peaks[count];                                                                         \
        block blocks[WARPS];                                                                       \
        place values[GPU_SEGMENT];                                                                 \
        query queries[count];                                                                      \
        tile own;                                                                                  \
    } name##_memory;                                                                               \
    KERNEL(name, THREADS, RESIDENT(count, resident), arguments, name##_memory)                     \
    {                                                                                              \
        const u32 teams = (value_size) > 64 ? 1 : 2;                                               \
        const u32 kept = (count) > 16 ? (value_size) / GPU_UNIT * teams / WARPS : 0;               \
        const board b = {count,      teams,    kept,      s->queries, s->scaled,                   \
                         s->weights, s->peaks, s->blocks, s->values};                              \
        attend(a, &b, &s->own);                                                                    \
    }

GPU_FAST_ATTENTION(FAST_ATTENTION)
