/* The rounds of the kernel "few", for the forms whose inputs are staged. */
#pragma once

#include "backend/cuda/kernels/product/few.h"
#include "backend/cuda/kernels/product/patch.h"

UNPACKER(plain, PLAIN_TYPES, 4, 1)
UNPACKER(super, SUPER_TYPES, 4, 1)

INLINE const chunk *chunk_of(const worker *w, const memory *s, u32 item, u32 number)
{
    return &s->inputs.chunks[item * w->window + (number & (w->window - 1))];
}

/* Has the inputs of the round from piece `first` on in shared memory, once a barrier has passed. */
INLINE void fetch_inputs(const worker *w, memory *s, u32 first)
{
    const gpu_inputs *in = &w->p->inputs;
    const u32 count = least(in->pieces - first, w->window);
    if (first & (w->window - 1)) return;
    await_inputs();
    barrier();
    if (!in->staged) {
        ROLLED (u32 item = 0; item < w->count; item++)
            stage_pieces(in, s->places[item].input, first, count,
                         (char *)&s->inputs.chunks[item * w->window], sizeof(chunk), THREADS);
        return;
    }
    UNROLLED (u32 i = 0; i < GPU_FEW_CHUNKS; i += GPU_FEW_SLOTS) {
        const u32 n = i + thread() / 16, q = thread() % 16;
        const u32 item = n >> count_ones(w->window - 1), number = n & (w->window - 1);
        if (item < w->count && number < count && q < CHUNK_QUADS)
            copy_quad(
                (quad *)&s->inputs.chunks[n] + q,
                AT(const quad, s->places[item].input + (u64)(first + number) * GPU_CHUNK_BYTES) +
                    q);
    }
    commit_copies();
    await_copies(0);
}

/* A slice past the row's end does the last piece again, to no effect. */
INLINE u32 piece_of(const worker *w, u32 first, u32 slice)
{
    return least(first + slice, w->p->inputs.pieces - 1);
}

INLINE int dot16(const u32 codes[4], quad x, int sum)
{
    UNROLLED (int i = 0; i < 4; i++) sum = dot4(codes[i], x.at[i], sum);
    return sum;
}

/* The slices that the thread's chain has in this round; 0 if it has no item. */
INLINE u32 chained_slices(const worker *w, u32 first)
{
    return w->item < w->count ? least(w->p->inputs.pieces - first, w->slices) : 0;
}

/* With two terms to a unit, they take the room of two items. */
INLINE void sum_plain(u32 form, quad (*terms)[THREADS], const piece *weights, const chunk *x)
{
    int sums[4][2];
    quad first, second;
    UNROLLED (u32 u = 0; u < 4; u++)
        UNROLLED (u32 h = 0; h < 2; h++)
            sums[u][h] = dot16(weights->codes[u][h], x->codes[2 * u + h], 0);
    UNROLLED (u32 u = 0; u < 4; u++)
        first.at[u] = float_bits((float)(sums[u][0] + (form & GPU_FORM_SPLIT ? 0 : sums[u][1])));
    terms[0][thread()] = first;
    if (form == GPU_FORM_PLAIN) return;
    UNROLLED (u32 u = 0; u < 4; u++) second.at[u] = float_bits((float)sums[u][1]);
    if (form & GPU_FORM_OFFSET) second = x->sums[0];
    terms[1][thread()] = second;
}

/* Slice `i` of the thread's chain, with one or two terms for `each` unit. */
INLINE float chain_slice(const worker *w, const memory *s, u32 first, u32 i, u32 each, float total)
{
    const u32 at = first_term(w) + i * GPU_TILE;
    const quad input = chunk_of(w, s, w->item, first)[i].scales.all, scales = s->scales[at];
    quad terms[2];
    UNROLLED (u32 h = 0; h < each; h++) terms[h] = s->terms[w->item * each % TERM_QUADS + h][at];
    UNROLLED (u32 u = 0; u < 4; u++)
        UNROLLED (u32 h = 0; h < each; h++) {
            const float scale =
                each == 1 ? bits_float(scales.at[u]) : from_f16(scales.at[u] >> 16 * h);
            total = fused(bits_float(terms[h].at[u]), scale * bits_float(input.at[u]), total);
        }
    return total;
}

