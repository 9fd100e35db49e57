/* What all of attention's kernels share: which queries a group has, which rows those see, and what
 * becomes of a segment's result. records/attention.h describes the grid.
 *
 * A group has a thread for each row of a segment. Its warps multiply blocks of 32 rows by a unit:
 * first each its own quarter of the keys, and then each its own units of all the values. */
#pragma once

#include "backend/cuda/kernels/attention/shapes.h"
#include "backend/cuda/kernels/state/read.h"

enum { THREADS = GPU_SEGMENT, WARPS = THREADS / 32 };

typedef gpu_attention_arguments arguments;

typedef struct range {
    u32 begin, end;
} range;

/* Query q is head `head` + q % `heads` of row `row` + q / `heads`. */
typedef struct tile {
    u32 row, head, heads, queries;
    gpu_row token; /* The first. */
    range seen[2]; /* Of each source, the rows that any token sees, or a selection's ranks. */
    u32 second, segments; /* The number of the second source's first segment, and of all. */
    bool split;           /* Its segments leave pieces. */
    bool folds;           /* This group was the last to finish. */
} tile;

typedef struct segment {
    const gpu_source *source;
    u32 second; /* Whether that is the second. */
    u32 number, first;
    range lines; /* Those that any token sees. */
} segment;

/* In shared memory. One that pads the tile sees nothing, and has nowhere to go. */
typedef struct query {
    u64 to; /* Its output, or its first piece. */
    range seen[2];
    mass whole;
    folding how;  /* For the latest segment, */
    float factor; /* and what then scales the whole. */
    float unit;   /* Of its scores, in a kernel that has scaled it. */
} query;

INLINE u32 own_warp(void)
{
    return uniform(warp());
}

INLINE u32 sum_through_lane(u32 x)
{
    UNROLLED (u32 step = 1; step < 32; step *= 2) {
        const u32 below = shuffle(x, (lane() - step) % 32);
        if (lane() >= step) x += below;
    }
    return x;
}

/* Each span starts a new tile. */
INLINE range find_tokens(const arguments *a, u32 number)
{
    const u32 size = a->tile_tokens;
    if (size == 1) return (range){a->first_row + number, a->first_row + number + 1};
    ROLLED (u32 i = lane();; i += 32) {
        const gpu_span *span = AT(const gpu_span, a->spans) + least(i, a->n_spans - 1);
        const u32 row = a->early ? span->early : span->late;
        const u32 count = a->early ? span->split : span->count - span->split;
        const u32 own = (count + size - 1) / size, through = sum_through_lane(own);
        const u32 found = count_ones(lanes_where(through <= number));
        if (found < 32) {
            const u32 begin = shuffle(row + (number - (through - own)) * size, found);
            return (range){begin, least(begin + size, shuffle(row + count, found))};
        }
        number -= shuffle(through, 31);
    }
}

/* Up to the first -1. A warp probes 32 places at a time. */
INLINE u32 count_listed(const u32 *list, u32 width)
{
    u32 count = 0;
    ROLLED (u32 unknown = width; unknown > 0;) {
        const u32 step = (unknown + 31) / 32, probe = count + (lane() + 1) * step - 1;
        const u32 listed = count_ones(lanes_where(probe < width && (int)list[probe] >= 0));
        count += listed * step;
        unknown = listed == 32 ? 0 : step - 1;
    }
    return count;
}

INLINE range visible(const gpu_source *source, u32 position)
{
    const u32 end = source->keys.units ? divided(position + 1, source->keys.rows.stride) : 0;
    return (range){source->window ? end - least(source->window, end) : 0, end};
}

INLINE u32 count_segments(range rows)
{
    return (rows.end + GPU_SEGMENT - 1) / GPU_SEGMENT - rows.begin / GPU_SEGMENT;
}

/* The batch's tables are older than the kernel before, so only a selection has to be awaited. Late
 * tokens have the most to do, and start first. */
