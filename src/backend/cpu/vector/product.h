/* Quantized products, with one weight row per lane. A lane's 32 bits hold four consecutive codes.
 *
 * A weight type supplies a function that unpacks one group of a packed strip and, for a super form,
 * one that reads a block's header. PRODUCT then makes its kernels. For a few tokens the codes go
 * from memory through registers, directly; for more, a chunk is unpacked once into a panel that
 * stays in the L1 cache, and panel.c runs over it. Both use add_group, and equal scalar/products.c.
 *
 * Beyond the scalar level's primitives, a level supplies:
 *   v_dot(p, u, x)        p + the products of unsigned bytes u and signed bytes x, four to a lane.
 *                         With NARROW_DOTS, a lane of p is two 16-bit sums of two products each.
 *   v_pairs(t, a, b)      t + the products of signed 16-bit halves, two to a lane.
 *   v_lookup(table, i)    table[i] for each byte, in a table of 16.
 *   v_from_f16(x)         The low half of each lane, as a float.
 *   v_store_bytes(to, x)  The low bytes of 32 lanes.
 *   v_max_int, v_largest_int */
#pragma once

#include "backend/cpu/vector/vector.h"

enum { TILE = STRIPS * LANES, DIRECT_TOKENS = 4, STAGED_WORDS = 56, PREFETCH_BYTES = 2048 };

/* The few shapes that all types reduce to: name, super, group, has offsets, chain.
 *
 * The chain is how many v_dot steps a 16-bit sum survives: 32767 / (2 * 127 * the largest |code|),
 * at most a group's. So 8 for codes within ±16, 4 within ±32, 2 within ±64 and 1 within ±128. */
#define FORMS(X)                                                                                   \
    X(PLAIN_16, false, 16, false, 4)                                                               \
    X(PLAIN_32, false, 32, false, 8)                                                               \
    X(PLAIN_32_WIDE, false, 32, false, 1)                                                          \
    X(PLAIN_32_OFFSET, false, 32, true, 4)                                                         \
    X(SUPER_16, true, 16, false, 4)                                                                \
    X(SUPER_16_MEDIUM, true, 16, false, 2)                                                         \
    X(SUPER_16_OFFSET, true, 16, true, 4)                                                          \
    X(SUPER_32, true, 32, false, 8)                                                                \
    X(SUPER_32_MEDIUM, true, 32, false, 2)                                                         \
    X(SUPER_32_WIDE, true, 32, false, 1)                                                           \
    X(SUPER_32_OFFSET, true, 32, true, 8)                                                          \
    X(SUPER_32_OFFSET_MEDIUM, true, 32, true, 4)

typedef struct form {
    bool super;
    int group;
    bool offset;
    int chain;
} form;

/* Unsigned codes need a bias, whose share is taken off before the chain starts. That works in 16
 * bits only if a group is one chain. With narrow dots, the other forms keep their codes signed. */
INLINE bool is_signed(form f)
{
    return NARROW_DOTS && !f.offset && f.chain < f.group / 4;
}

/* The bias for a type of a MEDIUM or WIDE form that has no offsets. A level whose v_dot reads codes
 * as signed sets it to 0; every other type's codes are below 128 either way. */
#ifndef WIDE_BIAS
#define WIDE_BIAS (NARROW_DOTS ? 0 : 128)
#endif

/* One group of a strip. Each code has the type's bias added. */
typedef struct group {
    vu code[8];
    union {
        vi sub_scale; /* Super forms. */
        vf scale;     /* Plain forms. */
    };
    vf offset;                   /* Plain forms. */
    vu odd[NARROW_DOTS ? 8 : 1]; /* A panel that widens has the even codes in `code`. */
} group;

/* What the groups of a super block share. */
typedef struct header {
    vf scale, offset;
    vi sub_offsets[CRIA_MAX_GROUPS / 2]; /* Groups 2i and 2i + 1, in the halves of a lane. */
} header;

typedef struct panel {
    group groups[CRIA_MAX_GROUPS][STRIPS];
    header headers[STRIPS];
} panel;

/* `block` is one block of a strip, and `g` counts groups within it: a constant, once unrolled,
 * unless the product is looped. */
