/* The row jobs that sum along pieces of a row: norms and dots.
 *
 * A piece's 16 virtual lanes are chains, which only half a warp can work on. So a team of half
 * warps takes a piece: each fetches a run of it into shared memory, and the first sums them all. A
 * piece that is longer than all the group's runs takes several turns. */
#pragma once

#include "backend/cuda/kernels/jobs/worker.h"

enum { HALVES = ROW_THREADS / SUM_LANES, HELD = 8 /* By each thread. */ };

typedef struct sums_memory {
    four_floats held[2][ROW_THREADS];
    float totals[HALVES];
} sums_memory;

/* What a thread holds: eight values, eight to be squared, or four and the four they multiply. */
typedef enum summing { VALUES, SQUARES, PRODUCTS } summing;

/* Sizes are powers of two, since a division would take as long as a short sum. */
typedef struct team {
    u32 run, turn;     /* The values that a half warp takes, and that all the team's do. */
    u32 number, count; /* Of teams. */
    u32 lowest;        /* The first team whose threads keep step with this one's. */
    u32 own;           /* Where in a turn this thread's values start. */
} team;

INLINE bool within_warp(team t)
{
    return t.turn <= 2 * t.run;
}

INLINE team form_team(worker w, u32 values, u32 held)
{
    const u32 run = held * SUM_LANES;
    u32 shift = 0;
    UNROLLED (u32 size = 1; size < HALVES; size *= 2) shift += values > size * run;
    const u32 half = (shift > 1 ? thread() : w.id) / SUM_LANES; /* Its threads are neighbours. */
    team t = {run, run << shift, half >> shift, (u32)HALVES >> shift};
    t.lowest = within_warp(t) ? (half & ~1u) >> shift : 0;
    t.own = (half * run & (t.turn - 1)) + lane() % SUM_LANES;
    return t;
}

INLINE void meet(team t)
{
    if (within_warp(t)) warp_barrier();
    else barrier();
}

INLINE void read_run(four_floats to[2], const sums_memory *s, u32 run)
{
    UNROLLED (int i = 0; i < 2; i++) to[i] = s->held[i][thread() + run * SUM_LANES];
}

INLINE float add_run(float sum, const four_floats held[2], summing what)
{
    UNROLLED (int i = 0; i < (what == PRODUCTS ? HELD / 2 : HELD); i++) {
        const float x = held[i / 4].at[i % 4];
        sum = what == VALUES ? sum + x : fused(x, what == SQUARES ? x : held[1].at[i], sum);
    }
    return sum;
}

/* Adds the turn that starts at `at`, of a piece of `values`, to the first half warp's sums. */
INLINE float add_turn(float sum, team t, sums_memory *s, const float x[HELD], summing what, u32 at,
                      u32 values)
{
    const u32 last = (least(values - at, t.turn) - 1) / t.run;
    if (at > 0) meet(t);
    UNROLLED (int i = 0; i < 2; i++) {
        const four_floats held = {{x[4 * i], x[4 * i + 1], x[4 * i + 2], x[4 * i + 3]}};
        s->held[i][thread()] = held;
    }
    meet(t);
    if (t.own >= SUM_LANES) return sum;
    four_floats even[2], odd[2];
    read_run(even, s, 0);
    ROLLED (u32 run = 0; run < last; run += 2) {
        read_run(odd, s, run + 1);
        sum = add_run(sum, even, what);
        read_run(even, s, least(run + 2, last));
        sum = add_run(sum, odd, what);
    }
    return last % 2 ? sum : add_run(sum, even, what);
}

INLINE float team_total(team t, sums_memory *s, float sum)
{
    sum = total_of_lanes(sum);
    if (t.own == 0 && !within_warp(t)) s->totals[t.number] = sum;
    meet(t);
    return within_warp(t) ? shuffle_float(sum, t.turn == t.run ? lane() : 0) : s->totals[t.number];
}