INLINE tile describe_tile(const arguments *a)
{
    const u32 shares = (a->group + a->tile_heads - 1) / a->tile_heads;
    const u32 head = group_x() % shares * a->tile_heads;
    const range tokens = find_tokens(a, a->last_tokens - group_x() / shares);
    tile t = {tokens.begin, group_y() * a->group + head, least(a->tile_heads, a->group - head)};
    t.token = AT(const gpu_row, a->rows)[t.row];
    const u32 position = t.token.position, count = tokens.end - tokens.begin;
    t.queries = count * t.heads;
    UNROLLED (u32 i = 0; i < 2; i++) {
        const gpu_source *source = &a->sources[i];
        t.seen[i] =
            (range){visible(source, position).begin, visible(source, position + count - 1).end};
        if (!source->selection.address) continue;
        await_inputs();
        t.seen[i] =
            (range){0, count_listed(words_of(source->selection, t.row), source->selection.width)};
    }
    t.second = count_segments(t.seen[0]);
    t.segments = t.second + count_segments(t.seen[1]);
    t.split = a->pieces && t.segments > 1;
    return t;
}

/* In shared memory it takes no registers, and a compiler sees that all threads agree on it. */
INLINE void find_tile(const arguments *a, tile *t)
{
    if (own_warp() == 0) {
        const tile found = describe_tile(a);
        if (lane() == 0) *t = found;
    }
    barrier();
}

/* The number after the last of a tile's segments in this wave. */
INLINE u32 end_of_wave(const arguments *a, const tile *t)
{
    return least(uniform(t->segments), a->first + a->count);
}

INLINE u32 value_units(const arguments *a)
{
    return (a->value_size + GPU_UNIT - 1) / GPU_UNIT;
}

/* Among all the queries of the launch. */
INLINE u32 index_of(const arguments *a, const tile *t, u32 q)
{
    return (t->row - a->first_row + q / t->heads) * a->heads + t->head + q % t->heads;
}

INLINE u64 output_of(const arguments *a, const tile *t, u32 q)
{
    return row_address(a->y, t->row + q / t->heads) +
           (u64)(t->head + q % t->heads) * a->value_size * sizeof(float);
}

INLINE float gated(const arguments *a, const tile *t, u32 q, u32 column, float y)
{
    if (!a->gate.address) return y;
    const u32 head = t->head + q % t->heads;
    const float *gate = AT(const float, row_address(a->gate, t->row + q / t->heads));
    return y * gate[a->gate.width == a->heads ? head : head * a->value_size + column];
}

INLINE u64 pieces_of(const arguments *a, const tile *t, u32 q)
{
    return a->pieces + index_of(a, t, q) * value_units(a) * a->count * GPU_UNIT * sizeof(float);
}

INLINE mass mass_of_sink(const arguments *a, const tile *t, u32 q)
{
    if (!a->sinks) return (mass){MINUS_INFINITY, 0};
    return (mass){AT(const float, a->sinks)[t->head + q % t->heads], 1};
}

INLINE segment find_segment(const arguments *a, const tile *t, u32 number)
{
    const u32 second = uniform(number >= t->second);
    const u32 begin = uniform(t->seen[second].begin), end = uniform(t->seen[second].end);
    const u32 first =
        (begin / GPU_SEGMENT + number - (second ? uniform(t->second) : 0)) * GPU_SEGMENT;
    return (segment){&a->sources[second],
                     second,
                     number,
                     first,
                     {most(begin, first) - first, least(end - first, GPU_SEGMENT)}};
}

/* The row at this thread's line. A line that no token sees repeats one that is seen. */
INLINE u32 own_row(const tile *t, const segment *g)
{
    const u32 row = g->first + most(g->lines.begin, least(thread(), g->lines.end - 1));
    return g->source->selection.address ? words_of(g->source->selection, t->row)[row] : row;
}

