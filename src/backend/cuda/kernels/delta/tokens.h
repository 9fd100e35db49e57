/* What the delta net does before and after its recurrence (cpu/op/delta.c). */
#pragma once

#include "backend/cuda/kernels/common/spans.h"

#define UNIT_EPSILON 1e-6f
#define SMALLEST_DECAY 0x1p-40f

enum {
    HELD = 8,
    STRETCH = HELD * SUM_LANES
}; /* Values that a thread loads at once; half a warp. */

/* A prepared token is a slot of shared memory: these four lines, each a value per row of the
 * matrix, then a value per column of the group, and then the strength. */
enum { KEY, DECAY, QUERY, DECAYED_KEY, LINES };

typedef struct shape {
    u32 rows, columns;
    u32 line, slot; /* Floats in each. */
} shape;

INLINE shape shape_of(u32 rows, u32 columns)
{
    const u32 line = (rows + 3) / 4 * 4;
    const shape made = {rows, columns, line, LINES * line + columns + 4};
    return made;
}

/* Copies the thread's share of the query and the key, and sums their squares. A decay is taken as
 * far as its function. */
INLINE void fetch_lines(const gpu_delta_arguments *a, shape z, u32 row, u32 rows, float *slot,
                        float squares[2])
{
    const u32 head = group_y(), each = a->decay.width / a->heads;
    ROLLED (u32 at = lane() % SUM_LANES; at < rows; at += STRETCH) {
        const u32 own = head % a->key_heads * z.rows + at,
                  decay = head * each + (each > 1 ? at : 0);
        const int left = (int)(rows - at), decays = each > 1 ? left : 1;
        float queries[HELD], keys[HELD], logits[HELD], biases[HELD], rates[HELD];
        load_spaced(queries, HELD, floats_from(a->query, row, own), SUM_LANES, left);
        load_spaced(keys, HELD, floats_from(a->key, row, own), SUM_LANES, left);
        load_spaced(logits, HELD, floats_from(a->decay, row, decay), SUM_LANES, decays);
        load_spaced(biases, HELD, AT(const float, a->decay_bias + decay * sizeof(float)), SUM_LANES,
                    decays);
        load_spaced(rates, HELD, AT(const float, a->decay_rate + decay * sizeof(float)), SUM_LANES,
                    decays);
        UNROLLED (int j = 0; j < HELD; j++) {
            float *to = slot + at + j * SUM_LANES;
            squares[0] = fused(queries[j], queries[j], squares[0]);
            squares[1] = fused(keys[j], keys[j], squares[1]);
            if (j * SUM_LANES >= left) continue;
            to[QUERY * z.line] = queries[j];
            to[KEY * z.line] = keys[j];
            to[DECAY * z.line] = (logits[j] + biases[j]) * rates[j];
        }
    }
}

/* By half a warp. The other half must call it too, even if it has no token to work on. */
INLINE void prepare_token(const gpu_delta_arguments *a, shape z, bool works, u32 row, float *slot)
{
    const u32 head = group_y(), each = a->decay.width / a->heads, own = lane() % SUM_LANES;
    const u32 rows = works ? z.rows : 0, column = group_x() * z.columns + own;
    const float *scales = AT(const float, a->decay_scale) + head * each;
    const float strength = works ? floats_of(a->strength, row)[head] : 0;
    float squares[2] = {0}, values[2], scale = scales[least(own, each - 1)], decay = 0;
    load_spaced(values, 2, floats_from(a->value, row, head * a->value_size + column), SUM_LANES,
                works ? (int)(a->value_size - column) : 0);
    fetch_lines(a, z, row, rows, slot, squares);
    const float to_unit_query = 1 / square_root(total_of_lanes(squares[0]) + UNIT_EPSILON);
    const float to_unit_key = 1 / square_root(total_of_lanes(squares[1]) + UNIT_EPSILON);
    if (!works) return;

    ROLLED (u32 at = own; at < rows; at += SUM_LANES) {
        float *to = slot + at;
        const float query = to[QUERY * z.line], key = to[KEY * z.line] * to_unit_key;
        if (each > 1 || at == own) {
            const float next_scale = scales[least(at + SUM_LANES, each - 1)];
            decay = exponential(function(a->decay_function, to[DECAY * z.line]) * scale);
            decay = decay < SMALLEST_DECAY ? 0 : decay;
            scale = next_scale;
        }
        to[KEY * z.line] = key;
        to[DECAY * z.line] = decay;
        to[QUERY * z.line] = query * to_unit_query * a->query_scale;
        to[DECAYED_KEY * z.line] = key * decay;
    }
    float *rest = slot + LINES * z.line;
    UNROLLED (u32 j = 0; j < z.columns / SUM_LANES; j++) rest[own + j * SUM_LANES] = values[j];
    if (own == 0) rest[z.columns] = times_sigmoid(1, strength);
}

/* Norms and gates one head of one token, in place. A warp does so alone, and both its halves sum.
 */
INLINE void finish_head(const gpu_delta_arguments *a, u32 row, u32 head)
{
    enum { OWN = STRETCH / 32 };
    const float *gates = floats_from(a->gate, row, head * a->value_size);
    float *y = floats_from(a->y, row, head * a->value_size), factor = 0;
    ROLLED (u32 first = 0; first < a->value_size; first += STRETCH) {
        const u32 own = first + lane();
        const int left = (int)(a->value_size - own);
        float x[OWN], weights[OWN], logits[OWN], squares = 0, some[HELD];
        load_spaced(x, OWN, y + own, 32, left);
        load_spaced(weights, OWN, AT(const float, a->norm + own * sizeof(float)), 32, left);
        load_spaced(logits, OWN, gates + own, 32, left);
        if (first == 0) {
            ROLLED (u32 at = lane() % SUM_LANES; at < a->value_size; at += STRETCH) {
                load_spaced(some, HELD, y + at, SUM_LANES, (int)(a->value_size - at));
                UNROLLED (int j = 0; j < HELD; j++) squares = fused(some[j], some[j], squares);
            }
            factor = 1 / square_root(total_of_lanes(squares) / (float)a->value_size + a->epsilon);
        }
        UNROLLED (int j = 0; j < OWN; j++) x[j] = x[j] * factor * weights[j] + 0.0f;
        ROLLED (u32 at = own; at < least(first + STRETCH, a->value_size); at += 32) {
            y[at] = function(a->gate_function, logits[0]) * x[0];
            UNROLLED (int j = 1; j < OWN; j++) {
                x[j - 1] = x[j];
                logits[j - 1] = logits[j];
            }
        }
    }
}