INLINE void dot_job(const gpu_dot_arguments *a, worker w, sums_memory *s)
{
    const u32 size = a->x.width / a->y.width, filled = (size + SUM_LANES - 1) & ~(SUM_LANES - 1u);
    const team t = form_team(w, size, HELD / 2);
    ROLLED (u32 first = 0; first + t.lowest < a->y.width; first += t.count) {
        const u32 piece = first + t.number;
        const bool works = piece < a->y.width;
        float sum = 0;
        ROLLED (u32 at = 0; at < size; at += t.turn) {
            const u32 own = at + t.own, from = piece * size + own;
            const int left = works ? (int)(size - own) : 0;
            float x[HELD];
            load_spaced(x, HELD / 2, floats_from(a->x, w.row, from), SUM_LANES, left);
            load_spaced(x + HELD / 2, HELD / 2, floats_from(a->other, w.row, from), SUM_LANES,
                        left);
            /* Where the CPU adds nothing, a sum of -0 must stay so. */
            UNROLLED (u32 j = 0; j < HELD / 2; j++)
                if (own + j * SUM_LANES >= filled) x[j] = -0.0f;
            sum = add_turn(sum, t, s, x, PRODUCTS, at, size);
        }
        sum = team_total(t, s, sum);
        if (works && t.own == 0) floats_of(a->y, w.row)[piece] = sum;
    }
}

/* One thread's share of a group of a norm. */
typedef struct norm_share {
    u32 row, first, first_weight; /* Where its values start. */
    int left;                     /* In the group, from there on. */
    float mean;
    float values[HELD], weights[HELD]; /* Of the latest turn. */
} norm_share;

INLINE void load_weights(norm_share *n, u64 vector, u32 at)
{
    load_spaced(n->weights, HELD, AT(const float, vector + (n->first_weight + at) * sizeof(float)),
                SUM_LANES, vector ? n->left - (int)at : 0);
}

INLINE void fetch_turn(norm_share *n, const gpu_norm_arguments *a, u32 at)
{
    const int left = n->left - (int)at;
    load_spaced(n->values, HELD, floats_from(a->x, n->row, n->first + at), SUM_LANES, left);
    load_weights(n, a->weight, at);
    UNROLLED (int j = 0; j < HELD; j++)
        if (j * SUM_LANES < left) n->values[j] -= n->mean;
}

INLINE float sum_group(norm_share *n, const gpu_norm_arguments *a, team t, sums_memory *s,
                       summing what)
{
    float sum = 0;
    ROLLED (u32 at = 0; at < a->group; at += t.turn) {
        fetch_turn(n, a, at);
        sum = add_turn(sum, t, s, n->values, what, at, a->group);
    }
    return team_total(t, s, sum);
}

/* The last turn is still at hand, so this goes backwards. */
INLINE void scale_group(norm_share *n, const gpu_norm_arguments *a, team t, float factor)
{
    ROLLED (u32 at = (a->group - 1) & ~(t.turn - 1);; fetch_turn(n, a, at -= t.turn)) {
        float *y = floats_from(a->y, n->row, n->first + at);
        UNROLLED (int j = 0; j < HELD; j++) n->values[j] *= factor;
        if (a->weight)
            UNROLLED (int j = 0; j < HELD; j++) n->values[j] *= n->weights[j];
        if (a->bias) {
            load_weights(n, a->bias, at);
            UNROLLED (int j = 0; j < HELD; j++) n->values[j] += n->weights[j];
        }
        UNROLLED (int j = 0; j < HELD; j++)
            if (j * SUM_LANES < n->left - (int)at) y[j * SUM_LANES] = n->values[j];
        if (at == 0) break;
    }
}

INLINE void norm_job(const gpu_norm_arguments *a, worker w, sums_memory *s)
{
    const team t = form_team(w, a->group, HELD);
    ROLLED (u32 first = 0; (first + t.lowest) * a->group < a->y.width; first += t.count) {
        const u32 start = (first + t.number) * a->group;
        norm_share n = {w.row, start + t.own, t.own,
                        start < a->y.width ? (int)(a->group - t.own) : 0};
        if (a->weight_size > a->group) n.first_weight += start % a->weight_size;
        if (a->kind == CRIA_NORM_LAYER) n.mean = sum_group(&n, a, t, s, VALUES) / (float)a->group;
        float squares = sum_group(&n, a, t, s, SQUARES);
        if (a->kind != CRIA_NORM_L2) squares /= (float)a->group;
        scale_group(&n, a, t, 1 / square_root(squares + a->epsilon));
    }
}
