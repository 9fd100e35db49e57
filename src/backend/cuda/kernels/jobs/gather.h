/* The row job that gathers by mail (records/gather.h). A letter's place in its line is that of its
 * word among the whole values. */
#pragma once

#include "backend/cuda/kernels/jobs/elements.h"

enum { TRIES_BETWEEN_ALARMS = 64 }; /* The alarm is a trip to the host away. */

typedef struct spot {
    u32 run, column;
} spot;

INLINE spot spot_of(const cuda_mailed *v, u32 i)
{
    const spot s = {i / v->pitch, i % v->pitch};
    return s;
}

INLINE spot spot_after(const cuda_mailed *v, spot s, spot step)
{
    const bool wraps = s.column + step.column >= v->pitch;
    const spot next = {s.run + step.run + wraps, s.column + step.column - (wraps ? v->pitch : 0)};
    return next;
}

INLINE bool is_own(const cuda_mailed *v, spot s)
{
    return s.column - v->first < v->count;
}

/* Both go along the whole value, so that a thread's letters lie at fixed steps from one address. */
INLINE void send_letters(const cuda_post *post, const cuda_mailed *v, u32 *frame, u32 line,
                         u32 stamp, worker w)
{
    EACH_STRETCH (at, w, v->runs * v->pitch) {
        u32 words[AT_ONCE], own = 0, *whole = frame + v->whole + at;
        spot s = spot_of(v, at), step = spot_of(v, ROW_THREADS);
        UNROLLED (u32 j = 0; j < AT_ONCE; j++, s = spot_after(v, s, step)) {
            own |= (u32)(s.run < v->runs && is_own(v, s)) << j;
            words[j] = own >> j & 1 ? frame[v->own + s.run * v->count + s.column - v->first] : 0;
        }
        ROLLED (u32 box = 0; own && box < post->n_outboxes; box++) {
            u64 *letters = AT(u64, post->outboxes[box]) + line + at;
            UNROLLED (u32 j = 0; j < AT_ONCE; j++)
                if (own >> j & 1) store_far(letters + j * ROW_THREADS, (u64)stamp << 32 | words[j]);
        }
        UNROLLED (u32 j = 0; j < AT_ONCE; j++)
            if (own >> j & 1) whole[j * ROW_THREADS] = words[j];
    }
}

INLINE void receive_letters(const cuda_post *post, const cuda_mailed *v, u32 *frame, u32 line,
                            u32 stamp, worker w)
{
    EACH_STRETCH (at, w, v->runs * v->pitch) {
        const u64 *box = AT(const u64, post->inbox) + line + at;
        u32 missing = 0, *whole = frame + v->whole + at;
        spot s = spot_of(v, at), step = spot_of(v, ROW_THREADS);
        UNROLLED (u32 j = 0; j < AT_ONCE; j++, s = spot_after(v, s, step))
            missing |= (u32)(s.run < v->runs && !is_own(v, s)) << j;
        ROLLED (u32 tries = 1; missing; tries++) {
            u64 letters[AT_ONCE];
            UNROLLED (u32 j = 0; j < AT_ONCE; j++)
                letters[j] = missing >> j & 1 ? load_far(box + j * ROW_THREADS) : 0;
            UNROLLED (u32 j = 0; j < AT_ONCE; j++)
                if (missing >> j & 1 && letters[j] >> 32 == stamp) {
                    whole[j * ROW_THREADS] = (u32)letters[j];
                    missing ^= 1u << j;
                }
            if (tries % TRIES_BETWEEN_ALARMS == 0 && load_far(AT(const u64, post->alarm))) break;
            if (missing) doze();
        }
    }
}

INLINE void gather_job(const cuda_gather_arguments *a, worker w)
{
    cuda_post *post = AT(cuda_post, a->post);
    u32 *frame = AT(u32, a->frames) + (u64)w.row * a->stride;
    const u32 stamp = post->stamps[w.row] + 1, start = (2 * w.row + stamp % 2) * post->line;
    ROLLED (u32 i = 0, line = start; i < a->n_values; i++) {
        send_letters(post, &a->values[i], frame, line, stamp, w);
        line += a->values[i].runs * a->values[i].pitch;
    }
    ROLLED (u32 i = 0, line = start; i < a->n_values; i++) {
        receive_letters(post, &a->values[i], frame, line, stamp, w);
        line += a->values[i].runs * a->values[i].pitch;
    }
    memory_barrier();
    if (thread() == 0) post->stamps[w.row] = stamp;
}
