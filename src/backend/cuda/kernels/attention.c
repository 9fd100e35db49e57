/* Attention with the CPU's bits, for any shape and cache type, and the fold that all kinds share.
 */
#include "backend/cuda/kernels/attention/dots.h"
#include "backend/cuda/kernels/attention/fold.h"

typedef struct board {
    block blocks[WARPS];
    place values[GPU_SEGMENT];
    query queries[GPU_EXACT_MANY];
    mass masses[GPU_EXACT_MANY];
    u32 starts[GPU_EXACT_MANY];
    tile own;
} board;

/* Half a warp turns a query's scores into weights, with -1 for a row that it does not see. */
INLINE mass weigh(quad *scores, range seen, float scale)
{
    enum { EACH = GPU_SEGMENT / SUM_LANES };
    const u32 own = lane() % SUM_LANES;
    float logits[EACH], max = MINUS_INFINITY, sum = 0;
    UNROLLED (u32 i = 0, at = own; i < EACH; i++, at += SUM_LANES) {
        logits[i] = holds(seen, at) ? float_in(scores, at) * scale : MINUS_INFINITY;
        max = larger(logits[i], max);
    }
    max = largest_of_lanes(max, SUM_LANES);
    UNROLLED (u32 i = 0, at = own; i < EACH; i++, at += SUM_LANES) {
        const float weight = exponential(logits[i] - max);
        if (holds(seen, at)) sum += weight;
        put_float(scores, at, holds(seen, at) ? weight : -1);
    }
    return (mass){max, total_of_lanes(sum)};
}

/* Unless the tile is split, the whole so far is in the output, whose size has no limit. */
INLINE void deliver(const arguments *a, const tile *t, const segment *g, const query *q, u32 unit,
                    const float x[4])
{
    if (!q->to) return;
    const u32 first = lane() % 8 * 4, width = a->value_size - unit * GPU_UNIT;
    float *to = destination(a, t, g, q, unit, first), y[4];
    if (t->split) {
        *(quad *)to = as_quad(x);
        return;
    }
    UNROLLED (u32 j = 0; j < 4; j++) y[j] = g->number && first + j < width ? to[j] : 0;
    UNROLLED (u32 j = 0; j < 4; j++)
        if (first + j < width) to[j] = fold(q->how, y[j], x[j]) * q->factor;
}

/* `next` has this warp's first block on its way. */
INLINE void add_values(const arguments *a, const tile *t, const segment *g, board *s, line *weights,
                       u32 count, fetched *next)
{
    const gpu_state *values = &g->source->values;
    const u32 begin = g->lines.begin / 32, end = (g->lines.end + 31) / 32;
    const u32 masked = lanes_where(is_masked(t, g, s->queries, 32 * lane()));
    ROLLED (u32 unit = own_warp(); unit < value_units(a); unit += WARPS) {
        float sums[LANE_LINES][4] = {{0}};
        ROLLED (u32 quarter = begin; quarter < end; quarter++) {
            float x[GPU_UNIT];
            decode_floats(x, next, values);
            warp_barrier();
            UNROLLED (u32 i = 0; i < 8; i++) s->blocks[warp()][lane()][i] = as_quad(x + 4 * i);
            const bool wraps = quarter + 1 == end;
            if (!wraps || unit + WARPS < value_units(a))
                fetch(next, values, s->values[32 * (wraps ? begin : quarter + 1) + lane()],
                      wraps ? unit + WARPS : unit, true);
            warp_barrier();
            if (masked >> quarter & 1)
                multiply(sums, weights, count, quarter, s->blocks[warp()], true);
            else multiply(sums, weights, count, quarter, s->blocks[warp()], false);
        }
        UNROLLED (u32 i = 0; i < count / 4; i++)
            deliver(a, t, g, &s->queries[own_line(i)], unit, sums[i]);
    }
}

/* `count` is a constant: the number of `lines`. */
INLINE void attend(const arguments *a, board *s, line *lines, u32 count)
{
    tile *t = &s->own;
    find_tile(a, t);
    if (!start_tile(a, t, s->queries, count)) return;
    const query_list queries = {row_address(a->queries, t->row), s->starts, t->queries};
    if (thread() < count)
        s->starts[thread()] = thread() / t->heads * a->queries.stride +
                              (t->head + thread() % t->heads) * a->sources[0].keys.rows.width;
    barrier();
    ROLLED (u32 number = a->first + group_z(); number < end_of_wave(a, t); number += a->sharers) {
        const segment g = find_segment(a, t, number);
        const gpu_state *keys = &g.source->keys, *values = &g.source->values;
        const u32 row = own_row(t, &g);
        const place key = own_place(t, keys, row), value = own_place(t, values, row);
        prefetch_in_turn(a, keys, key);
        score(lines, count, s->blocks[warp()], queries, keys, key, has_keys(&g));
        prefetch_in_turn(a, values, value);
        s->values[thread()] = value;
        ROLLED (u32 q = thread() / SUM_LANES; q < count; q += THREADS / SUM_LANES) {
            const mass part = weigh(lines[q], lines_seen(&g, &s->queries[q]), a->scale);
            if (lane() % SUM_LANES == 0) s->masses[q] = part;
        }
        barrier();
        fetched next = {{0}};
        if (own_warp() < value_units(a))
            fetch(&next, values, s->values[g.lines.begin / 32 * 32 + lane()], own_warp(), true);
        if (thread() < count) take_mass(a, t, &g, &s->queries[thread()], s->masses[thread()]);
        barrier();
        add_values(a, t, &g, s, lines, count, &next);
    }
    gate_if_whole(a, t);
    if (count == GPU_EXACT_FEW) fold_if_last(a, t);
}

#define EXACT_ATTENTION(name, count, resident)                                                     \
    typedef struct name##_memory {                                                                 \
        board common;                                                                              \
        line lines[count];                                                                         \
    } name##_memory;                                                                               \
    KERNEL(name, THREADS, resident, arguments, name##_memory)                                      \
    {                                                                                              \
        attend(a, &s->common, s->lines, count);                                                    \
    }

EXACT_ATTENTION(attention_few, GPU_EXACT_FEW, 4)
EXACT_ATTENTION(attention_many, GPU_EXACT_MANY, 3)

KERNEL(attention_fold, THREADS, 4, arguments, tile)
{
    const tile *t = s;
    find_tile(a, s);
    const u32 task = group_z() * WARPS + own_warp(), q = task / value_units(a);
    await_inputs();
    if (t->split && a->first < t->segments && q < t->queries)
        fold_units(a, t, q, task % value_units(a), 1);
}
