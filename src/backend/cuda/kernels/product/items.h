/* Which items and rows a group of any product's kernel has, and what becomes of their sums. */
#pragma once

#include "backend/cuda/kernels/common/functions.h"
#include "backend/cuda/kernels/product/shapes.h"
#include "backend/cuda/kernels/types/types.h"

/* Quads that wait in registers are kept as words, since clang would leave them on the stack. */
INLINE void take_quad(u32 to[4], const quad *from)
{
    const quad words = *from;
    UNROLLED (u32 i = 0; i < 4; i++) to[i] = words.at[i];
}

INLINE quad quad_of(const u32 words[4])
{
    return (quad){{words[0], words[1], words[2], words[3]}};
}

/* `count` items that meet matrix `index`, and a block of its tiles. */
typedef struct share {
    u32 row_group, index, count, block;
} share;

/* Awaits the inputs if they choose the matrix. */
INLINE share share_of(const gpu_product *p, u32 group)
{
    const u32 n = group % p->n_row_groups, last = p->matrices[0].count - 1;
    share mine = {n, n % p->per_token, 1, group / p->n_row_groups};
    if (p->ids.address) await_inputs();
    if (p->row_groups) {
        mine.index = AT(const u32, p->row_groups)[2 * (u64)n];
        mine.count = AT(const u32, p->row_groups)[2 * (u64)n + 1];
    } else if (p->ids.address) mine.index = words_of(p->ids, n / p->per_token)[n % p->per_token];
    else mine.count = least(p->tokens - n / p->per_token * p->width, p->width);
    mine.index = least(mine.index, last);
    return mine;
}

/* Where an item's input starts, staged or not, and where its results go. */
typedef struct item_places {
    u64 input, output;
} item_places;

/* Past the share's last item, that of the last. */
INLINE item_places places_of(const gpu_product *p, share mine, u32 i)
{
    const gpu_inputs *in = &p->inputs;
    i = least(i, mine.count - 1);
    const u32 item =
        p->row_groups ? AT(const u32, p->members)[mine.row_group * p->width + i] : mine.row_group;
    const u32 part = item % p->per_token, input = in->per_token > 1 ? part : 0;
    const u32 token = p->ids.address ? item / p->per_token : item / p->per_token * p->width + i;
    return (item_places){
        in->staged
            ? in->staged + ((u64)token * in->per_token + input) * in->pieces * GPU_CHUNK_BYTES
            : row_address(in->x, token) + (u64)input * in->columns * sizeof(float),
        row_address(p->y, token) + (u64)part * p->matrices[0].rows * sizeof(float)};
}

/* A group's lines are the rows of its `tiles` tiles. Those of a gate and of `up` alternate. */
INLINE u32 row_of_line(const gpu_product *p, share mine, u32 tiles, u32 line)
{
    return ((mine.block * tiles + line / GPU_TILE) >> p->paired) * GPU_TILE + line % GPU_TILE;
}

INLINE const gpu_matrix *matrix_of_line(const gpu_product *p, u32 line)
{
    return &p->matrices[line / GPU_TILE & p->paired];
}

/* A tile past the matrix's end reads the last one. */
INLINE stored_row stored_line(const gpu_product *p, share mine, u32 tiles, u32 line)
{
    const u32 last = (p->matrices[0].rows - 1) / GPU_TILE * GPU_TILE + line % GPU_TILE;
    stored_row row = matrix_row(matrix_of_line(p, line), mine.index,
                                least(row_of_line(p, mine, tiles, line), last));
    row.line = line % GPU_TILE;
    return row;
}

/* Where a matrix has neither, these change no bit. */
typedef struct adjustment {
    float scale, bias;
} adjustment;

/* 0 if it has none. */
INLINE u64 bias_address(const gpu_product *p, share mine, u32 tiles, u32 line)
{
    const gpu_matrix *m = matrix_of_line(p, line);
    const u32 row = least(row_of_line(p, mine, tiles, line), m->rows - 1);
    return m->bias ? m->bias + ((u64)mine.index * m->rows + row) * sizeof(float) : 0;
}

INLINE adjustment adjustment_of(const gpu_product *p, share mine, u32 tiles, u32 line)
{
    const u64 scale = matrix_of_line(p, line)->scale, bias = bias_address(p, mine, tiles, line);
    return (adjustment){scale ? AT(const float, scale)[mine.index] : 1,
                        bias ? *AT(const float, bias) : -0.0f};
}

INLINE float adjusted(adjustment how, float sum)
{
    return sum * how.scale + how.bias;
}

INLINE void put_result(const gpu_product *p, u64 output, u32 row, float x, float up)
{
    float *y = AT(float, output) + row;
    *y = p->paired || p->follows_up ? gate(p->gating, x, p->paired ? up : *y) : x;
}

enum { RESULT_PITCH = GPU_TILES * GPU_TILE + 4 }; /* Clear of the banks' period. */

/* A whole group of `threads` writes out `count` items' sums, which it has put in shared memory. */
INLINE void put_results(const gpu_product *p, share mine, u32 tiles, u32 threads,
                        const float (*sums)[RESULT_PITCH], const item_places *places, u32 count)
{
    const u32 rows = tiles * GPU_TILE >> p->paired, n = thread() & (rows - 1);
    const u32 line = (n / GPU_TILE << p->paired) * GPU_TILE + n % GPU_TILE;
    const u32 up = line + GPU_TILE * p->paired, row = row_of_line(p, mine, tiles, line);
    const adjustment first = adjustment_of(p, mine, tiles, line),
                     second = adjustment_of(p, mine, tiles, up);
    if (row >= p->matrices[0].rows) return;
    ROLLED (u32 i = (thread() << p->paired) / (tiles * GPU_TILE); i < count;
            i += threads / (tiles * GPU_TILE) << p->paired)
        put_result(p, places[i].output, row, adjusted(first, sums[i][line]),
                   adjusted(second, sums[i][up]));
}