typedef void unpack_group(const uint8_t *block, int g, group *out);
/* A first pass, for a super form: its groups are then unpacked from `room`, not from the block. */
typedef void unpack_stage(const uint8_t *block, vu room[STAGED_WORDS]);
typedef void unpack_header(const uint8_t *block, header *out);

/* The word, or the head or tail, that starts `at` bytes into the block as the file has it. */
INLINE vu word_at(const uint8_t *block, int at)
{
    return (vu)v_load(block + (ptrdiff_t)at * LANES);
}

INLINE vf f16_at(const uint8_t *block, int at)
{
    return v_load_f16(block + (ptrdiff_t)at * LANES);
}

/* Bits shift to shift + width - 1 of each byte. */
INLINE vu bits_of(vu word, int shift, int width)
{
    return word >> shift & 0x01010101u * ((1u << width) - 1);
}

/* The same bits, moved to start at bit `to`. */
INLINE vu bits_to(vu word, int shift, int width, int to)
{
    return (shift > to ? word >> (shift - to) : word << (to - shift)) &
           0x01010101u * (((1u << width) - 1) << to);
}

INLINE vi broadcast(const void *word)
{
    int32_t x;
    memcpy(&x, word, sizeof x);
    return v_set_int(x);
}

/* Bytes 0 and 2 of each lane, or 1 and 3, as signed 16-bit halves. */
INLINE vi widened(vu bytes, bool odd)
{
    typedef int16_t halves __attribute__((vector_size(LANES * 4)));
    return (vi)((halves)(odd ? bytes : bytes << 8) >> 8);
}

/* The constants of one kernel. */
typedef struct shape {
    form form;
    int tokens, strips;
    bool panel;
} shape;

/* For several tokens, it pays to widen signed codes once and multiply in 16 bits. */
INLINE bool widens(shape k)
{
    return is_signed(k.form) && (k.panel || k.tokens > 2);
}

