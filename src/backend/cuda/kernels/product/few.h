/* What the parts of the kernel "few" share. */
#pragma once

#include "backend/cuda/kernels/product/items.h"
#include "backend/cuda/kernels/product/stage.h"

enum { THREADS = GPU_FEW_SLOTS * GPU_TILE, TERM_QUADS = 4, FLOAT_INPUTS = 8 };

/* Under 32 KiB, so that three groups fit a GeForce's multiprocessor. */
typedef struct memory {
    share mine;
    u64 tiles[GPU_FEW_SLOTS]; /* Each slot's. */
    item_places places[GPU_FEW_ITEMS];
    union {
        chunk chunks[GPU_FEW_CHUNKS];
        quad floats[FLOAT_INPUTS * THREADS / 4];
    } inputs;
    /* Each thread's terms for some items, and their scales. Floats have their weights in `terms`.
     */
    quad terms[TERM_QUADS][THREADS], scales[THREADS];
} memory;

/* A thread has two parts: it sums a slice of a tile, and it chains a line for an item. */
typedef struct worker {
    const gpu_product *p;
    u32 count; /* Of the items. */
    stored_row row;
    u32 slices, slice;
    u32 line, item;
    u32 window; /* The pieces of each item that shared memory has room for. */
} worker;

INLINE u32 slices_of(const gpu_product *p)
{
    return GPU_FEW_SLOTS >> count_ones(p->tiles - 1);
}

/* Made anew for each round, since all that follows from it would take too many registers. */
INLINE worker worker_of(const gpu_product *p, u32 count, const memory *s)
{
    const u32 id = settled(thread()), slot = id / GPU_TILE, slices = slices_of(p);
    return (worker){
        p,
        count,
        {s->tiles[slot], p->matrices[0].codebook, id % GPU_TILE, GPU_TILE, p->matrices[0].units},
        slices,
        slot & (slices - 1),
        id & (p->tiles * GPU_TILE - 1),
        slot * slices / GPU_FEW_SLOTS,
        (u32)GPU_FEW_CHUNKS >> ((count > 1) + (count > 2) + (count > 4))};
}

/* The thread that has the first slice of the line that this one chains. */
INLINE u32 first_term(const worker *w)
{
    return w->line / GPU_TILE * w->slices * GPU_TILE + w->line % GPU_TILE;
}
