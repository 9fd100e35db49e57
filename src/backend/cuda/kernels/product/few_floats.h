/* The kernel "few" for float matrices, where all of a sum is serial. A slice is four quads of a
 * row, which a thread only fetches, a round ahead of the chains. */
#pragma once

#include "backend/cuda/kernels/product/few.h"

typedef struct fetched_floats {
    u32 weights[TERM_QUADS][4], inputs[FLOAT_INPUTS / 4][4];
} fetched_floats;

/* `first` and `quads` count a row's quads. */
INLINE void fetch_float_weights(fetched_floats *to, const worker *w, u32 first, u32 quads)
{
    const u32 own = least(first + TERM_QUADS * w->slice, quads - TERM_QUADS);
    const u32 later = own + w->p->ahead * TERM_QUADS * w->slices;
    const quad *from =
        AT(const quad, w->row.tile + ((u64)own * GPU_TILE + w->row.line) * sizeof(quad));
    UNROLLED (u64 i = 0; i < TERM_QUADS; i++) take_quad(to->weights[i], &from[i * GPU_TILE]);
    if (own < later && later < quads)
        prefetch(w->row.tile + ((u64)later * GPU_TILE + TERM_QUADS * w->row.line) * sizeof(quad));
}

/* `count` columns of each item. Padding is -0, which meets +0 and so changes no bit. */
INLINE void fetch_float_inputs(fetched_floats *to, const worker *w, const memory *s, u32 first,
                               u32 count)
{
    const u32 n = thread() * FLOAT_INPUTS, item = n >> count_ones(count - 1);
    const u32 column = first + (n & (count - 1)), end = item < w->count ? w->p->inputs.columns : 0;
    const u32 *x = AT(const u32, s->places[least(item, w->count - 1)].input) + column;
    UNROLLED (u32 i = 0; i < FLOAT_INPUTS; i++)
        to->inputs[i / 4][i % 4] = column + i < end ? x[i] : float_bits(-0.0f);
}

/* `steps` of 16 columns. Each register is loaded for the next step as soon as it has been used. */
INLINE float chain_steps(u32 type, const quad (*weights)[THREADS], u32 at, const quad *inputs,
                         u32 steps, float total)
{
    const u32 quads = type == TYPE_F32 ? 4 : 2;
    quad w[4], x[4];
    UNROLLED (u32 i = 0; i < 4; i++) x[i] = inputs[i];
    UNROLLED (u32 i = 0; i < quads; i++) w[i] = weights[i][at];
    ROLLED (u32 step = 1; step <= steps; step++) {
        const u32 next = least(step, steps - 1);
        UNROLLED (u32 i = 0; i < 4; i++) {
            const u32 own = i * quads / 4, q = next * quads + own;
            UNROLLED (u32 j = 0; j < 4; j++)
                total =
                    fused(bits_float(x[i].at[j]),
                          type == TYPE_F32 ? bits_float(w[own].at[j])
                                           : widen_half(type, w[own].at[i % 2 * 2 + j / 2], j % 2),
                          total);
            x[i] = inputs[4 * next + i];
            if (type == TYPE_F32 || i % 2)
                w[own] = weights[q % TERM_QUADS][at + q / TERM_QUADS * GPU_TILE];
        }
    }
    return total;
}

INLINE float chain_floats(const gpu_product *p, u32 items, memory *s)
{
    const worker me = worker_of(p, items, s), *w = &me;
    const u32 type = w->p->type, shift = type == TYPE_F32 ? 2 : 3; /* From quads to columns. */
    const u32 columns = w->row.units * GPU_UNIT, count = TERM_QUADS * w->slices << shift;
    const quad *inputs = &s->inputs.floats[least(w->item, w->count - 1) * count / 4];
    fetched_floats next;
    float total = 0;
    fetch_float_weights(&next, w, 0, columns >> shift);
    await_inputs();
    barrier();
    fetch_float_inputs(&next, w, s, 0, count);
    ROLLED (u32 first = 0; first < columns; first += count) {
        UNROLLED (u32 i = 0; i < TERM_QUADS; i++) s->terms[i][thread()] = quad_of(next.weights[i]);
        UNROLLED (u32 i = 0; i < FLOAT_INPUTS / 4; i++)
            s->inputs.floats[thread() * FLOAT_INPUTS / 4 + i] = quad_of(next.inputs[i]);
        barrier();
        if (first + count < columns) {
            fetch_float_weights(&next, w, (first + count) >> shift, columns >> shift);
            fetch_float_inputs(&next, w, s, first + count, count);
        }
        const u32 steps = least(columns - first, count) / 16, at = first_term(w);
        if (w->item < w->count)
            total = type == TYPE_F32   ? chain_steps(TYPE_F32, s->terms, at, inputs, steps, total)
                    : type == TYPE_F16 ? chain_steps(TYPE_F16, s->terms, at, inputs, steps, total)
                                       : chain_steps(TYPE_BF16, s->terms, at, inputs, steps, total);
        barrier();
    }
    return total;
}