/* Only the last items' chains are `hurried`, since the weights' registers are free by then. */
INLINE float chain_plain(const worker *w, const memory *s, u32 first, bool hurried, float total)
{
    const bool single = w->p->inputs.form == GPU_FORM_PLAIN;
    const u32 count = chained_slices(w, first);
    u32 i = 0;
    ROLLED (; hurried && single && i + 4 <= count; i += 4)
        UNROLLED (u32 j = 0; j < 4; j++) total = chain_slice(w, s, first, i + j, 1, total);
    ROLLED (; i < count; i++)
        total =
            single ? chain_slice(w, s, first, i, 1, total) : chain_slice(w, s, first, i, 2, total);
    return total;
}

INLINE float plain_round(const worker *w, memory *s, u32 first, float total)
{
    const u32 form = w->p->inputs.form,
              together = form == GPU_FORM_PLAIN ? TERM_QUADS : TERM_QUADS / 2;
    const u32 number = piece_of(w, first, w->slice);
    piece weights;
    unpack_plain(&weights, w->p->type, at_piece(start_reading(w->p, w->row, 0), w->p, number, 0));
    barrier();
    quad scales; /* Where a unit has two, both are exact in f16. */
    UNROLLED (u32 u = 0; u < 4; u++)
        scales.at[u] = form == GPU_FORM_PLAIN
                           ? float_bits(weights.scale[u][0])
                           : to_f16_pair(weights.scale[u][0], weights.scale[u][1]);
    s->scales[thread()] = scales;
    u32 done = 0;
    ROLLED (u32 item = 0; item < w->count; item++) {
        if (item == done + together) {
            barrier();
            if (w->item - done < together) total = chain_plain(w, s, first, false, total);
            barrier();
            done = item;
        }
        sum_plain(form, &s->terms[(item - done) * (form == GPU_FORM_PLAIN ? 1 : 2)], &weights,
                  chunk_of(w, s, item, number));
    }
    barrier();
    return w->item >= done ? chain_plain(w, s, first, true, total) : total;
}

/* A super-block is two slices, whose sums stay integers until they are chained. */
INLINE float super_round(const worker *w, memory *s, u32 first, float total)
{
    const bool offset = w->p->inputs.form & GPU_FORM_OFFSET;
    const u32 number = piece_of(w, first, w->slice), half = number % 2;
    piece weights;
    unpack_super(&weights, w->p->type,
                 at_piece(start_reading(w->p, w->row, 0), w->p, number, half));
    u32 sub_offsets[2];
    UNROLLED (u32 i = 0; i < 2; i++)
        sub_offsets[i] =
            pick_bytes(weights.sub_offsets[i], weights.sub_offsets[2 + i], half ? 0x7654 : 0x3210);
    barrier();
    UNROLLED (u32 i = 0; i < 2; i++) s->scales[thread()].at[i] = float_bits(weights.scale[0][i]);
    ROLLED (u32 item = 0; item < w->count; item++) {
        const chunk *x = chunk_of(w, s, item, number), *late = chunk_of(w, s, item, number | 1);
        int products = 0, offsets = 0;
        UNROLLED (u32 i = 0; i < 8; i++)
            products += small_product(dot16(weights.codes[i / 2][i % 2], x->codes[i], 0),
                                      weights.sub_scale[i / 2][i % 2]);
        UNROLLED (u32 i = 0; i < 4; i++)
            if (offset)
                offsets = dot4(sub_offsets[i % 2], late->sums[1 - i / 2].at[2 * half + i % 2],
                               i == 2 ? 128 * offsets : offsets);
        s->terms[item / 2][thread()].at[item % 2 * 2] = (u32)products;
        s->terms[item / 2][thread()].at[item % 2 * 2 + 1] = (u32)offsets;
    }
    barrier();
    const u32 count = chained_slices(w, first), word = w->item % 2 * 2;
    for (u32 i = 0, at = first_term(w); i < count; i += 2, at += 2 * GPU_TILE) {
        const quad *terms = &s->terms[w->item / 2][at];
        const float input = chunk_of(w, s, w->item, first)[i].scales.of[0];
        UNROLLED (u32 j = 0; j < 2; j++) {
            const int sum = (int)(terms[0].at[word + j] + terms[GPU_TILE].at[word + j]);
            if (j == 0 || offset)
                total = fused((float)sum, bits_float(s->scales[at].at[j]) * input, total);
        }
    }
    return total;
}