INLINE place own_place(const tile *t, const gpu_state *state, u32 row)
{
    return place_of(&state->rows, &t->token, group_y(), row);
}

INLINE void prefetch_in_turn(const arguments *a, const gpu_state *state, place row)
{
    if (a->prefetch == GPU_PREFETCH_IN_TURN) prefetch_row(state, row);
}

/* The lines of a segment that a query sees. Line i is one if i - begin < end - begin, unsigned. */
INLINE range lines_seen(const segment *g, const query *q)
{
    const range seen = q->seen[g->second];
    return (range){seen.begin - g->first, seen.end - g->first};
}

INLINE bool holds(range lines, u32 line)
{
    return line - lines.begin < lines.end - lines.begin;
}

/* Whether some of the tile's queries do not see some of the 32 lines from `line` on. */
INLINE bool is_masked(const tile *t, const segment *g, const query *queries, u32 line)
{
    return !holds(lines_seen(g, &queries[t->queries - 1]), line) ||
           !holds(lines_seen(g, queries), line + 31);
}

/* Whether this warp has any keys to multiply. */
INLINE bool has_keys(const segment *g)
{
    return own_warp() >= g->lines.begin / 32 && 32 * own_warp() < g->lines.end;
}

/* Awaits the inputs. Returns whether the group has segments, and if so describes `count` queries,
 * which are ready after a barrier. */
INLINE bool start_tile(const arguments *a, const tile *t, query *queries, u32 count)
{
    const u32 number = a->first + group_z(), q = thread();
    if (a->prefetch == GPU_PREFETCH_AT_ONCE && number < t->segments) {
        const segment g = find_segment(a, t, number);
        const u32 row = own_row(t, &g);
        prefetch_row(&g.source->keys, own_place(t, &g.source->keys, row));
        prefetch_row(&g.source->values, own_place(t, &g.source->values, row));
    }
    await_inputs();
    if (number == 0 && t->segments == 0 && q < t->queries)
        ROLLED (u32 i = 0; i < a->value_size; i++)
            AT(float, output_of(a, t, q))[i] = gated(a, t, q, i, 0);
    if (number >= t->segments) return false;
    if (q >= count) return true;
    const bool real = q < t->queries;
    queries[q].whole = mass_of_sink(a, t, q);
    queries[q].to = !real ? 0 : t->split ? pieces_of(a, t, q) : output_of(a, t, q);
    UNROLLED (u32 i = 0; i < 2; i++) {
        range seen = visible(&a->sources[i], t->token.position + q / t->heads);
        if (a->sources[i].selection.address) seen = t->seen[i];
        queries[q].seen[i] = (range){seen.begin, real ? seen.end : seen.begin};
    }
    return true;
}

/* A part whose sum is 0 was not seen. Its values are +0, and leave even a -0 as it is. */
INLINE folding fold_if_seen(mass *whole, mass part)
{
    return part.sum != 0 ? fold_mass(whole, part) : (folding){false, -0.0f};
}

INLINE float final_factor(mass whole)
{
    return whole.sum != 0 ? 1 / whole.sum : 1;
}

/* Thread q does this for query q and each segment. A piece replaces what came before it. */
INLINE void take_mass(const arguments *a, const tile *t, const segment *g, query *q, mass part)
{
    if (t->split && q->to)
        AT(mass, a->masses)[index_of(a, t, thread()) * a->count + g->number - a->first] = part;
    q->how = t->split ? (folding){true, 0} : fold_if_seen(&q->whole, part);
    q->factor = !t->split && g->number + 1 == t->segments ? final_factor(q->whole) : 1;
}

/* Where a column of a unit of a query's result goes. */
INLINE float *destination(const arguments *a, const tile *t, const segment *g, const query *q,
                          u32 unit, u32 column)
{
    const u32 units = t->split ? unit * a->count + g->number - a->first : unit;
    return AT(float, q->to + (units * GPU_UNIT + column) * sizeof(float));
}
