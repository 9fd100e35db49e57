/* Products for many tokens, on the matrix units. A group multiplies some tiles by a row group, a
 * piece at a time. Each warp unpacks its own tiles straight from device memory; only the inputs,
 * which all the warps need, pass through shared memory. Both are fetched a step ahead. */
#include "backend/cuda/kernels/product/copier.h"
#include "backend/cuda/kernels/product/forms.h"
#include "backend/cuda/kernels/product/held.h"

enum { RARE = 255, MOST_PATCHES = GPU_WIDE(OWN_SM) / PATCH_ITEMS, RUN = 16, PIECES_AHEAD = 3 };

/* All constants. A warp has `tiles` of the group's tiles, and every `tiles`-th run of items.
 * Runs past the last item are skipped. */
typedef struct tiling {
    u32 type, form, items, group_tiles, tiles;
    bool roomy;
} tiling;

/* Two tiles to a warp halve its reads of shared memory, which would otherwise limit NVIDIA's. */
INLINE tiling tiling_of(u32 type, u32 form, bool light, u32 items)
{
    const bool roomy = GPU_IS_ROOMY(OWN_SM, light), doubled = items == GPU_WIDEST && roomy;
    return (tiling){type, form, items, (u32)GPU_TILES_FOR(items), doubled ? 2u : 1u, roomy};
}

#define EACH_TILE(tile) UNROLLED (u32 tile = 0; (tile) < t.tiles; (tile)++)
#define EACH_PATCH(n) UNROLLED (u32 n = 0; (n) < t.items / t.tiles / PATCH_ITEMS; (n)++)

INLINE u32 first_line(tiling t, u32 tile)
{
    return (warp() * t.tiles + tile) % t.group_tiles * GPU_TILE;
}

INLINE u32 first_item(tiling t)
{
    return t.tiles == 1 ? 0 : warp() * t.tiles / GPU_TILES * RUN;
}

/* Of the run that has the warp's patch `n`, from its first item. */
INLINE u32 run_start(tiling t, u32 n)
{
    return n * PATCH_ITEMS / RUN * RUN * t.tiles;
}

INLINE u32 patch_start(tiling t, u32 n)
{
    return run_start(t, n) + n * PATCH_ITEMS % RUN;
}

/* clang-format off */
#define RARE_plain(X) X(Q1_0) X(Q2_0) X(Q4_0_ROCMFP4_FAST) X(Q4_0_ROCMI4) X(Q8_0_ROCMFPX)
#define RARE_plain_split(X) X(NVFP4) X(Q4_0_ROCMFP4) X(Q2_0_ROCMFPX) X(Q3_0_ROCMFPX) X(Q6_0_ROCMFPX)
#define RARE_plain_offset(X) X(Q4_1) X(Q5_1)
#define RARE_super(X) X(TQ1_0) X(TQ2_0) X(IQ1_S) X(IQ2_XXS) X(IQ3_XXS) X(IQ3_S)
#define RARE_super_split(X) X(IQ1_M) X(IQ2_XS) X(IQ2_S)
#define RARE_super_split_offset(X) X(Q2_K)
/* clang-format on */

INLINE patch_chunks later_chunks(patch_chunks c, u32 bytes)
{
    return (patch_chunks){c.operand + bytes, (const chunk *)((const char *)c.items + bytes)};
}

/* A warp's state from one piece to the next. */
typedef struct walker {
    reader readers[2];
    held_piece held[2][LINES];
    copier copies;
    patch_chunks chunks; /* Those of its first patch. */
    u32 count;
    float totals[MOST_PATCHES][2][SUMS];
} walker;

INLINE void hold_next(walker *w, const gpu_product *p, tiling t, u32 number, u32 half)
{
    EACH_TILE (tile) {
        reader r = at_piece(w->readers[tile], p, number, half);
        r.padding = 0;
        if (t.type != RARE) hold_pieces(w->held[tile], t.type, r);
    }
}

/* The lanes spread out over a piece. Only NVIDIA prefetches, where their own words are adjacent.
 * If a type has no rest, that pointer is past the tile, and perhaps past its allocation. */
INLINE void prefetch_tile(const gpu_product *p, u32 type, reader r)
{
    prefetch((u64)r.own + lane() * (most(p->pieces.bodies / 32, 4) - 4));
    if (type == RARE || format_in_pieces(type).rest)
        prefetch((u64)r.rest + lane() * (p->pieces.rests / 32));
}

/* Shared memory has two sides, each with a chunk of every item. The last step fetches its own piece
 * again, since a condition would cost registers and moves. */
INLINE void step(walker *w, const gpu_product *p, tiling t, u32 number, u32 half, int sums[][SUMS],
                 piece weights[][LINES])
{
    const bool super = is_super(t.form);
    const u32 size = t.items * sizeof(chunk), side = super ? half * size : number % 2 * size;
    const u32 next = super && !half ? number + 1 : least(number + 1, p->inputs.pieces - 1 - super);
    if (super && t.items >= GPU_MEDIUM) settle_sub_scales(t.form, weights[0]);
    end_copies(&w->copies, side);
    start_copies(&w->copies, size - side, next);
    hold_next(w, p, t, next, super && !half);
    if (t.items < GPU_WIDEST && number + PIECES_AHEAD + 1 < p->inputs.pieces)
        prefetch_tile(p, t.type, at_piece(w->readers[0], p, number + PIECES_AHEAD, 0));
    const patch_chunks first = later_chunks(w->chunks, side);
    UNROLLED (u32 run = 0; run < t.items / t.tiles; run += RUN)
        if ((run == 0 && t.roomy) || run * t.tiles < w->count)
            UNROLLED (u32 n = run / PATCH_ITEMS; n < (run + RUN) / PATCH_ITEMS; n++)
                add_piece(t.form, t.tiles, half, w->totals[n], sums[n], weights,
                          later_chunks(first, patch_start(t, n) * sizeof(chunk)));
}

