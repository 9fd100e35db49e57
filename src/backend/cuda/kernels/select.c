/* Sparse attention's indexer, as cpu/op/select.c defines it. Groups score blocks of rows, and a
 * tournament then finds the best by counting, so that no group has all of a long context. */
#include "backend/cuda/kernels/attention/dots.h"

enum { COUNTERS = 512, DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS, OWN_DIGITS = DIGITS / COUNTERS };

/* An integer that orders as the score does. Adding 0 makes the two zeros one. */
INLINE u32 rank_of(float score)
{
    const u32 bits = float_bits(score + 0.0f);
    return bits ^ (-(bits >> 31) | 1u << 31);
}

/* Takes `count` heads at a time, a constant. A token that may keep all its rows needs no scores. */
INLINE void rank_rows(const gpu_score_arguments *a, block b, line *lines, u32 count)
{
    const u32 row = group_x() % a->tokens, first = group_x() / a->tokens * GPU_SEGMENT;
    const gpu_row *token = AT(const gpu_row, a->rows) + row;
    const u32 end = divided(token->position + 1, a->keys.rows.stride);
    await_inputs();
    if (end <= most(a->count, first)) return;
    const place key = place_of(&a->keys.rows, token, 0, least(first + thread(), end - 1));
    float sum = 0;
    ROLLED (u32 head = 0; head < a->heads; head += count) {
        const query_list queries = {row_address(a->queries, row) +
                                        head * a->keys.rows.width * sizeof(float),
                                    0, least(a->heads - head, count)};
        float weights = 1;
        if (a->weights.address && lane() < queries.count)
            weights = floats_of(a->weights, row)[head + lane()];
        score(lines, count, b, queries, &a->keys, key, first + 32 * own_warp() < end);
        for (u32 h = 0; h < queries.count; h++)
            sum = fused(larger(0, float_in(lines[h], thread())), shuffle_float(weights, h), sum);
    }
    if (first + thread() < end) words_of(a->ranks, row)[first + thread()] = rank_of(sum);
}

#define SCORE(name, count)                                                                         \
    typedef struct name##_memory {                                                                 \
        block blocks[WARPS];                                                                       \
        line lines[count];                                                                         \
    } name##_memory;                                                                               \
    KERNEL(name, THREADS, 4, gpu_score_arguments, name##_memory)                                   \
    {                                                                                              \
        rank_rows(a, s->blocks[warp()], s->lines, count);                                          \
    }

SCORE(select_few, GPU_EXACT_FEW)
SCORE(select_many, GPU_EXACT_MANY)

/* The best are those above `rank`, and the first `ties` that equal it. */
typedef struct threshold {
    u32 rank, ties;
} threshold;

typedef struct tallies {
    u32 digits[DIGITS], warps[COUNTERS / 32];
    threshold found;
} tallies;

INLINE u32 sum_before_thread(tallies *s, u32 x)
{
    const u32 through = sum_through_lane(x);
    barrier();
    if (lane() == 31) s->warps[warp()] = through;
    barrier();
    UNROLLED (u32 i = 0; i < COUNTERS / 32; i++)
        if (i < warp()) x -= s->warps[i];
    return through - x;
}

/* A digit at a time, from the top. */
INLINE threshold find_threshold(tallies *s, const u32 *ranks, u32 size, u32 count)
{
    threshold best = {0, count};
    const u32 top = DIGITS - 1 - thread() * OWN_DIGITS;
    u32 known = 0;
    ROLLED (int shift = 2 * DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
        u32 own = 0;
        UNROLLED (u32 j = 0; j < OWN_DIGITS; j++) s->digits[top - j] = 0;
        barrier();
        for (u32 i = thread(); i < size; i += COUNTERS)
            if ((ranks[i] & known) == best.rank)
                atomic_add(&s->digits[ranks[i] >> shift & (DIGITS - 1)], 1);
        barrier();
        UNROLLED (u32 j = 0; j < OWN_DIGITS; j++) own += s->digits[top - j];
        u32 above = sum_before_thread(s, own);
        UNROLLED (u32 j = 0; j < OWN_DIGITS; j++) {
            const u32 tally = s->digits[top - j];
            if (above < best.ties && best.ties <= above + tally)
                s->found = (threshold){best.rank | (top - j) << shift, best.ties - above};
            above += tally;
        }
        barrier();
        best = s->found;
        known = ~0u << shift;
    }
    return best;
}

/* Winner `number` of this heat is entry `index` of the round. */
INLINE void advance(const gpu_best_arguments *a, u32 number, u32 index, u32 rank)
{
    const u32 id = a->ids.address ? words_of(a->ids, group_y())[index] : index;
    const u32 at = group_x() * a->count + number;
    const u32 spread = a->expand && !a->next_ranks.address ? a->stride : 1;
    if (a->next_ranks.address) words_of(a->next_ranks, group_y())[at] = rank;
    ROLLED (u32 j = 0; j < spread; j++)
        words_of(a->next_ids, group_y())[at * spread + j] = id * spread + j;
}

/* Each warp has a run of the entries, so that the winners stay in order. */
INLINE void run_heat(const gpu_best_arguments *a, tallies *s, u32 first, u32 size)
{
    const u32 *ranks = words_of(a->ranks, group_y()) + first;
    const threshold best = find_threshold(s, ranks, size, least(a->count, size));
    const u32 run = (size + COUNTERS - 1) / COUNTERS * 32, end = least((warp() + 1) * run, size);
    u32 above = 0, ties = 0;
    for (u32 i = warp() * run + lane(); i < end; i += 32) {
        above += ranks[i] > best.rank;
        ties += ranks[i] == best.rank;
    }
    above = shuffle(sum_before_thread(s, above), 0);
    ties = shuffle(sum_before_thread(s, ties), 0);
    ROLLED (u32 i = warp() * run + lane(); i - lane() < end; i += 32) {
        const u32 rank = ranks[least(i, end - 1)], before = (1u << lane()) - 1;
        const u32 higher = lanes_where(i < end && rank > best.rank);
        const u32 equal = lanes_where(i < end && rank == best.rank);
        const u32 ties_before = ties + count_ones(equal & before);
        if ((higher | (ties_before < best.ties ? equal : 0)) >> lane() & 1)
            advance(a, above + count_ones(higher & before) + least(ties_before, best.ties),
                    first + i, rank);
        above += count_ones(higher);
        ties += count_ones(equal);
    }
}

KERNEL(select_best, COUNTERS, 2, gpu_best_arguments, tallies)
{
    const u32 positions = AT(const gpu_row, a->rows)[group_y()].position + 1;
    const u32 rows = divided(positions, a->stride), first = group_x() * a->heat;
    u32 entries = rows > a->count ? rows : 0;
    ROLLED (u32 i = 0; i < a->round; i++)
        entries = entries / a->heat * a->count + least(entries % a->heat, a->count);
    await_inputs();
    if (first < entries) run_heat(a, s, first, least(entries - first, a->heat));
    if (a->next_ranks.address) return;

    /* What the winners leave: all the rows if there was no contest, and the open positions. */
    const u32 spread = a->expand ? a->stride : 1, won = entries ? a->count * spread : 0;
    const u32 from = entries ? rows * spread : 0, end = a->expand ? positions : rows;
    for (u32 i = thread(); won + i < a->next_ids.width; i += COUNTERS)
        words_of(a->next_ids, group_y())[won + i] = from + i < end ? from + i : ~0u;
}