/* Here a whole warp takes both its slices, as patches. */
INLINE float halves_round(const worker *w, memory *s, u32 first, float total)
{
    piece weights[2][LINES];
    u32 numbers[2];
    stored_row row = w->row;
    row.line = patch_line(0);
    UNROLLED (u32 n = 0; n < 2; n++) {
        numbers[n] = piece_of(w, first, w->slice / 2 * 2 + n);
        const reader r = at_piece(start_reading(w->p, row, patch_word()), w->p, numbers[n], 0);
        UNPACK_PIECES(weights[n], F16, r, WORDS, LINES,
                      block_in_piece(TYPE_F16, r, WORDS, line, i));
    }
    barrier();
    UNROLLED (u32 n = 0; n < 2; n++) {
        patch_inputs x;
        float sums[SUMS] = {0};
        const u32 loaded = least(lane() % PATCH_ITEMS, w->count - 1);
        load_inputs(&x, (const char *)chunk_of(w, s, loaded, numbers[n]) + operand_offset());
        if (w->p->inputs.form == GPU_FORM_F16) sum_halves(GPU_FORM_F16, sums, weights[n], &x);
        else sum_halves(GPU_FORM_BF16, sums, weights[n], &x);
        EACH_SUM (i) {
            const u32 item = patch_item(i % ITEMS),
                      at = (2 * warp() + n) * GPU_TILE + patch_line(i / ITEMS);
            if (item < w->count) s->terms[item / 4][at].at[item % 4] = float_bits(sums[i]);
        }
    }
    barrier();
    const u32 count = chained_slices(w, first);
    for (u32 i = 0, at = first_term(w); i < count; i++, at += GPU_TILE)
        total = fused(bits_float(s->terms[w->item / 4][at].at[w->item % 4]),
                      chunk_of(w, s, w->item, first)[i].scales.of[0], total);
    return total;
}

/* Has the cache fetch about one 32nd, number `n`, of a tile's piece. */
INLINE void prefetch_piece(const gpu_product *p, u64 tile, u32 number, u32 n)
{
    const gpu_pieces *in = &p->pieces;
    const u32 at = n * (in->bodies + in->rests) / 32;
    const bool in_body = at < in->bodies;
    const int offset = (int)(number * (in_body ? in->bodies : in->rests) +
                             (in_body ? at - in->lead : at - in->bodies + (u32)in->first_rest));
    prefetch(tile + (u32)(offset > 0 ? offset : 0));
}

/* The first weights are on their way to the cache while the inputs are awaited and staged. */
INLINE float chain_pieces(const gpu_product *p, u32 count, memory *s)
{
    const u32 slices = slices_of(p);
    float total = 0;
    ROLLED (u32 first = 0; first < p->inputs.pieces; first += slices) {
        const worker w = worker_of(p, count, s);
        const u32 reach = first + p->ahead * slices, end = least(reach + slices, p->inputs.pieces);
        ROLLED (u32 n = (first ? reach : 0) + w.slice; (p->ahead || !first) && n < end; n += slices)
            UNROLLED (u32 i = 0; i < 2; i++) prefetch_piece(p, w.row.tile, n, 2 * w.row.line + i);
        fetch_inputs(&w, s, first);
        if (is_super(p->inputs.form)) total = super_round(&w, s, first, total);
        else if (is_half(p->inputs.form)) total = halves_round(&w, s, first, total);
        else total = plain_round(&w, s, first, total);
    }
    return total;
}
