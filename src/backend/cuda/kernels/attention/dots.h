/* Products in f32, each summed in order by one lane, as the CPU's `dots` are. A warp multiplies
 * some lines of 32 floats by a block of 32 by 32. A lane has every fourth line and four of the
 * block's columns, so one load from shared memory feeds up to eleven multiply-adds. */
#pragma once

#include "backend/cuda/kernels/attention/tile.h"

enum { LANE_LINES = GPU_EXACT_MANY / 4 };

/* Both are padded by a quad, to spread them over the banks. */
typedef quad line[GPU_SEGMENT / 4 + 1];
typedef quad block[32][GPU_UNIT / 4 + 1];

/* Query q is `starts[q]` floats from `address`; without those, they follow each other. */
typedef struct query_list {
    u64 address;
    const u32 *starts;
    u32 count;
} query_list;

INLINE u32 own_line(u32 i)
{
    return 4 * i + lane() / 8;
}

INLINE float float_in(const quad *floats, u32 i)
{
    return bits_float(floats[i / 4].at[i % 4]);
}

INLINE void put_float(quad *floats, u32 i, float x)
{
    floats[i / 4].at[i % 4] = float_bits(x);
}

INLINE quad as_quad(const float x[4])
{
    return (quad){{float_bits(x[0]), float_bits(x[1]), float_bits(x[2]), float_bits(x[3])}};
}

/* Takes quarter `quarter` of `count` lines. If `masked`, a negative factor adds nothing, even times
 * NaN. `count` and `masked` are constants. */
INLINE void multiply(float sums[LANE_LINES][4], line *lines, u32 count, u32 quarter, block b,
                     bool masked)
{
    ROLLED (u32 step = 0; step < 8; step++) {
        quad x[4];
        UNROLLED (u32 k = 0; k < 4; k++) x[k] = b[4 * step + k][lane() % 8];
        UNROLLED (u32 i = 0; i < count / 4; i++) {
            const quad factors = lines[own_line(i)][8 * quarter + step];
            UNROLLED (u32 k = 0; k < 4; k++) {
                const float factor = bits_float(factors.at[k]);
                UNROLLED (u32 j = 0; j < 4; j++)
                    if (!masked || !(factor < 0))
                        sums[i][j] = fused(factor, bits_float(x[k].at[j]), sums[i][j]);
            }
        }
    }
}

/* Their 128 columns from `first` on. */
INLINE void stage_queries(line *lines, u32 count, query_list queries, u32 width, u32 first)
{
    float x[GPU_EXACT_MANY / WARPS][4];
    UNROLLED (u32 i = 0; i < count / WARPS; i++) {
        const u32 q = WARPS * i + warp(), end = q < queries.count ? width : 0, own = first + lane();
        const u32 start = queries.starts ? queries.starts[q] : q * width;
        const float *from = AT(const float, queries.address + (u64)(start + own) * sizeof(float));
        UNROLLED (u32 j = 0; j < 4; j++) x[i][j] = own + 32 * j < end ? from[32 * j] : 0;
    }
    barrier();
    UNROLLED (u32 i = 0; i < count / WARPS; i++)
        UNROLLED (u32 j = 0; j < 4; j++)
            put_float(lines[WARPS * i + warp()], lane() + 32 * j, x[i][j]);
    barrier();
}

/* Leaves in line q, at each thread's number, query q times that thread's key; or 0 in a warp that
 * is not `busy`. It starts and ends with a barrier. */
INLINE void score(line *lines, u32 count, block b, query_list queries, const gpu_state *keys,
                  place key, bool busy)
{
    float sums[LANE_LINES][4] = {{0}};
    fetched next = {{0}};
    if (busy) fetch(&next, keys, key, 0, true);
    ROLLED (u32 unit = 0; unit < keys->units; unit++) {
        if (unit % 4 == 0) stage_queries(lines, count, queries, keys->rows.width, unit * GPU_UNIT);
        if (!busy) continue;
        float x[GPU_UNIT];
        decode_floats(x, &next, keys);
        warp_barrier();
        UNROLLED (u32 k = 0; k < GPU_UNIT; k++) put_float(b[k], lane(), x[k]);
        if (unit + 1 < keys->units) fetch(&next, keys, key, unit + 1, true);
        warp_barrier();
        multiply(sums, lines, count, unit % 4, b, false);
    }
    barrier();
    UNROLLED (u32 i = 0; i < count / 4; i++)
        lines[own_line(i)][8 * warp() + lane() % 8] = as_quad(sums[i]);
    barrier();
}
