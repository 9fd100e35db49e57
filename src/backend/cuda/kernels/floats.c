/* Products of float matrices for many tokens, each sum a chain of FMAs in the CPU's order. A thread
 * has one row of each of the group's tiles, and as many items. The small kernel is for matrices,
 * such as routers, that would otherwise leave most of the GPU idle. */
#include "backend/cuda/kernels/product/items.h"

enum { THREADS = 128, SLOTS = THREADS / GPU_TILE, ITEMS = SLOTS * GPU_TILES, QUADS = GPU_UNIT / 4 };

/* A step is one unit of 8 tiles and 64 items, or as much in fewer and longer rows. */
typedef struct memory {
    item_places places[ITEMS];
    union {
        struct {
            quad weights[GPU_TILES][QUADS][GPU_TILE], inputs[ITEMS][QUADS + 1];
        } step;
        float sums[ITEMS][RESULT_PITCH];
    } of;
} memory;

typedef struct fetched {
    quad weights[GPU_TILES];
    float inputs[ITEMS * GPU_UNIT / THREADS];
} fetched;

/* A thread takes four columns of a row in each unit of each tile, and one column of some items.
 * Padding is -0, which meets +0 and so changes no bit. */
INLINE void fetch(fetched *to, const gpu_product *p, const memory *s, const u64 *rows, u32 tiles,
                  u32 first)
{
    const u32 slot = thread() / GPU_TILE;
    UNROLLED (u32 i = 0; i < GPU_TILES; i++) {
        const u64 unit = least(first + i / tiles, p->matrices[0].units - 1);
        const quad *row = AT(const quad, rows[i % tiles]);
        if (p->type == TYPE_F32) to->weights[i] = row[(unit * QUADS + slot) * GPU_TILE];
        else
            UNROLLED (u32 j = 0; j < 2; j++)
                to->weights[i].at[j] =
                    row[(unit * QUADS + slot) / 2 * GPU_TILE].at[slot % 2 * 2 + j];
    }
    UNROLLED (u32 i = 0; i < ITEMS; i += THREADS / 32) {
        const u32 column = (first + i / (SLOTS * tiles)) * GPU_UNIT + lane();
        const float *x = AT(const float, s->places[i % (SLOTS * tiles) + warp()].input);
        to->inputs[i / (THREADS / 32)] = column < p->inputs.columns ? x[column] : -0.0f;
    }
}

INLINE void put_step(memory *s, u32 type, const fetched *from)
{
    UNROLLED (u32 i = 0; i < GPU_TILES; i++) {
        quad four = from->weights[i];
        if (type != TYPE_F32)
            UNROLLED (u32 j = 0; j < 4; j++)
                four.at[j] = float_bits(widen_half(type, from->weights[i].at[j / 2], j % 2));
        s->of.step.weights[i][thread() / GPU_TILE][thread() % GPU_TILE] = four;
    }
    UNROLLED (u32 i = 0; i < ITEMS; i += THREADS / 32)
        s->of.step.inputs[i + warp()][lane() / 4].at[lane() % 4] =
            float_bits(from->inputs[i / (THREADS / 32)]);
}

#define EACH_TILE_AND_ITEM(tile, n)                                                                \
    UNROLLED (u32 tile = 0; (tile) < tiles; (tile)++)                                              \
        UNROLLED (u32 n = 0; (n) < tiles; (n)++)

INLINE void add_quad(float totals[][GPU_TILES], const memory *s, u32 tiles, u32 unit, u32 q)
{
    quad w[GPU_TILES], x[GPU_TILES];
    UNROLLED (u32 i = 0; i < tiles; i++) {
        w[i] = s->of.step.weights[unit * tiles + i][q][thread() % GPU_TILE];
        x[i] = s->of.step.inputs[(unit * tiles + i) * SLOTS + thread() / GPU_TILE][q];
    }
    UNROLLED (u32 j = 0; j < 4; j++)
        EACH_TILE_AND_ITEM (tile, n)
            totals[tile][n] =
                fused(bits_float(x[n].at[j]), bits_float(w[tile].at[j]), totals[tile][n]);
}

INLINE void multiply_floats(const gpu_product *p, memory *s, u32 tiles)
{
    const u32 units = p->matrices[0].units, step = GPU_TILES / tiles, line = thread() % GPU_TILE;
    const share mine = share_of(p, group_x());
    if (mine.count == 0) return;
    u64 rows[GPU_TILES];
    UNROLLED (u32 tile = 0; tile < tiles; tile++)
        rows[tile] = stored_line(p, mine, tiles, tile * GPU_TILE).tile + line * sizeof(quad);
    if (thread() < ITEMS) s->places[thread()] = places_of(p, mine, thread());
    await_inputs();
    barrier();

    float totals[GPU_TILES][GPU_TILES] = {{0}};
    fetched next = {{{{0}}}};
    fetch(&next, p, s, rows, tiles, 0);
    ROLLED (u32 first = 0; first < units; first += step) {
        put_step(s, p->type, &next);
        barrier();
        if (first + step < units) fetch(&next, p, s, rows, tiles, first + step);
        ROLLED (u32 q = 0; q < least(units - first, step) * QUADS; q += step)
            UNROLLED (u32 i = 0; i < step; i++)
                add_quad(totals, s, tiles, q / QUADS, q % QUADS + i);
        barrier();
    }
    EACH_TILE_AND_ITEM (tile, n)
        s->of.sums[n * SLOTS + thread() / GPU_TILE][tile * GPU_TILE + line] = totals[tile][n];
    barrier();
    put_results(p, mine, tiles, THREADS, s->of.sums, s->places, mine.count);
}

KERNEL(floats_large, THREADS, 2, gpu_product, memory)
{
    multiply_floats(a, s, GPU_TILES);
}

KERNEL(floats_small, THREADS, 2, gpu_product, memory)
{
    multiply_floats(a, s, GPU_SMALL_FLOAT_TILES);
}