INLINE void put_totals(const walker *w, const gpu_product *p, tiling t, share mine,
                       const item_places *places, float (*sums)[RESULT_PITCH])
{
    ROLLED (u32 first = 0; first < mine.count; first += GPU_MEDIUM) {
        if (first) barrier();
        EACH_PATCH (n)
            if (t.items <= GPU_MEDIUM || run_start(t, n) / GPU_MEDIUM == first / GPU_MEDIUM)
                EACH_TILE (tile)
                    EACH_SUM (i)
                        sums[patch_start(t, n) % GPU_MEDIUM + first_item(t) + patch_item(i % ITEMS)]
                            [first_line(t, tile) + patch_line(i / ITEMS)] = w->totals[n][tile][i];
        barrier();
        put_results(p, mine, t.group_tiles, 32 * t.group_tiles, sums, places + first,
                    least(mine.count - first, GPU_MEDIUM));
        if (t.items <= GPU_MEDIUM) break;
    }
}

INLINE void start(walker *w, const gpu_product *p, tiling t, share mine, item_places *places,
                  chunk *chunks)
{
    EACH_TILE (tile) {
        const stored_row row =
            stored_line(p, mine, t.group_tiles, first_line(t, tile) + patch_line(0));
        w->readers[tile] = start_reading(p, row, patch_word());
        if (t.type != RARE) hold_pieces(w->held[tile], t.type, w->readers[tile]);
        EACH_PATCH (n)
            EACH_SUM (i) w->totals[n][tile][i] = 0;
    }
    if (thread() < t.items) places[thread()] = places_of(p, mine, thread());
    barrier();
    w->copies.staged = p->inputs.staged;
    prepare_copies(&w->copies, t.form, t.items, mine.count, places, chunks);
    await_inputs();
    start_copies(&w->copies, 0, 0);
    const u32 operand = (first_item(t) + lane() % PATCH_ITEMS) * sizeof(chunk) + operand_offset();
    const u32 items = (first_item(t) + patch_item(0)) * sizeof(chunk);
    w->chunks = (patch_chunks){(const char *)chunks + settled(operand),
                               (const chunk *)((const char *)chunks + settled(items))};
}

/* `unpack` fills weights[tile] from the reader `r`. It is a macro's argument, because compilers
 * take twice as long to pick one type's code out of a function that has them all. The share waits
 * in shared memory, to free its registers, and so that the first run can be made conditional: ptxas
 * would otherwise put off its sums. */
#define TILES(name, type, its_form, light, items, resident, LOOP, unpack)                          \
    typedef struct name##_memory {                                                                 \
        share mine;                                                                                \
        item_places places[items];                                                                 \
        union {                                                                                    \
            chunk chunks[2 * (items)];                                                             \
            float sums[(items) < GPU_MEDIUM ? (items) : GPU_MEDIUM][RESULT_PITCH];                 \
        };                                                                                         \
    } name##_memory;                                                                               \
    KERNEL(name, 32 * GPU_TILES_FOR(items), resident, gpu_product, name##_memory)                  \
    {                                                                                              \
        const tiling t = tiling_of(type, its_form, light, items);                                  \
        const u32 halves = is_super(its_form) ? 2 : 1;                                             \
        const share mine = share_of(a, group_x());                                                 \
        if (mine.count == 0) return;                                                               \
        if (thread() == 0) s->mine = mine;                                                         \
        walker w;                                                                                  \
        start(&w, a, t, mine, s->places, s->chunks);                                               \
        w.count = s->mine.count;                                                                   \
        ROLLED (u32 first = 0; first < a->inputs.pieces; first += halves) {                        \
            int sums[MOST_PATCHES][SUMS] = {{0}};                                                  \
            LOOP (u32 half = 0; half < halves; half++) {                                           \
                piece weights[2][LINES];                                                           \
                EACH_TILE (tile) {                                                                 \
                    const reader r = at_piece(w.readers[tile], a, first + half, half);             \
                    unpack;                                                                        \
                }                                                                                  \
                step(&w, a, t, first + half, half, sums, weights);                                 \
            }                                                                                      \
        }                                                                                          \
        await_copies(0);                                                                           \
        barrier();                                                                                 \
        put_totals(&w, a, t, s->mine, s->places, s->sums);                                         \
    }

#define UNPACK_HELD(id)                                                                            \
    UNPACK_PIECES(weights[tile], id, r, WORDS, LINES,                                              \
                  held_block(&w.held[tile][line], TYPE_##id, r, i))

#define POPULAR(name, id, form, light)                                                             \
    TILES(tiles_##name##_narrow, TYPE_##id, form, light, GPU_NARROW(OWN_SM, light),                \
          GPU_NARROW(OWN_SM, light) < GPU_MEDIUM ? 3 : 2, UNROLLED, UNPACK_HELD(id))               \
    TILES(tiles_##name##_wide, TYPE_##id, form, light, GPU_WIDE(OWN_SM), 1, UNROLLED,              \
          UNPACK_HELD(id))

#define RARE_FORM(name, form)                                                                      \
    UNPACKER(name, RARE_##name, WORDS, LINES)                                                      \
    TILES(tiles_##name, RARE, form, false, GPU_MEDIUM, 1, ROLLED,                                  \
          unpack_##name(weights[tile], a->type, r))

GPU_POPULAR_TYPES(POPULAR)
GPU_RARE_FORMS(RARE_FORM)