/* NOLINTBEGIN(bugprone-macro-parentheses): `t` and `s` are being declared. */
#define EACH_SUM(k, t, s)                                                                          \
    UNROLLED (int t = 0; t < (k).tokens; t++)                                                      \
        UNROLLED (int s = 0; s < (k).strips; s++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Each defines ready_group, and add_codes, which adds a group's integer sums to `block`. */
#if NARROW_DOTS
#include "backend/cpu/vector/narrow.h"
#else
#include "backend/cpu/vector/wide.h"
#endif

/* Running sums of some tokens against some strips. */
typedef struct sums {
    vf total[PANEL_TOKENS][STRIPS];
    vi block[PANEL_TOKENS][STRIPS]; /* Of the super block so far; for plain forms, of the group. */
} sums;

/* Adds group g of a chunk. */
INLINE void add_group(shape k, const group *w, const cria_chunk *const *x, int g, sums *to)
{
    const form f = k.form;
    const int tokens = k.tokens, strips = k.strips;
    add_codes(k, w, x, g, to->block);
    if (f.super) return;
    UNROLLED (int t = 0; t < tokens; t++) {
        const float scale = x[t]->scale[(unsigned)g * f.group / 32];
        UNROLLED (int s = 0; s < strips; s++) {
            vf *total = &to->total[t][s];
            *total = v_fma(v_float(to->block[t][s]), w[s].scale * scale, *total);
            if (f.offset)
                *total = v_fma(v_float(broadcast(&x[t]->sums[g])), w[s].offset * scale, *total);
        }
    }
}

/* Adds a finished super block of one token and one strip to its total. */
INLINE vf add_block(form f, vf total, vi block, const header *w, const cria_chunk *x)
{
    total = v_fma(v_float(block), w->scale * x->scale[0], total);
    if (!f.offset) return total;
    vi offsets = v_set_int(0);
    UNROLLED (int i = 0; i < CRIA_CHUNK / f.group / 2; i++)
        offsets = v_pairs(offsets, w->sub_offsets[i], broadcast(&x->sums[i]));
    return v_fma(v_float(offsets), w->offset * x->scale[0], total);
}

/* Asks for share `part` of `parts` of `bytes` bytes of each strip. */
INLINE void prefetch_share(const uint8_t *from, size_t gap, int bytes, int part, int parts)
{
    const int lines = (bytes + 63) / 64;
    UNROLLED (int i = lines * part / parts; i < lines * (part + 1) / parts; i++)
        UNROLLED (int s = 0; s < STRIPS; s++) __builtin_prefetch(from + s * gap + i * 64, 0, 2);
}

/* A weight type, as constants. */
typedef struct layout {
    form form;
    int block, bytes;
    int stride; /* Weights unpacked per turn of a loop that is not unrolled. */
    unpack_group *group;
    unpack_header *header;
    unpack_stage *stage; /* May be NULL. */
} layout;

/* Hides a loop's count from the compiler, which would otherwise write out a loop of two turns.
 * Kernels of more than about 1,500 instructions overflow the processor's cache of decoded ones. */
INLINE int hidden(int count)
{
    if (count > 1) __asm__("" : "+r"(count));
    return count;
}

INLINE const uint8_t *staged(layout type, const uint8_t *block, vu room[STAGED_WORDS])
{
    if (!type.stage) return block;
    type.stage(block, room);
    return (const uint8_t *)room;
}

/* Adds one block of `strips` strips, whose first group is number `first` of the chunk. */
INLINE void add_direct(layout type, int tokens, int strips, const uint8_t *blocks, size_t gap,
                       int pass, const cria_chunk *const *x, int first, vf (*totals)[STRIPS])
{
    const form f = type.form;
    const shape k = {f, tokens, strips};
    const int turns = type.block / type.stride, per_turn = type.stride / f.group;
    const uint8_t *block = blocks + pass * gap;
    /* Every pass fetches its share of every strip, so that the streams advance together. The lead
     * counts from the block's end, since a block's first group may need its last bytes. */
    const int turn_size = type.bytes * LANES * strips / STRIPS / turns;
    const uint8_t *ahead = blocks + type.bytes * LANES + PREFETCH_BYTES + pass * turns * turn_size;
    sums sum;
    EACH_SUM (k, t, s) {
        sum.block[t][s] = v_set_int(0);
        sum.total[t][s] = totals[t][s];
    }
    vu room[STAGED_WORDS];
    const uint8_t *from = staged(type, block, room);
    ROLLED (int turn = 0; turn < turns; turn++)
        UNROLLED (int i = 0; i < per_turn; i++) {
            const int g = turn * per_turn + i;
            group w[STRIPS];
            /* Without this the compiler keeps every load for its next use, on the stack. */
            __asm__ volatile("" ::: "memory");
            prefetch_share(ahead + turn * turn_size, gap, turn_size, i, per_turn);
            UNROLLED (int s = 0; s < strips; s++) {
                type.group(from + s * gap, g, &w[s]);
                ready_group(k, &w[s]);
            }
            add_group(k, w, x, first + g, &sum);
        }
    header shared;
    if (f.super) type.header(block, &shared);
    EACH_SUM (k, t, s)
        totals[t][s] =
            f.super ? add_block(f, totals[t][s], sum.block[t][s], &shared, x[t]) : sum.total[t][s];
}

INLINE void multiply_direct(layout type, int tokens, const cria_tile_job *job)
{
    const int groups = type.block / type.form.group, per_chunk = CRIA_CHUNK / type.form.group;
    /* Small blocks' strips go together, so that they share the activations and the loop. */
    const int strips = type.form.super ? 1 : STRIPS, passes = STRIPS / strips;
    const uint8_t *block = job->tile;
    const size_t gap = job->gap;
    const cria_chunk *x[DIRECT_TOKENS];
    vf totals[STRIPS][DIRECT_TOKENS][STRIPS];
    UNROLLED (int t = 0; t < tokens; t++) {
        x[t] = job->x[t];
        UNROLLED (int s = 0; s < STRIPS; s++) totals[s / strips][t][s % strips] = v_set(0);
    }
    for (int left = job->columns / type.form.group; left > 0; left -= per_chunk) {
        const int count = type.form.super || left > per_chunk ? per_chunk : left;
        ROLLED (int first = 0; first < count; first += groups, block += type.bytes * LANES)
            ROLLED (int i = 0, end = hidden(passes); i < end; i++)
                add_direct(type, tokens, strips, block, gap, i, x, first, totals[i]);
        UNROLLED (int t = 0; t < tokens; t++) x[t] += job->step;
    }
    UNROLLED (int t = 0; t < tokens; t++)
        UNROLLED (int s = 0; s < STRIPS; s++)
            v_store(job->y[t] + job->at + s * LANES, totals[s / strips][t][s % strips]);
}

/* Only what the form uses. */
INLINE void store_group(shape k, const group *w, group *to)
{
    UNROLLED (int i = 0; i < k.form.group / 4; i++) {
        to->code[i] = w->code[i];
        if (widens(k)) to->odd[i] = w->odd[i];
    }
    to->scale = w->scale;
    if (k.form.offset && !k.form.super) to->offset = w->offset;
}

INLINE void fill_panel(layout type, const uint8_t *blocks, size_t gap, int count, panel *out)
{
    const int groups = type.block / type.form.group, per_turn = type.stride / type.form.group;
    const shape k = {type.form, .panel = true};
    const int strips = hidden(STRIPS), turns = groups / per_turn;
    for (int b = 0; b < count / type.block; b++, blocks += type.bytes * LANES)
        ROLLED (int s = 0; s < strips; s++) {
            const uint8_t *block = blocks + s * gap;
            vu room[STAGED_WORDS];
            const uint8_t *from = staged(type, block, room);
            ROLLED (int turn = 0; turn < turns; turn++)
                UNROLLED (int i = 0; i < per_turn; i++) {
                    const int g = turn * per_turn + i;
                    group w;
                    type.group(from, g, &w);
                    ready_group(k, &w);
                    store_group(k, &w, &out->groups[b * groups + g][s]);
                }
            if (type.form.super) type.header(block, &out->headers[s]);
        }
}

typedef void panel_filler(const uint8_t *blocks, size_t gap, int count, panel *out);

#define DECLARE_FORM(name, super, group, offset, chain)                                            \
    static const form name = {super, group, offset, chain};                                        \
    void LEVEL(cria_quantize_##name)(cria_chunk * out, const float *x, int count, int bias);       \
    void LEVEL(cria_panels_##name)(const cria_tile_job *job, panel_filler *fill);
FORMS(DECLARE_FORM)

/* Defines product_NAME(), from NAME_group and `header`, which is NULL for a plain form. */
#define PRODUCT(name, form, block, bytes, head, bias, header)                                      \
    LOOPED_PRODUCT(block, NULL, name, form, block, bytes, head, bias, header)

/* For a type whose whole block would unroll into more than the instruction caches hold. */
#define LOOPED_PRODUCT(stride, stage, name, form, block, bytes, head, bias, header)                \
    static void name##_fill(const uint8_t *blocks, size_t gap, int count, panel *out)              \
    {                                                                                              \
        fill_panel((layout){form, block, bytes, stride, name##_group, header, stage}, blocks, gap, \
                   count, out);                                                                    \
    }                                                                                              \
    static void name##_multiply(const cria_tile_job *job)                                          \
    {                                                                                              \
        const layout type = {form, block, bytes, stride, name##_group, header, stage};             \
        if (job->tokens == 1) multiply_direct(type, 1, job);                                       \
        else if (job->tokens == 2) multiply_direct(type, 2, job);                                  \
        else if (job->tokens == 3) multiply_direct(type, 3, job);                                  \
        else if (job->tokens == 4) multiply_direct(type, 4, job);                                  \
        else LEVEL(cria_panels_##form)(job, name##_fill);                                          \
    }                                                                                              \
    static cria_product product_##name(void)                                                       \
    {                                                                                              \
        return (cria_product){LEVEL(cria_quantize_##form), bias, head, name##_multiply};           \
    }

/* One for each unpack_*.c. */
void LEVEL(cria_fill_basic_types)(cria_kernels *k);
void LEVEL(cria_fill_k_types)(cria_kernels *k);
void LEVEL(cria_fill_ternary_types)(cria_kernels *k);
void LEVEL(cria_fill_minifloat_types)(cria_kernels *k);
void LEVEL(cria_fill_codebook_types)(cria_kernels *k);
