/* The row job that gathers by mail (records/gather.h). A value's letters lie column by column, each
 * with all its runs, so that those of one rank are together. */
#pragma once

#include "backend/cuda/kernels/jobs/elements.h"

enum { TRIES_BETWEEN_ALARMS = 64 }; /* The alarm is a trip to the host away. */

/* Where a slice of `width` letters starts. Each has whole warps of them. */
INLINE u32 slice_start(u32 width, u32 slice, u32 slices)
{
    return least(slice * 32 * (((width + 31) / 32 + slices - 1) >> count_ones(slices - 1)), width);
}

INLINE void send_letters(const gpu_post *post, const gpu_mailed *v, u32 *frame, u32 line, u32 stamp,
                         worker w)
{
    const u32 width = v->runs * v->count, end = slice_start(width, w.slice + 1, w.slices);
    ROLLED (u32 at = slice_start(width, w.slice, w.slices) + w.id; at < end; at += STRETCH) {
        u32 words[AT_ONCE];
        UNROLLED (u32 j = 0; j < AT_ONCE; j++) {
            const u32 i = least(at + j * ROW_THREADS, end - 1);
            words[j] = frame[v->own + i % v->runs * v->count + i / v->runs];
        }
        ROLLED (u32 box = 0; box < post->n_outboxes; box++) {
            u64 *letters = AT(u64, post->outboxes[box]) + line + v->first * v->runs + at;
            EACH_ELEMENT (j, (int)(end - at))
                store_far(letters + j * ROW_THREADS, (u64)stamp << 32 | words[j]);
        }
        EACH_ELEMENT (j, (int)(end - at)) {
            const u32 i = at + j * ROW_THREADS;
            frame[v->whole + i % v->runs * v->pitch + v->first + i / v->runs] = words[j];
        }
    }
}

/* The place of the ith letter that is not ours. */
INLINE u32 foreign_letter(const gpu_mailed *v, u32 i)
{
    return i < v->first * v->runs ? i : i + v->count * v->runs;
}

/* `since` is when the reader first asked. */
INLINE bool gives_up(const gpu_post *post, u32 since)
{
    if (milliseconds() - since <= post->patience) return load_far(AT(const u64, post->alarm));
    store_far(AT(u64, post->alarm), 1);
    return true;
}

INLINE void receive_letters(const gpu_post *post, const gpu_mailed *v, u32 *frame, u32 line,
                            u32 stamp, worker w)
{
    const u32 width = v->runs * (v->pitch - v->count),
              end = slice_start(width, w.slice + 1, w.slices);
    const u64 *box = AT(const u64, post->inbox) + line;
    ROLLED (u32 at = slice_start(width, w.slice, w.slices) + w.id; at < end; at += STRETCH) {
        u32 missing = 0, since = 0;
        EACH_ELEMENT (j, (int)(end - at)) missing |= 1u << j;
        ROLLED (u32 tries = 1;; tries++) {
            const u32 first = settled(at); /* Or else all the addresses are kept in registers. */
            u64 letters[AT_ONCE];
            UNROLLED (u32 j = 0; j < AT_ONCE; j++)
                letters[j] = missing >> j & 1
                                 ? load_far(box + foreign_letter(v, first + j * ROW_THREADS))
                                 : 0;
            UNROLLED (u32 j = 0; j < AT_ONCE; j++) {
                if (!(missing >> j & 1) || letters[j] >> 32 != stamp) continue;
                const u32 i = foreign_letter(v, first + j * ROW_THREADS);
                frame[v->whole + i % v->runs * v->pitch + i / v->runs] = (u32)letters[j];
                missing ^= 1u << j;
            }
            if (!missing) break;
            if (tries == TRIES_BETWEEN_ALARMS) since = milliseconds();
            if (tries % TRIES_BETWEEN_ALARMS == 0 && gives_up(post, since)) break;
            doze();
        }
    }
}

/* A slice that starts late finds the same stamp, since the count still lacks its own part. */
INLINE void gather_job(const gpu_gather_arguments *a, worker w)
{
    gpu_post *post = AT(gpu_post, a->post);
    u32 *frame = AT(u32, a->frames) + (u64)w.row * a->stride;
    const u32 stamp = post->counts[w.row] / GPU_MAIL_SLICES + 1;
    const u32 start = (2 * w.row + stamp % 2) * post->line;
    ROLLED (u32 i = 0, line = start; i < a->n_values; i++) {
        send_letters(post, &a->values[i], frame, line, stamp, w);
        line += a->values[i].runs * a->values[i].pitch;
    }
    ROLLED (u32 i = 0, line = start; i < a->n_values; i++) {
        receive_letters(post, &a->values[i], frame, line, stamp, w);
        line += a->values[i].runs * a->values[i].pitch;
    }
    memory_barrier();
    if (thread() == 0)
        atomic_add(&post->counts[w.row], (u32)GPU_MAIL_SLICES >> count_ones(w.slices - 1));
}
