/* Brings a row group's chunks into shared memory, a piece ahead of their use. Four threads copy an
 * item's chunk, in two passes if the kernel is of the widest. Where copies cannot run by
 * themselves, registers hold them meanwhile. */
#pragma once

#include "backend/cuda/kernels/product/items.h"
#include "backend/cuda/kernels/product/stage.h"

#ifdef SM
enum { OWN_SM = SM };
#else
enum { OWN_SM = 0 };
#endif

enum { COPIED_ITEMS = GPU_MEDIUM, PASSES = GPU_WIDE(OWN_SM) / COPIED_ITEMS };

typedef struct copier {
    bool wanted[PASSES][3];
    u64 staged;
    u32 from[PASSES]; /* In quads. */
    char *to;
    u32 held[3][4];
} copier;

/* Only a form with offsets needs the chunks' sums. */
INLINE void prepare_copies(copier *c, u32 form, u32 items, u32 count, const item_places *places,
                           chunk *to)
{
    c->to = (char *)to + settled(thread() / 4 * sizeof(chunk) + thread() % 4 * sizeof(quad));
    UNROLLED (u32 pass = 0; pass < PASSES; pass++) {
        const u32 item = pass * COPIED_ITEMS + thread() / 4;
        c->from[pass] =
            settled((u32)((places[item % items].input - c->staged) / sizeof(quad)) + thread() % 4);
        UNROLLED (u32 n = 0; n < 3; n++)
            c->wanted[pass][n] = pass * COPIED_ITEMS < items && item < count &&
                                 (n < 2 || thread() % 4 < (form & GPU_FORM_OFFSET ? 3 : 1));
    }
}

/* `side` is an offset in bytes. */
INLINE void start_copies(copier *c, u32 side, u32 number)
{
    UNROLLED (u32 pass = 0; pass < PASSES; pass++) {
        const quad *from = AT(const quad, c->staged) +
                           (c->from[pass] + number * (u32)(GPU_CHUNK_BYTES / sizeof(quad)));
        UNROLLED (u64 n = 0; n < 3; n++)
            if (OWN_SM < 80) take_quad(c->held[n], from + 4 * n);
            else if (c->wanted[pass][n])
                copy_quad((quad *)(c->to + side) + (u64)pass * COPIED_ITEMS * CHUNK_QUADS + 4 * n,
                          from + 4 * n);
    }
    commit_copies();
}

INLINE void end_copies(const copier *c, u32 side)
{
    UNROLLED (u64 n = 0; n < 3; n++)
        if (OWN_SM < 80 && c->wanted[0][n]) ((quad *)(c->to + side))[4 * n] = quad_of(c->held[n]);
    await_copies(0);
    barrier();
}
