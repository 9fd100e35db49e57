/* The best logits of each row, as base/shortlist.h describes them, in one launch.
 *
 * A row is dealt out in shares, and every half warp notes the best key of one. The row's last group
 * to finish takes from those a bar that enough keys are sure to reach, and reads again only the
 * shares that reach it. */
#include "backend/cuda/kernels/common/arrival.h"
#include "backend/cuda/kernels/common/ranking.h"
#include "backend/gpu/records/rows.h"

enum { THREADS = GPU_SHORTLIST_SHARES * SUM_LANES, WARPS = THREADS / 32 };
enum { HELD = GPU_SHORTLIST_SHARE / SUM_LANES, ROOM = 1024, COMPARED_AT_ONCE = 8 };

typedef struct shortlist_memory {
    u64 keys[ROOM], bars[WARPS], raised;
    uint16_t shares[GPU_SHORTLIST_GROUPS * GPU_SHORTLIST_SHARES];
    u32 n_shares, n_keys;
    bool is_last;
} shortlist_memory;

/* The lane's keys of a share; 0 is none. Likely tokens have neighbouring ids, so the deal is by
 * eights, the fewest that memory gives at full speed. */
INLINE void load_share(u64 keys[HELD], const gpu_shortlist_arguments *a, u32 share)
{
    const u32 round = 8 * a->groups * GPU_SHORTLIST_SHARES;
    const u32 first = 8 * share + lane() % 8 + lane() / 8 % 2 * round;
    float x[HELD];
    load_spaced(x, HELD, floats_of(a->logits, group_y()) + first, 2 * (int)round,
                (int)(a->logits.width - first));
    UNROLLED (u32 j = 0; j < HELD; j++) {
        const u32 token = first + 2 * j * round;
        const u64 key = rank_key(x[j] - x[j] == 0 ? x[j] : -MINUS_INFINITY, token);
        keys[j] = token < a->logits.width ? key : 0;
    }
}

INLINE u32 count_above(u64 key, const u64 *keys, u32 count)
{
    u32 above = 0;
    ROLLED (u32 at = 0; at < count; at += COMPARED_AT_ONCE)
        UNROLLED (u32 j = 0; j < COMPARED_AT_ONCE; j++)
            above += at + j < count && keys[at + j] > key;
    return above;
}

/* Returns whether this is the row's last group. */
INLINE bool note_maxima(const gpu_shortlist_arguments *a, shortlist_memory *s, u64 *maxima)
{
    const u32 share = group_x() * GPU_SHORTLIST_SHARES + thread() / SUM_LANES;
    u64 keys[HELD], best = 0;
    load_share(keys, a, share);
    UNROLLED (int j = 0; j < HELD; j++) best = larger_key(best, keys[j]);
    UNROLLED (u32 half = SUM_LANES / 2; half > 0; half /= 2)
        best = larger_key(best, shuffle_key(best, lane() ^ half));
    if (lane() % SUM_LANES == 0) maxima[share] = best;
    memory_barrier();
    if (thread() == 0) {
        s->n_shares = s->n_keys = 0;
        s->is_last = arrives_last(AT(u32, a->counters) + group_y(), a->groups);
    }
    memory_barrier();
    return s->is_last;
}

/* Each warp vouches for its part of the shortlist's size. Lists the shares that reach the bar. */
INLINE u64 set_bar(const gpu_shortlist_arguments *a, shortlist_memory *s, const u64 *maxima)
{
    enum { MOST = GPU_SHORTLIST_GROUPS * GPU_SHORTLIST_SHARES / THREADS };
    u64 own[MOST], best = 0, bar = ~(u64)0;
    UNROLLED (u32 j = 0; j < MOST; j++) {
        const u32 share = thread() + j * THREADS;
        own[j] = share < a->groups * GPU_SHORTLIST_SHARES ? maxima[share] : 0;
    }
    UNROLLED (int j = 0; j < MOST; j++) best = larger_key(best, own[j]);
    s->keys[thread()] = best;
    if (lane() == 0) s->bars[warp()] = 1;
    warp_barrier();
    if (best && count_above(best, s->keys + 32 * warp(), 32) == (a->size - 1) / WARPS)
        s->bars[warp()] = best;
    barrier();
    UNROLLED (int w = 0; w < WARPS; w++) bar = s->bars[w] < bar ? s->bars[w] : bar;
    UNROLLED (u32 j = 0; j < MOST; j++)
        if (own[j] >= bar)
            s->shares[atomic_add(&s->n_shares, 1)] = (uint16_t)(thread() + j * THREADS);
    barrier();
    return bar;
}

/* Gathers the keys that reach the bar, as far as there is room. Returns how many there are. */
INLINE u32 gather(const gpu_shortlist_arguments *a, shortlist_memory *s, u64 bar)
{
    ROLLED (u32 i = thread() / SUM_LANES; i < s->n_shares; i += GPU_SHORTLIST_SHARES) {
        u64 keys[HELD];
        load_share(keys, a, s->shares[i]);
        UNROLLED (int j = 0; j < HELD; j++) {
            const u32 at = keys[j] >= bar ? atomic_add(&s->n_keys, 1) : (u32)ROOM;
            if (at < ROOM) s->keys[at] = keys[j];
        }
    }
    barrier();
    return s->n_keys;
}

KERNEL(shortlist, THREADS, 2, gpu_shortlist_arguments, shortlist_memory)
{
    u64 *maxima = AT(u64, a->maxima) + group_y() * a->groups * GPU_SHORTLIST_SHARES;
    u64 *best = AT(u64, a->best) + group_y() * a->size;
    await_inputs();
    if (!note_maxima(a, s, maxima)) return;
    /* If there are too many, those that did fit raise the bar. */
    ROLLED (u64 bar = set_bar(a, s, maxima);; bar = s->raised) {
        const u32 found = gather(a, s, bar), kept = least(found, ROOM);
        ROLLED (u32 i = thread(); i < kept; i += THREADS) {
            const u32 token = index_of_key(s->keys[i]),
                      logit = words_of(a->logits, group_y())[token];
            const u32 place = count_above(s->keys[i], s->keys, kept);
            if (found == kept && place < a->size) best[place] = (u64)token << 32 | logit;
            if (place == a->size - 1) s->raised = s->keys[i];
        }
        if (found == kept) return;
        barrier();
        if (thread() == 0) s->n_keys = 0;
        barrier();
    }
}
